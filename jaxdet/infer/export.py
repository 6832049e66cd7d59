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
from jaxdet.infer.masks import Masks
from jaxdet.infer.model import Model

_PIXEL_TOLERANCE, _SCORE_TOLERANCE = 0.5, 0.01
_PATCH_TOLERANCE = 0.02  # on average over its cells
_MASKS_CHECKED, _MASK_TOLERANCE = 4, 0.01  # and the share of their pixels that rounding may flip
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
    signatures = {"serving_default": module.serve}
    if hasattr(module, "serve_patches"):
        signatures["patches"] = module.serve_patches
    try:
        tf.saved_model.save(module, str(folder), signatures)
    except tf.errors.OpError as error:
        raise JaxdetError(f"the SavedModel could not be written: {error.message.splitlines()[0]}") from error


def _check(model: Model, loaded: Any) -> None:
    """Compare at a least score of 0, where there are detections even if the probes show no object."""
    masked, compared = "patches" in loaded.signatures, 0
    detect = loaded.detect_patches if masked else loaded.detect
    for inputs in _probes(model):
        images = inputs["images"]
        outputs = {name: x.numpy() for name, x in detect(*inputs.values(), np.float32(0)).items()}
        expected = (model(*sources, min_score=0) for sources in zip(*inputs.values(), strict=True))
        agreeing = np.concatenate([_agreeing(found, outputs, i) for i, found in enumerate(expected)])
        served = loaded.signatures["patches" if masked else "serving_default"](**inputs)["count"].numpy()
        strong = (outputs["scores"] >= np.float32(model.min_score)).sum(1).clip(max=outputs["count"])
        needed = _LEAST_AGREEMENT * max(len(agreeing), outputs["count"].sum())
        require(
            agreeing.sum() >= needed and (served == strong).all() and (not masked or _pastes(loaded, inputs, outputs)),
            f"the SavedModel disagrees with JAX on images of {images.shape[2]}×{images.shape[1]}; nothing was written",
        )
        compared += len(agreeing)
    require(compared, "the model detects nothing at any score, so its export cannot be checked; nothing was written")


def _pastes(loaded: Any, inputs: Mapping[str, np.ndarray], outputs: Mapping[str, np.ndarray]) -> bool:
    """Whether the best few masks are their patches as Python pastes them. All of them could fill the memory."""
    least = np.sort(outputs["scores"], None)[-_MASKS_CHECKED:].min(initial=1)
    masks, wrong, pixels = loaded.detect(*inputs.values(), least)["masks"].numpy(), 0, 0
    for image, scores in enumerate(outputs["scores"]):
        rows = slice(min((scores >= least).sum(), outputs["count"][image], masks.shape[1]))
        pasted = np.asarray(Masks(outputs["patches"][image], outputs["boxes"][image], masks.shape[2:])[rows])
        wrong, pixels = wrong + (pasted != masks[image, rows]).sum(), pixels + pasted.sum()
    return wrong <= _MASK_TOLERANCE * pixels + _MASKS_CHECKED


def _probes(model: Model) -> Iterator[dict[str, np.ndarray]]:
    """Batches of smooth random colours, by the name of the input."""
    rng = np.random.default_rng(0)

    def batch(bits: int, height: int, width: int) -> np.ndarray:
        coarse = rng.integers(2**bits, size=(_PROBE_BATCH, 9, 12, 3), dtype=f"uint{bits}")
        return np.stack([cv2.resize(image, (width, height)) for image in coarse])

    depths = {"images": model.bits} | ({"infrared": model.infrared_bits} if model.paired else {})
    for zoom in np.divide(_TILED_PROBE_ZOOMS, model.tiling.zoom) if model.tiling else _PROBE_ZOOMS:
        yield {name: batch(bits, *np.multiply(model.canvas, zoom).astype(int)) for name, bits in depths.items()}


def _agreeing(expected: Objects, outputs: Mapping[str, np.ndarray], image: int) -> np.ndarray:
    """For each expected detection, whether one image of the outputs has its like."""
    tolerances = {"classes": 0, "scores": _SCORE_TOLERANCE, "boxes": _PIXEL_TOLERANCE, "quads": _PIXEL_TOLERANCE}
    alike = []
    for name, tolerance in tolerances.items():
        if expected[name] is not None:
            gaps = np.abs(expected[name][:, None] - outputs[name][image, : outputs["count"][image]])
            alike.append((gaps <= tolerance).all(tuple(range(2, gaps.ndim))))
    pairs = np.array(np.all(alike, 0))
    if expected.patches is not None:
        rows, columns = np.nonzero(pairs)
        gaps = np.abs(expected.patches[rows] - outputs["patches"][image, columns])
        pairs[rows, columns] = gaps.mean((1, 2)) <= _PATCH_TOLERANCE
    return np.asarray(pairs.any(1))
