"""Fitting an image of any size to a network's input, the same way in training and prediction."""

import dataclasses
from collections.abc import Sequence

import cv2
import numpy as np

from jaxdet.data.images import to_8_bit
from jaxdet.data.records import Record
from jaxdet.geometry import Objects

Size = tuple[int, int]  # height, width

SIDE_MULTIPLE = 32
_MIN_SIDE = 320
_TINY = 6  # pixels


def fitted_size(size: Size, canvas: Size) -> Size:
    """The largest size of this aspect ratio inside the canvas."""
    zoom = min(canvas[0] / size[0], canvas[1] / size[1])
    return max(1, round(size[0] * zoom)), max(1, round(size[1] * zoom))


def fit(image: np.ndarray, canvas: Size) -> np.ndarray:
    """The image in 8 bits, at its fitted size."""
    image, (height, width) = to_8_bit(image), fitted_size(image.shape[:2], canvas)
    if (height, width) == image.shape[:2]:
        return image
    shrinks = height <= image.shape[0] and width <= image.shape[1]
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def letterbox(image: np.ndarray, canvas: Size) -> np.ndarray:
    """The fitted image at the top left of the canvas. Its mean colour fills the rest, which keeps its exposure."""
    image = fit(image, canvas)
    below, beside = canvas[0] - image.shape[0], canvas[1] - image.shape[1]
    return cv2.copyMakeBorder(image, 0, below, 0, beside, cv2.BORDER_CONSTANT, value=cv2.mean(image))


def resize_objects(objects: Objects, old: Size, new: Size) -> Objects:
    """The objects of an image after it is resized. Boxes end at the image's edge; corners may lie beyond it."""
    zoom = np.array([new[1] / old[1], new[0] / old[0]], np.float32)
    boxes = np.clip(objects.boxes * np.tile(zoom, 2), 0, np.array(2 * [new[1], new[0]], np.float32))
    return dataclasses.replace(objects, boxes=boxes, quads=None if objects.quads is None else objects.quads * zoom)


def fitted_labels(record: Record, canvas: Size) -> Objects:
    return resize_objects(record.labels, record.size, fitted_size(record.size, canvas))


def apparent_sizes(labels: Objects) -> np.ndarray:
    """How many pixels a network has to see each object by: its box's mean side, or less if it is thin."""
    quads = labels.quads
    (x0, y0), (x1, y1) = (quads[:, 2] - quads[:, 0]).T, (quads[:, 3] - quads[:, 1]).T
    length = np.linalg.norm(quads - np.roll(quads, 1, 1), axis=-1).max(1)
    thickness = np.abs(x0 * y1 - x1 * y0) / 2 / np.maximum(length, 1e-6)
    return np.minimum(np.sqrt(np.ptp(quads, axis=1).prod(1)), 4 * thickness)


def choose_canvas(records: Sequence[Record], object_side: float, max_side: int) -> Size:
    """The smallest canvas that leaves nine objects in ten at least `object_side` pixels large.

    It has the images' usual aspect ratio, and is no larger than they usually are, or than `max_side`.
    """
    sizes = np.array([record.size for record in records])
    shape = np.median(sizes / sizes.max(1, keepdims=True), 0)
    shares = [apparent_sizes(record.labels) / max(record.size) for record in records]
    needed = object_side / max(np.quantile(np.concatenate(shares), 0.1), 1e-6)
    side = min(max(needed, _MIN_SIDE), np.median(sizes.max(1)), max_side)
    long_side = np.ceil(side / SIDE_MULTIPLE) * SIDE_MULTIPLE
    height, width = np.ceil(long_side * shape / shape.max() / SIDE_MULTIPLE - 1e-6) * SIDE_MULTIPLE
    return max(int(height), 2 * SIDE_MULTIPLE), max(int(width), 2 * SIDE_MULTIPLE)


def tiny_share(records: Sequence[Record], canvas: Size) -> float:
    """The share of the objects that have too few pixels on this canvas to be learned."""
    return float((np.concatenate([apparent_sizes(fitted_labels(record, canvas)) for record in records]) < _TINY).mean())
