"""A run's folder: who may write to it, and whether it holds this run."""

import contextlib
import hashlib
import importlib.metadata
import json
import math
import platform
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import jax
from flax.traverse_util import flatten_dict

from jaxdet import __version__
from jaxdet.data.files import write_atomically
from jaxdet.data.records import Dataset
from jaxdet.data.splits import split_to_json
from jaxdet.errors import JaxdetError, require
from jaxdet.train.config import TrainConfig

FORMAT = 1
_LIMITS = {"steps", "minutes"}
_FREE = {"out", "workers", "checkpoint_seconds", "device_batch", "cluster"}  # they suit the machine, not the result
_RECORD = {"config": dict, "data": str, "plan": dict, "starts": list}
_PACKAGES = ["jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy"]


@contextlib.contextmanager
def claim(out: Path) -> Iterator[None]:
    """Hold the folder, which must be new, empty or a run's. The system releases it if the process dies."""
    empty = not out.exists() or (out.is_dir() and not any(out.glob("[!.]*")))
    require(empty or (out / "run.json").is_file(), f"{out}: holds files that are not a run's; choose another --out")
    model = next((parent for parent in out.resolve().parents if (parent / "weights.safetensors").exists()), None)
    require(model is None, f"{out}: lies within the model {model}; choose another --out")
    if not empty:
        read_record(out)
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(out / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise JaxdetError(f"{out}: another run is using this folder") from None
    with lock:
        yield


@contextlib.contextmanager
def naming_errors(out: Path) -> Iterator[None]:
    """A write to a full disk fails without naming a file, so name the folder."""
    try:
        yield
    except OSError as error:
        raise JaxdetError(f"{error.filename or out}: {error.strerror or error}") from error


def describe(config: TrainConfig, dataset: Dataset) -> dict[str, Any]:
    """What `run.json` says of the run that is asked for."""
    return {"config": config.to_json(), "data": fingerprint(dataset), "notes": dataset.notes}


def record_split(out: Path, dataset: Dataset) -> None:
    write_json(out / "split.json", split_to_json(dataset))


def fingerprint(dataset: Dataset) -> str:
    """Changes with the classes, and with the names and labels of the training images."""
    digest = hashlib.sha256(ascii(dataset.class_names).encode())
    for record in dataset.splits["train"]:
        # Whole pixels, since simulated corners differ in their last digits between machines.
        corners = record.labels.quads.round().astype(int).tolist()
        digest.update(ascii((record.name, record.labels.classes.tolist(), corners)).encode())
    return digest.hexdigest()


def earlier_run(out: Path, asked: dict[str, Any]) -> dict[str, Any] | None:
    """The record of the run to go on with, or None if the folder holds nothing trained. Any other run is refused."""
    if not any(
        any(out.glob(f"{where}{what}")) for where in ("", "stages/*/") for what in ("checkpoints/[!.]*", "model")
    ):
        return None
    record = read_record(out)
    changes, same_data = differences(record["config"], asked["config"]), record["data"] == asked["data"]
    require(not changes, f"{out}: holds a different run ({'; '.join(changes)}); choose another --out")
    require(
        same_data, f"{out}: holds a run on other images or labels; choose another --out, with --init to build on it"
    )
    return record


def differences(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """The changes of config that make another run. A field that one lacks is no change.

    A limit may grow, unless the stages of compression have shared it out.
    """
    before, after = flatten_dict(old, sep="."), flatten_dict(new, sep=".")

    def allowed(name: str) -> bool:
        if name in _LIMITS and not after.get("compress.enabled"):
            return (after[name] or math.inf) >= (before[name] or math.inf)
        return name.split(".")[0] in _FREE or after[name] == before[name]

    return [f"{name} was {before[name]}, not {after[name]}" for name in after if name in before and not allowed(name)]


def record_start(out: Path, record: dict[str, Any], start: dict[str, Any]) -> None:
    """Write `run.json`, with this start's software and devices after those of earlier ones."""
    versions = {"python": platform.python_version(), "jaxdet": __version__}
    versions |= {name: importlib.metadata.version(name) for name in _PACKAGES}
    machine = {"devices": [device.device_kind for device in jax.devices()], "processes": jax.process_count()}
    starts = [*record.get("starts", ()), start | machine | {"versions": versions}]
    out.mkdir(parents=True, exist_ok=True)
    write_json(out / "run.json", {"format": FORMAT, **record, "starts": starts})


def read_record(out: Path) -> dict[str, Any]:
    path = out / "run.json"
    try:
        record = json.loads(path.read_bytes())
        require(record["format"] <= FORMAT, f"{path}: written by a newer jaxdet; upgrade it")
        whole = all(isinstance(record[name], kind) and record[name] for name, kind in _RECORD.items())
    except (ValueError, KeyError, TypeError):
        whole = False
    require(whole, f"{path}: damaged, or not a jaxdet run's; choose another --out")
    return record


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, (json.dumps(value, indent=1) + "\n").encode())
