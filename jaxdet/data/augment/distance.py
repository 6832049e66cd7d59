"""An image as if its objects were farther away."""

import dataclasses

import cv2
import numpy as np
from numpy.random import Generator

from jaxdet.data.letterbox import fit, resize_objects, zoomed_size
from jaxdet.geometry import Objects

MAX_DISTANCE = 5.0
_SMALLEST = 24.0  # pixels
_MAX_SIDE = 2048  # of a larger image a sample shows too little to be worth remaking it all


def farther(image: np.ndarray, labels: Objects, times: float, rng: Generator) -> tuple[np.ndarray, Objects]:
    """Shrunk so many times, or as far as the smallest object allows, in surroundings of the image's old size.

    Those repeat the margins around the objects. In a plain frame, a network would learn to find the frame.
    """
    sides = np.sqrt((labels.boxes[:, 2:] - labels.boxes[:, :2]).prod(1))
    if not len(sides) or sides.min() <= _SMALLEST or max(image.shape) > _MAX_SIDE:
        return image, labels
    size = image.shape[:2]
    shrunk = fit(image, zoomed_size(size, max(1 / times, _SMALLEST / sides.min())))
    labels, extent = resize_objects(labels, size, shrunk.shape[:2]), np.array(shrunk.shape[1::-1])
    shift = rng.integers(size[::-1] - extent + 1)
    first, last = np.floor(labels.boxes[:, :2].min(0)) - 1, np.ceil(labels.boxes[:, 2:].max(0))
    columns, rows = (
        _sources(np.arange(size[1 - axis]) - shift[axis], first[axis], last[axis], extent[axis], rng) for axis in (0, 1)
    )
    offset = shift.astype(np.float32)
    moved = dataclasses.replace(labels, boxes=labels.boxes + np.tile(offset, 2), quads=labels.quads + offset)
    x, y = np.meshgrid(columns, rows)
    return cv2.remap(shrunk, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), moved


def _sources(pixels: np.ndarray, first: float, last: float, length: int, rng: Generator) -> np.ndarray:
    """Along one axis: a pixel itself from `first` to `last`, and beyond them to and fro over a part of the margin."""
    inside = pixels.clip(first, last)
    reach = np.maximum(np.where(pixels < first, first, length - 1 - last) * rng.uniform(0.3, 1), 1e-3)
    travelled = np.abs(pixels - inside) * rng.uniform(0.2, 1)
    return (inside + np.sign(pixels - inside) * (reach - np.abs(travelled % (2 * reach) - reach))).astype(np.float32)
