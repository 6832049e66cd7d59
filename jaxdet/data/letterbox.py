"""Fitting an image of any size to a network's input, the same way in training and prediction."""

import dataclasses

import cv2
import numpy as np

from jaxdet.data.images import to_8_bit
from jaxdet.data.masks import reframe
from jaxdet.geometry import Objects

Size = tuple[int, int]  # height, width

SIDE_MULTIPLE = 32
_BOX_AXES = np.array([1, 0, 1, 0])  # of a size, for each number of a box


def fitted_size(size: Size, canvas: Size) -> Size:
    """The largest size of this aspect ratio inside the canvas."""
    return zoomed_size(size, min(canvas[0] / size[0], canvas[1] / size[1]))


def zoomed_size(size: Size, zoom: float) -> Size:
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


def resize_objects(objects: Objects, old: Size | np.ndarray, new: Size | np.ndarray) -> Objects:
    """The objects of an image after it is resized. Boxes end at the image's edge; corners may lie beyond it.

    Objects of several images have a size each, [N, 2].
    """
    zoom = np.divide(new, old).take(_BOX_AXES, -1).astype(np.float32)
    zoomed = objects.boxes * zoom
    boxes = zoomed.clip(0, np.array(new, np.float32).take(_BOX_AXES, -1))
    quads = None if objects.quads is None else objects.quads * zoom[..., None, :2]
    patches = None if objects.patches is None else reframe(objects.patches, zoomed, boxes)
    return dataclasses.replace(objects, boxes=boxes, quads=quads, patches=patches)
