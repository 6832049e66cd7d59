"""Writing a TensorFlow SavedModel, and checking it against JAX."""

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import cv2
import jax
import numpy as np

from jaxdet.errors import JaxdetError, require
from jaxdet.geometry import Objects
from jaxdet.infer.model import Model

_PIXEL_TOLERANCE, _SCORE_TOLERANCE = 0.5, 0.01
_PROBE_ZOOMS = (1.0, 0.8), (1.3, 1.7), (0.7, 0.5)  # of the canvas's sides: only padded, shrunk, grown
_TILED_PROBE_ZOOMS = (0.7, 0.5), (1.4, 2.2)  # padded in one tile, and cut into several rows and columns
_PROBE_BATCH = 2
# Detections in a probe are faint and some are nearly tied, so rounding can change which of them survive NMS.
_LEAST_AGREEMENT = 0.8


def export(model: Model, out: str | Path, min_score: float | None = None) -> None:
    """Write a SavedModel to a new or empty folder. It appears there only once it has agreed with JAX."""
    require(min_score is None or 0 <= min_score <= 1, f"the least score must be from 0 to 1, not {min_score}")
    model = dataclasses.replace(model, min_score=float(model.min_score if min_score is None else min_score))
    folder = Path(out).resolve()
    require(not folder.exists() or (folder.is_dir() and not any(folder.iterdir())), f"{out}: exists and is not empty")
    tf = import_tensorflow()
    nearest = next(parent for parent in folder.parents if parent.exists())
    with tempfile.TemporaryDirectory(prefix=f".{folder.name}.", dir=nearest) as scratch:
        new = Path(scratch, "model")
        # On the CPU, since accelerators round differently and each library would claim their memory.
        with tf.device("CPU"), jax.default_device(jax.devices("cpu")[0]):
            _write(model, new)
            _check(model, tf.saved_model.load(str(new)))
        folder.parent.mkdir(parents=True, exist_ok=True)
        new.rename(folder)


def import_tensorflow() -> Any:
    """TensorFlow, without its start-up messages."""
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    try:
        with _silenced_stderr():
            import tensorflow
    except ImportError as error:
        raise JaxdetError("export needs TensorFlow: pip install 'jaxdet[export]'") from error
    return tensorflow


@contextlib.contextmanager
def _silenced_stderr() -> Iterator[None]:
    """Native code writes straight to the descriptor."""
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def _write(model: Model, folder: Path) -> None:
    import tensorflow as tf

    from jaxdet.infer.serving import serving_module

    names = folder.with_name("class_names.txt")
    names.write_text("".join(f"{name}\n" for name in model.class_names), encoding="utf-8")
    module = serving_module(model)
    module.class_names = tf.saved_model.Asset(str(names))
    try:
        tf.saved_model.save(module, str(folder), {"serving_default": module.serve})
    except tf.errors.OpError as error:
        raise JaxdetError(f"the SavedModel could not be written: {error.message.splitlines()[0]}") from error


def _check(model: Model, loaded: Any) -> None:
    """Compare at a least score of 0, where there are detections even if the probes show no object."""
    compared = 0
    for images in _probes(model):
        outputs = {name: x.numpy() for name, x in loaded.detect(images, np.float32(0)).items()}
        agreeing = np.concatenate([_agreeing(model(x, min_score=0), outputs, i) for i, x in enumerate(images)])
        served = loaded.signatures["serving_default"](images=images)["count"].numpy()
        strong = (outputs["scores"] >= np.float32(model.min_score)).sum(1).clip(max=outputs["count"])
        needed = _LEAST_AGREEMENT * max(len(agreeing), outputs["count"].sum())
        require(
            agreeing.sum() >= needed and (served == strong).all(),
            f"the SavedModel disagrees with JAX on images of {images.shape[2]}×{images.shape[1]}; nothing was written",
        )
        compared += len(agreeing)
    require(compared, "the model detects nothing at any score, so its export cannot be checked; nothing was written")


def _probes(model: Model) -> Iterator[np.ndarray]:
    """Batches of smooth random colours."""
    rng = np.random.default_rng(0)
    for zoom in np.divide(_TILED_PROBE_ZOOMS, model.tiling.zoom) if model.tiling else _PROBE_ZOOMS:
        height, width = np.multiply(model.canvas, zoom).astype(int)
        coarse = rng.integers(2**model.bits, size=(_PROBE_BATCH, 9, 12, 3), dtype=f"uint{model.bits}")
        yield np.stack([cv2.resize(image, (width, height)) for image in coarse])


def _agreeing(expected: Objects, outputs: Mapping[str, np.ndarray], image: int) -> np.ndarray:
    """For each expected detection, whether one image of the outputs has its like."""
    tolerances = {"classes": 0, "scores": _SCORE_TOLERANCE, "boxes": _PIXEL_TOLERANCE, "quads": _PIXEL_TOLERANCE}
    alike = []
    for name, tolerance in tolerances.items():
        if expected[name] is not None:
            gaps = np.abs(expected[name][:, None] - outputs[name][image, : outputs["count"][image]])
            alike.append((gaps <= tolerance).all(tuple(range(2, gaps.ndim))))
    return np.all(alike, 0).any(1)
