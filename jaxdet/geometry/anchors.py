"""Anchor sizes from labels and anchor quads from sizes, on the host."""

import numpy as np
from numpy.typing import ArrayLike

from jaxdet.geometry.seeding import SEEDINGS, Seeding, size_iou

_MAX_ITERATIONS = 1000
_SHEAR = np.tan(np.radians(15))
_MAX_TAPER = 0.8  # the share of its width that a trapezoid's top may lose


def cluster_anchors(sizes: ArrayLike, k: int, seed: int = 0, seeding: Seeding = "uniform") -> np.ndarray:
    """[N, 2] widths and heights -> [k, 2], smallest area first, by k-means on the distance 1 − IoU.

    Sizes without area are ignored. With fewer than `k` distinct sizes, anchors repeat.
    """
    sizes = _with_area(sizes)
    if k < 1 or not len(sizes):
        raise ValueError(f"cannot cluster {k} anchors from {len(sizes)} sizes with an area")
    centres = _k_means(sizes, SEEDINGS[seeding](sizes, k, np.random.default_rng(seed)))
    return centres[np.argsort(centres.prod(1), kind="stable")].astype(np.float32)


def anchor_fit(sizes: ArrayLike, anchors: ArrayLike) -> float:
    """The mean IoU of the sizes with the anchors that fit them best."""
    return float(size_iou(_with_area(sizes), _as_sizes(anchors)).max(1).mean())


def quad_anchors(sizes: ArrayLike) -> np.ndarray:
    """[K, 2] -> [4K, 4, 2], clockwise from the top left, around the origin.

    Each rectangle is followed by three shapes of its area with sides at 75° and 105°: parallelograms that lean right
    and left, and a trapezoid that narrows upwards, whose sides are steeper if they would otherwise nearly meet.
    """
    half_width, half_height = _as_sizes(sizes).T[:, :, None] / 2
    right, down = np.array([[-1, 1, 1, -1], [-1, -1, 1, 1]])
    x, y = right * half_width, down * half_height
    taper = np.minimum(_SHEAR * half_height, _MAX_TAPER * half_width)
    shapes_x = np.stack([x, x - _SHEAR * y, x + _SHEAR * y, x + right * down * taper], 1)
    return np.stack(np.broadcast_arrays(shapes_x, y[:, None]), -1).reshape(-1, 4, 2).astype(np.float32)


def _as_sizes(sizes: ArrayLike) -> np.ndarray:
    array = np.asarray(sizes, np.float64)
    if array.size and array.shape[1:] != (2,):
        raise ValueError(f"expected sizes of shape [N, 2], got {list(array.shape)}")
    return array.reshape(-1, 2)


def _with_area(sizes: ArrayLike) -> np.ndarray:
    sizes = _as_sizes(sizes)
    return sizes[(np.isfinite(sizes) & (sizes > 0)).all(1)]


def _k_means(sizes: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    centres = seeds.copy()
    previous = np.full(len(sizes), -1)
    for _ in range(_MAX_ITERATIONS):
        nearest = size_iou(sizes, centres).argmax(1)
        if np.array_equal(nearest, previous):
            break
        for cluster in np.unique(nearest):
            centres[cluster] = sizes[nearest == cluster].mean(0)
        previous = nearest
    return centres
