"""Checkpoints: each is whole or absent, and the last two are kept."""

import dataclasses
import logging
import shutil
import zlib
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp
from jax.experimental import multihost_utils

from jaxdet.errors import JaxdetError, require
from jaxdet.train.step import TrainState

_KEPT = 2
_log = logging.getLogger(__name__)


@dataclass
class Position:
    """How far a run has come. With the seed, `samples` is all the state that loading and augmentation have."""

    step: int = 0
    samples: int = 0
    seconds: float = 0.0
    validated_step: int = 0
    best_step: int = 0
    best_ap: float = -1.0
    validations_since_best: int = 0


def save(folder: Path, state: TrainState, position: Position) -> None:
    """Every process calls this."""
    serial = max(_serials(folder), default=0) + 1
    multihost_utils.sync_global_devices("checkpoint")
    details = dataclasses.asdict(position) | {"checksum": _checksum(state)}
    parts = ocp.args.Composite(state=ocp.args.StandardSave(state), position=ocp.args.JsonSave(details))
    try:
        with ocp.Checkpointer(ocp.CompositeCheckpointHandler()) as checkpointer:
            checkpointer.save(folder.resolve() / f"{serial:06}", parts)
    except (OSError, ValueError) as error:  # the storage library reports a full disk as either
        raise JaxdetError(
            f"{folder}: cannot write a checkpoint, and the earlier ones stand: {_cause(error)}"
        ) from error
    if jax.process_index() == 0:
        for old in _serials(folder)[:-_KEPT]:
            shutil.rmtree(folder / f"{old:06}")


def restore(folder: Path, like: TrainState) -> tuple[TrainState, Position] | None:
    """The newest checkpoint that is intact, with the shapes and shardings of `like`, or None if there never was one."""
    damaged: list[Path] = []
    for path in (folder / f"{serial:06}" for serial in reversed(_serials(folder))):
        try:
            restored = _read(path, like)
        except Exception as error:  # damage shows as many kinds of error
            _log.debug("%s: %s", path, error)
            damaged.append(path)
            continue
        multihost_utils.sync_global_devices("restored")
        for bad in damaged if jax.process_index() == 0 else ():
            _log.warning("%s is damaged; going back to the checkpoint of step %d", bad, restored[1].step)
            shutil.rmtree(bad.with_suffix(".damaged"), ignore_errors=True)
            bad.rename(bad.with_suffix(".damaged"))
        multihost_utils.sync_global_devices("set aside")
        return restored
    require(
        not damaged, f"{folder}: every checkpoint is damaged; choose another --out, with --init to build on a model"
    )
    return None


def _read(path: Path, like: TrainState) -> tuple[TrainState, Position]:
    parts = ocp.args.Composite(state=ocp.args.StandardRestore(like), position=ocp.args.JsonRestore())
    with ocp.Checkpointer(ocp.CompositeCheckpointHandler()) as checkpointer:
        restored = checkpointer.restore(path.resolve(), parts)
    details = dict(restored["position"])
    if details.pop("checksum") != _checksum(restored["state"]):
        raise ValueError("wrong checksum")
    return restored["state"], Position(**details)


def _serials(folder: Path) -> list[int]:
    return sorted(int(path.name) for path in folder.glob("*") if path.name.isdigit())


def _checksum(state: TrainState) -> int:
    checksum = 0
    for leaf in jax.tree.leaves(state):
        # A copy, since a view would keep the next step from reusing the buffer.
        checksum = zlib.crc32(np.array(leaf, copy=True).tobytes(), checksum)
    return checksum


def _cause(error: Exception) -> str:
    return str(error).splitlines()[0].split(" [source locations")[0]
