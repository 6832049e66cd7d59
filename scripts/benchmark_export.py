"""The latency of an exported model and of `jaxdet.load`, at batch 1: python scripts/benchmark_export.py MODEL"""

import argparse
import functools
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import jax
import numpy as np

import jaxdet
from jaxdet.data.images import read_image
from jaxdet.infer.export import export, import_tensorflow

ROUNDS, CALLS = 8, 10


def median_seconds(functions: Sequence[Callable[[], object]]) -> np.ndarray:
    """They take turns, so that a change in the machine's load falls on all. The first round only warms up."""
    seconds = np.zeros((len(functions), ROUNDS + 1, CALLS))
    for turn, index, call in np.ndindex(ROUNDS + 1, len(functions), CALLS):
        start = time.perf_counter()
        functions[index]()
        seconds[index, turn, call] = time.perf_counter() - start
    return np.median(seconds[:, 1:], (1, 2))


def serve(signature: Any, as_tensor: Any, image: np.ndarray) -> dict[str, np.ndarray]:
    return {name: x.numpy() for name, x in signature(images=as_tensor(image[None])).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--image", type=Path, help="of the model's bit depth (default: noise of the canvas's size)")
    options = parser.parse_args()
    model, tf = jaxdet.load(options.model), import_tensorflow()
    noise = np.random.default_rng(0).integers(2**model.bits, size=(*model.canvas, 3), dtype=f"uint{model.bits}")
    image = read_image(options.image) if options.image else noise
    with tempfile.TemporaryDirectory() as folder:
        export(model, folder + "/exported")
        loaded = tf.saved_model.load(folder + "/exported")
    print(f"jax {jax.__version__} on {jax.devices()[0].device_kind}, TensorFlow {tf.__version__}")
    for size in image.shape[1::-1], (160, 120), (640, 480), (1920, 1080):
        resized = cv2.resize(image, size)
        served = functools.partial(serve, loaded.signatures["serving_default"], tf.constant, resized)
        native, exported = 1e3 * median_seconds([functools.partial(model, resized), served])
        print(
            f"{size[0]}×{size[1]}: jaxdet.load {native:.2f} ms, SavedModel {exported:.2f} ms ({exported / native:.2f}×)"
        )


if __name__ == "__main__":
    main()
