"""A random view of an image, and of its labels."""

from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from jaxdet.data.augment.config import AugmentConfig
from jaxdet.data.letterbox import Size
from jaxdet.geometry import Objects

_MAX_CLOSE_UP = 5.0
_CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]], np.float32)
LEAST_VISIBLE = 0.3  # a view has lost an object if it shows less of it than this, and is filled by it less too


def random_view(labels: Objects, size: Size, view: Size, config: AugmentConfig, rng: Generator) -> np.ndarray:
    """The affine map [2, 3] from an image of `size` to a view of it."""
    zoom, stretch, angle, shear = rng.uniform(-1, 1, 4) * (config.zoom, config.stretch, config.rotate, config.shear)
    flips = np.where(rng.random(2) < (config.flip_across, config.flip_down), -1, 1)
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    scales = flips * 2 ** (zoom + np.array([stretch, -stretch]) / 2)
    linear = np.array([[cos, -sin], [sin, cos]]) @ np.array([[1, shear], [0, 1]]) * scales
    if config.transpose and rng.random() < config.transpose:
        linear = linear[::-1]

    extent, window = np.array(size[::-1]), np.array(view[::-1])
    aim, margin = rng.random(2) * extent, np.zeros(2)
    if len(labels.boxes) and rng.random() < config.aim:
        box = labels.boxes[rng.integers(len(labels.boxes))]
        aim = (box[:2] + box[2:]) / 2
        fitting = (window / np.maximum(np.abs(linear) @ (box[2:] - box[:2]), 1)).min()
        if fitting < 1:  # zoom out, within the range, from an object that is larger than the view
            linear *= max(fitting, 2 ** (-config.zoom - zoom))
        elif rng.random() < config.close_up:
            linear *= np.clip(fitting * rng.uniform(0.3, 1), 1, max(_MAX_CLOSE_UP / 2**zoom, 1))
        margin = np.minimum(np.abs(linear) @ (box[2:] - box[:2]), window) / 2 * (rng.random() > config.shift)
    offset = margin + rng.random(2) * (window - 2 * margin) - linear @ aim

    # The image covers the view, or the view the image, but for the allowed shift.
    centred = (window - linear @ extent) / 2
    slack = np.abs(np.abs(linear) @ extent - window) / 2 + config.shift * window * rng.random(2)
    return np.column_stack([linear, np.clip(offset, centred - slack, centred + slack)])


def clutter_view(labels: Objects, size: Size, view: Size, rng: Generator) -> np.ndarray | None:
    """Like `random_view`, but at any angle and up to four times enlarged; None if that would show part of an object."""
    angle, scales = rng.uniform(0, 2 * np.pi), 2 ** rng.uniform(-0.5, 2, 2)
    linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * scales
    offset = np.array(view[::-1]) / 2 - linear @ (rng.random(2) * size[::-1])
    quads = labels.quads @ linear.T + offset
    return (
        None if ((quads.max(1) > 0) & (quads.min(1) < view[::-1])).all(1).any() else np.column_stack([linear, offset])
    )


def warp_image(image: np.ndarray, matrix: np.ndarray, view: Size) -> np.ndarray:
    # OpenCV counts from the centre of the first pixel, and labels from its corner.
    centred = np.column_stack([matrix[:, :2], matrix @ (0.5, 0.5, 1) - 0.5])
    mean = cv2.mean(image[:: max(32, len(image) // 8)])
    return cv2.warpAffine(image, centred, view[::-1], flags=cv2.INTER_LINEAR, borderValue=mean)


def warp_labels(labels: Objects, matrix: np.ndarray, size: Size, view: Size, boxes_only: bool = False) -> Objects:
    """The labels that the view shows. A quad keeps all its corners; its box holds only the part in view."""
    quads = (labels.quads @ matrix[:, :2].T + matrix[:, 2]).astype(np.float32)
    if boxes_only:
        quads = _around_ellipses(quads)
    boxes, window = np.concatenate([quads.min(1), quads.max(1)], 1), np.array(view[::-1])
    shown: Any = ((boxes[:, 2:] > 0) & (boxes[:, :2] < window)).all(1)
    for i in np.flatnonzero(shown & ((boxes[:, :2] < 0) | (boxes[:, 2:] > window)).any(1)):
        before = cv2.contourArea(_clip(labels.quads[i], size)) * abs(np.linalg.det(matrix[:, :2]))
        part = _clip(quads[i], view)
        shown[i] = cv2.contourArea(part) > LEAST_VISIBLE * min(before, window.prod())
        boxes[i] = *part.min(0), *part.max(0)
    return Objects(boxes, labels.scores, labels.classes, shown, quads).unpadded()


def _around_ellipses(parallelograms: np.ndarray) -> np.ndarray:
    """Upright rectangles around the inscribed ellipses; one around a turned box's corners would be too large."""
    across, down = (parallelograms[:, corner] - parallelograms[:, 0] for corner in (1, 3))
    return parallelograms.mean(1, keepdims=True) + _CORNERS * np.hypot(across, down)[:, None] / 2


def _clip(quad: np.ndarray, size: Size) -> np.ndarray:
    """The part of a quad's hull in an image, or one point if there is none."""
    frame = np.array([[0, 0], [size[1], 0], [size[1], size[0]], [0, size[0]]], np.float32)
    area, part = cv2.intersectConvexConvex(cv2.convexHull(quad.astype(np.float32)), frame)
    return part.reshape(-1, 2) if area > 0 else frame[:1]
