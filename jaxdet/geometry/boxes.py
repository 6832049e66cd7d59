"""Axis-aligned boxes, as x0, y0, x1, y1. A box whose ends are swapped is empty."""

import jax
import jax.numpy as jnp

from jaxdet.geometry.arrays import ArrayLike, as_boxes, as_quads, ratio


def box_area(boxes: ArrayLike) -> jax.Array:
    """[..., 4] -> [...]."""
    boxes = as_boxes(boxes)
    return _area_between(boxes[..., :2], boxes[..., 2:])


def paired_box_intersection(a: ArrayLike, b: ArrayLike) -> jax.Array:
    """[..., 4], [..., 4] -> [...]: the shared area, broadcasting."""
    a, b = jnp.broadcast_arrays(as_boxes(a), as_boxes(b))
    return _area_between(jnp.maximum(a[..., :2], b[..., :2]), jnp.minimum(a[..., 2:], b[..., 2:]))


def paired_box_iou(a: ArrayLike, b: ArrayLike) -> jax.Array:
    """[..., 4], [..., 4] -> [...], broadcasting. Two empty boxes give 0."""
    return ratio(*_intersection_and_union(a, b))


def paired_box_giou(a: ArrayLike, b: ArrayLike) -> jax.Array:
    """[..., 4], [..., 4] -> [...], broadcasting: IoU less the share of the enclosing box that neither covers."""
    a, b = jnp.broadcast_arrays(as_boxes(a), as_boxes(b))
    intersection, union = _intersection_and_union(a, b)
    enclosing = _area_between(jnp.minimum(a[..., :2], b[..., :2]), jnp.maximum(a[..., 2:], b[..., 2:]))
    return ratio(intersection, union) - ratio(enclosing - union, enclosing)


def paired_box_ciou(a: ArrayLike, b: ArrayLike) -> jax.Array:
    """[..., 4], [..., 4] -> [...], broadcasting: IoU less penalties for the centres' distance and for unlike shapes."""
    a, b = jnp.broadcast_arrays(as_boxes(a), as_boxes(b))
    iou = paired_box_iou(a, b)
    gap = (a[..., :2] + a[..., 2:] - b[..., :2] - b[..., 2:]) / 2
    span = jnp.maximum(a[..., 2:], b[..., 2:]) - jnp.minimum(a[..., :2], b[..., :2])
    unlike = (2 / jnp.pi * (_diagonal_angle(a) - _diagonal_angle(b))) ** 2
    weight = jax.lax.stop_gradient(ratio(unlike, 1 - iou + unlike))
    return iou - ratio((gap**2).sum(-1), (span**2).sum(-1)) - weight * unlike


def box_iou(a: ArrayLike, b: ArrayLike) -> jax.Array:
    """[N, 4], [M, 4] -> [N, M]."""
    return paired_box_iou(as_boxes(a, listed=True)[:, None], as_boxes(b, listed=True)[None])


def box_giou(a: ArrayLike, b: ArrayLike) -> jax.Array:
    """[N, 4], [M, 4] -> [N, M]."""
    return paired_box_giou(as_boxes(a, listed=True)[:, None], as_boxes(b, listed=True)[None])


def box_to_quad(boxes: ArrayLike) -> jax.Array:
    """[..., 4] -> [..., 4, 2]: top left, top right, bottom right, bottom left."""
    x0, y0, x1, y1 = jnp.unstack(as_boxes(boxes), axis=-1)
    return jnp.stack([jnp.stack([x0, x1, x1, x0], -1), jnp.stack([y0, y0, y1, y1], -1)], -1)


def quad_to_box(quads: ArrayLike) -> jax.Array:
    """[..., 4, 2] -> [..., 4]: the bounding box."""
    quads = as_quads(quads)
    return jnp.concatenate([quads.min(-2), quads.max(-2)], -1)


def _area_between(low: jax.Array, high: jax.Array) -> jax.Array:
    size = jnp.maximum(high - low, 0)
    return size[..., 0] * size[..., 1]


def _diagonal_angle(boxes: jax.Array) -> jax.Array:
    size = jnp.maximum(boxes[..., 2:] - boxes[..., :2], 1e-6)
    return jnp.arctan2(size[..., 0], size[..., 1])


def _intersection_and_union(a: ArrayLike, b: ArrayLike) -> tuple[jax.Array, jax.Array]:
    intersection = paired_box_intersection(a, b)
    return intersection, box_area(a) + box_area(b) - intersection
