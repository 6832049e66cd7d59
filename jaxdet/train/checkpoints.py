"""Checkpoints: each is whole or absent, and the last two are kept. One process writes them, and all can read them."""

import contextlib
import dataclasses
import errno
import json
import logging
import math
import os
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import orbax.checkpoint as ocp

from jaxdet.errors import JaxdetError, require
from jaxdet.train.arrays import Arrays, from_arrays, to_arrays
from jaxdet.train.config import OptimiserConfig
from jaxdet.train.folder import write_json
from jaxdet.train.position import Position
from jaxdet.train.step import TrainState

FORMAT = 1
_KEPT = 2
_log = logging.getLogger(__name__)


class Checkpoint(NamedTuple):
    state: TrainState  # on the host
    position: Position
    path: Path


def save(folder: Path, state: TrainState, position: Position) -> None:
    earlier, partial = _oldest_first(folder), folder / ".partial"
    try:
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        _write(partial, to_arrays(state), position)
        partial.rename(folder / f"{int(earlier[-1].name) + 1 if earlier else 1:06}")
    except (OSError, ValueError) as error:  # the storage library reports a full disk as either
        shutil.rmtree(partial, ignore_errors=True)
        message = f"{folder}: cannot write a checkpoint, and the earlier ones stand: {_cause(error)}"
        raise JaxdetError(message) from error
    for path in _oldest_first(folder)[:-_KEPT]:
        shutil.rmtree(path)


def restore(folder: Path, config: OptimiserConfig) -> Checkpoint | None:
    """The newest checkpoint that is intact, or None if there never was one. Changes nothing."""
    paths = _oldest_first(folder)
    for path in reversed(paths):
        if stored := _read_if_intact(path):
            try:
                return Checkpoint(from_arrays(stored[0], config), stored[1], path)
            except KeyError as error:
                message = f"{path}: has no {error}; choose another --out, with --init to build on a model"
                raise JaxdetError(message) from error
    require(not paths, f"{folder}: every checkpoint is damaged; choose another --out, with --init to build on a model")
    return None


def set_aside_after(checkpoint: Checkpoint) -> None:
    """Rename the damaged checkpoints that `restore` passed over, so that they do not count among those kept."""
    paths = _oldest_first(checkpoint.path.parent)
    for path in paths[paths.index(checkpoint.path) + 1 :]:
        _log.warning("%s is damaged; going back to the checkpoint of step %d", path, checkpoint.position.step)
        shutil.rmtree(path.with_suffix(".damaged"), ignore_errors=True)
        path.rename(path.with_suffix(".damaged"))


def _write(path: Path, arrays: Arrays, position: Position) -> None:
    # Orbax takes milliseconds for each array, however small, so all are stored end to end.
    joined = np.concatenate([x.ravel().view(np.uint8) for x in arrays.values()])
    with _checkpointer() as checkpointer:
        checkpointer.save(path.resolve() / "arrays", {"bytes": joined})
    index = [(name, x.dtype.name, x.shape) for name, x in arrays.items()]
    contents = {"position": dataclasses.asdict(position), "arrays": index}
    write_json(path / "checkpoint.json", {"format": FORMAT, "checksum": _checksum(contents, joined), **contents})


def _read(path: Path) -> tuple[Arrays, Position]:
    contents = json.loads((path / "checkpoint.json").read_bytes())
    require(contents.pop("format") <= FORMAT, f"{path}: written by a newer jaxdet; upgrade it")
    with _checkpointer() as checkpointer:
        joined = checkpointer.restore(path.resolve() / "arrays")["bytes"]
    if contents.pop("checksum") != _checksum(contents, joined):
        raise ValueError("wrong checksum")
    arrays = {}
    for name, dtype, shape in contents["arrays"]:
        values, joined = np.split(joined, [math.prod(shape) * np.dtype(dtype).itemsize])
        arrays[name] = values.view(dtype).reshape(shape)
    return arrays, Position(**contents["position"])


def _read_if_intact(path: Path) -> tuple[Arrays, Position] | None:
    try:
        return _read(path)
    except (JaxdetError, MemoryError, PermissionError):
        raise
    except Exception as error:  # damage shows as many kinds of error
        _log.debug("%s: %s", path, error)
        return None


@contextlib.contextmanager
def _checkpointer() -> Iterator[ocp.Checkpointer]:
    """One that waits for no other process, since each has the whole state, and does not log what it also raises."""
    alone = ocp.options.MultiprocessingOptions(primary_host=jax.process_index(), active_processes={jax.process_index()})
    logger = logging.getLogger("absl")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
        with ocp.Checkpointer(handler, multiprocessing_options=alone) as checkpointer:
            yield checkpointer
    finally:
        logger.disabled = was_disabled


def _oldest_first(folder: Path) -> list[Path]:
    return sorted((path for path in folder.glob("*") if path.name.isdecimal()), key=lambda path: int(path.name))


def _checksum(contents: dict[str, Any], joined: np.ndarray) -> int:
    return zlib.crc32(joined.data, zlib.crc32(json.dumps(contents).encode()))


def _cause(error: Exception) -> str:
    usual = (os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))
    return next((cause for cause in usual if cause in str(error)), str(error).partition("\n")[0])
