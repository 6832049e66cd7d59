"""The model folder: `model.json` and `weights.safetensors`. Neither can hold code."""

import dataclasses
import hashlib
import json
import shutil
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from jaxdet.data.files import write_atomically
from jaxdet.detectors.kinds import detector_from_json
from jaxdet.errors import JaxdetError, require
from jaxdet.infer.model import Model
from jaxdet.infer.tiles import Tiling

FORMAT = 1


def save(model: Model, folder: Path) -> None:
    """Write the folder, replacing a model that is there only once the new one is whole."""
    weights, detector = weights_of(model), model.detector.to_json()
    scaling = {"scaling": "tiles", **dataclasses.asdict(model.tiling)} if model.tiling else {"scaling": "letterbox"}
    names = (
        {"names": ["images", "infrared"], "infrared_bits": model.infrared_bits}
        if model.paired
        else {"names": ["images"]}
    )
    description = {
        "format": FORMAT,
        "class_names": model.class_names,
        "min_score": model.min_score,
        "input": {**names, **scaling, "canvas": model.canvas, "bits": model.bits},
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        "config": model.config,
        "detector_sha256": _digest(detector),
        "detector": detector,
    }
    new, old = folder.with_name(f".{folder.name}.new"), folder.with_name(f".{folder.name}.old")
    require(not folder.exists() or (folder / "model.json").exists(), f"{folder}: exists and is not a model")
    new.mkdir(parents=True, exist_ok=True)
    write_atomically(new / "weights.safetensors", weights)
    write_atomically(new / "model.json", json.dumps(description, indent=1).encode())
    if folder.exists():
        shutil.rmtree(old, ignore_errors=True)
        folder.rename(old)
    new.rename(folder)
    shutil.rmtree(old, ignore_errors=True)


def weights_of(model: Model) -> bytes:
    arrays = flatten_dict(jax.device_get(model.variables), sep="/")
    # safetensors writes an array's memory as it lies, whatever its strides.
    return safetensors.numpy.save({name: np.array(array, order="C") for name, array in arrays.items()})


def load(folder: str | Path) -> Model:
    """Open a model folder, or the model of a run folder."""
    folder = Path(folder)
    if (folder / "run.json").exists():
        folder /= "model"
    require(folder.exists(), f"{folder}: no such folder")
    path = folder / "model.json"
    require(path.is_file(), f"{folder}: not a model folder: it has no model.json")
    try:
        description = json.loads(path.read_bytes())
        version = description["format"]
        require(version <= FORMAT, f"{path}: format {version} is newer than this jaxdet's {FORMAT}; upgrade jaxdet")
        weights = (folder / "weights.safetensors").read_bytes()
        intact = hashlib.sha256(weights).hexdigest() == description["weights_sha256"]
        require(intact, f"{folder / 'weights.safetensors'}: damaged, or from another model")
        require(_digest(description["detector"]) == description["detector_sha256"], f"{path}: damaged (wrong checksum)")
        height, width = description["input"]["canvas"]
        return Model(
            detector=detector_from_json(description["detector"]),
            variables=unflatten_dict(safetensors.numpy.load(weights), sep="/"),
            class_names=tuple(description["class_names"]),
            canvas=(height, width),
            min_score=float(description["min_score"]),
            bits=description["input"]["bits"],
            config=description["config"],
            tiling=_tiling(description["input"]),
            infrared_bits=description["input"].get("infrared_bits", 8),
        )
    except OSError as error:
        raise JaxdetError(f"{error.filename}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise JaxdetError(f"{path}: damaged ({type(error).__name__}: {error})") from error


def _tiling(described: dict[str, Any]) -> Tiling | None:
    if described["scaling"] == "letterbox":
        return None
    if described["scaling"] != "tiles":
        raise ValueError(f"unknown scaling {described['scaling']!r}")
    return Tiling(float(described["zoom"]), int(described["overlap"]))


def _digest(detector: dict[str, Any]) -> str:
    """Of all that must fit the weights. The decoding is left out, so that users can edit it."""
    return hashlib.sha256(json.dumps(detector | {"decoding": None}, sort_keys=True).encode()).hexdigest()
