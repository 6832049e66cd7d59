"""RoIAlign (He et al., 2017): a grid of bilinear samples over each box, with pixel centres at halves."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdet.geometry.arrays import ArrayLike, as_boxes

Reduction = Literal["mean", "max"]


class Pyramid(NamedTuple):
    """Maps of one width in a single table, so that boxes can read different levels in one pass."""

    cells: Array  # [..., cells of all levels, C]
    sides: np.ndarray  # [levels, 2]: rows and columns
    strides: np.ndarray  # [levels]

    @classmethod
    def of(cls, maps: Sequence[Array], strides: Sequence[float]) -> Self:
        """From maps [..., H, W, C], with the pixels per cell of each."""
        cells = [x.reshape(*x.shape[:-3], x.shape[-3] * x.shape[-2], x.shape[-1]) for x in maps]
        return cls(jnp.concatenate(cells, -2), np.array([x.shape[-3:-1] for x in maps]), np.array(strides, np.float32))


def roi_align(
    features: ArrayLike, boxes: ArrayLike, size: int, stride: float = 1, samples: int = 2, reduce: Reduction = "mean"
) -> Array:
    """From one image's map [H, W, C] and boxes [N, 4] in pixels, [N, size, size, C].

    Each bin is the mean or maximum of samples × samples points. A point more than half a cell outside the map is 0.
    """
    boxes = as_boxes(boxes, listed=True)
    pyramid = Pyramid.of([jnp.asarray(features)], [stride])
    return pyramid_align(pyramid, boxes, jnp.zeros(len(boxes), jnp.int32), size, samples, reduce)


def pyramid_align(pyramid: Pyramid, boxes: Array, levels: Array, size: int, samples: int, reduce: Reduction) -> Array:
    """`roi_align` of one image, where each box reads the level that `levels` [N] gives it."""
    areas = pyramid.sides.prod(1)
    start, sides = jnp.asarray(areas.cumsum() - areas)[levels], jnp.asarray(pyramid.sides)[levels]
    boxes = boxes / jnp.asarray(pyramid.strides)[levels, None]
    rows, down = _neighbours(boxes[:, 1:2], boxes[:, 3:4], sides[:, :1], size * samples)
    columns, across = _neighbours(boxes[:, 0:1], boxes[:, 2:3], sides[:, 1:], size * samples)

    rows = start[None, :, None] + rows * sides[None, :, 1:]
    index = (rows[:, None, :, :, None] + columns[None, :, :, None, :]).reshape(4, *rows.shape[1:], size * samples)
    weights = (down[:, None, :, :, None] * across[None, :, :, None, :]).reshape(*index.shape, 1)
    # One gather for all four corners, so that the gradient is one scatter.
    corners = jnp.unstack(pyramid.cells.at[index].get(mode="clip", wrap_negative_indices=False) * weights)
    points = sum(corners[1:], corners[0]).reshape(len(boxes), size, samples, size, samples, pyramid.cells.shape[-1])
    return points.mean((2, 4)) if reduce == "mean" else points.max((2, 4))


def _neighbours(low: Array, high: Array, cells: Array, count: int) -> tuple[Array, Array]:
    """Along one side, the two cells around each of a box's points, and their weights: both [2, N, count]."""
    points = low - 0.5 + (high - low) * ((np.arange(count, dtype=np.float32) + 0.5) / count)[None]
    inside = (points >= -1) & (points <= cells)
    points = jnp.clip(points, 0, cells - 1)
    first = points.astype(jnp.int32)
    share = points - first
    return jnp.stack([first, jnp.minimum(first + 1, cells - 1)]), jnp.where(
        inside[None], jnp.stack([1 - share, share]), 0
    )
