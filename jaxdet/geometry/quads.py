"""Exact, differentiable areas and IoU of quadrilaterals, without clipping or sorting.

Quads may be concave and of either winding. A self-crossing one gives a finite IoU in [0, 1] that means little:
untangle it with `clockwise` first.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxdet.geometry.arrays import ArrayLike, as_quads, cross, ratio


def signed_quad_area(quads: ArrayLike) -> jax.Array:
    """[..., 4, 2] -> [...]: positive if the corners run clockwise on screen."""
    first, second, third, fourth = jnp.unstack(as_quads(quads), axis=-2)
    return cross(third - first, fourth - second) / 2


def quad_area(quads: ArrayLike) -> jax.Array:
    """[..., 4, 2] -> [...]."""
    return jnp.abs(signed_quad_area(quads))


def paired_quad_intersection(a: ArrayLike, b: ArrayLike) -> jax.Array:
    """[..., 4, 2], [..., 4, 2] -> [...]: the shared area, broadcasting."""
    return _intersection(*_same_rank(as_quads(a), as_quads(b)))


def paired_quad_iou(a: ArrayLike, b: ArrayLike) -> jax.Array:
    """[..., 4, 2], [..., 4, 2] -> [...], broadcasting. A quad without area gives 0."""
    return _iou(*_same_rank(as_quads(a), as_quads(b)))


def quad_iou(a: ArrayLike, b: ArrayLike) -> jax.Array:
    """[N, 4, 2], [M, 4, 2] -> [N, M]."""
    return _pairwise_iou(as_quads(a, listed=True), as_quads(b, listed=True))


def _same_rank(a: jax.Array, b: jax.Array) -> tuple[jax.Array, jax.Array]:
    rank = max(a.ndim, b.ndim)
    return jax.lax.broadcast_to_rank(a, rank), jax.lax.broadcast_to_rank(b, rank)


@jax.jit
def _pairwise_iou(a: jax.Array, b: jax.Array) -> jax.Array:
    return _iou(a[:, None], b[None])


@jax.jit
def _iou(a: jax.Array, b: jax.Array) -> jax.Array:
    intersection = _intersection(a, b)
    return ratio(intersection, quad_area(a) + quad_area(b) - intersection)


@jax.jit
def _intersection(a: jax.Array, b: jax.Array) -> jax.Array:
    # Only rounding or a self-crossing quad can exceed the smaller area.
    return jnp.minimum(jnp.abs(_signed_intersection(a, b)), jnp.minimum(quad_area(a), quad_area(b)))


class _Edge(NamedTuple):
    """The line y + slope·(x − left) between left and right, which the outline follows in x `direction` 1, −1 or 0."""

    left: jax.Array
    right: jax.Array
    y: jax.Array
    slope: jax.Array
    direction: jax.Array


def _edges(quads: jax.Array) -> list[_Edge]:
    x, y = jnp.moveaxis(quads, (-1, -2), (0, 1))
    next_x, next_y = jnp.roll(x, -1, 0), jnp.roll(y, -1, 0)
    fields = jnp.stack(
        [
            jnp.minimum(x, next_x),
            jnp.maximum(x, next_x),
            jnp.where(x < next_x, y, next_y),
            ratio(next_y - y, next_x - x),
            jnp.sign(next_x - x),
        ],
        1,
    )
    # Stacked behind a barrier, the fields are computed once per quad rather than again for every pair.
    return [_Edge(*edge) for edge in jax.lax.optimization_barrier(fields)]


def _area_between(a: _Edge, b: _Edge) -> jax.Array:
    """∫|a(x) − b(x)| dx over the x that both edges span."""
    left, right = jnp.maximum(a.left, b.left), jnp.minimum(a.right, b.right)
    width = right - left
    # Coordinates enter only as differences, so the distance from the origin costs no precision.
    left_gap = (a.y - b.y) + (left - a.left) * a.slope - (left - b.left) * b.slope
    right_gap = left_gap + width * (a.slope - b.slope)
    gaps = jnp.abs(left_gap) + jnp.abs(right_gap)
    # A trapezoid, less a correction where the edges cross and it becomes two triangles.
    product = left_gap * right_gap
    mean_gap = gaps / 2 + jnp.where(product < 0, product / gaps, 0)
    return jnp.where(width > 0, width * mean_gap, 0)


@jax.custom_jvp
def _signed_intersection(a: jax.Array, b: jax.Array) -> jax.Array:
    """The shared area, negative if the windings differ: −½ Σᵢⱼ sᵢ sⱼ ∫|aᵢ(x) − bⱼ(x)| dx, s an edge's direction."""
    edges_a, edges_b = _edges(a), _edges(b)
    total = sum(i.direction * sum(j.direction * _area_between(i, j) for j in edges_b) for i in edges_a)
    # For one quad far above the other, large terms would cancel only up to rounding.
    apart = (a[..., 1].min(-1) >= b[..., 1].max(-1)) | (b[..., 1].min(-1) >= a[..., 1].max(-1))
    # Ending on a division keeps XLA from copying the whole sum into each of its uses, which takes seconds to compile.
    return total / jnp.where(apart, jnp.inf, -2)


@_signed_intersection.defjvp
def _signed_intersection_jvp(
    primals: tuple[jax.Array, jax.Array], tangents: tuple[jax.Array, jax.Array]
) -> tuple[jax.Array, jax.Array]:
    # A vertical edge spans no x, so differentiating the sum would miss the area that it sweeps.
    (a, b), (a_dot, b_dot) = primals, tangents
    change = _corner_gradients(a, b) * a_dot + _corner_gradients(b, a) * b_dot
    return _signed_intersection(a, b), change.sum((-2, -1))


def _corner_gradients(a: jax.Array, b: jax.Array) -> jax.Array:
    """[..., 4, 2]: the signed intersection's gradient in `a`, the area swept by the parts of its edges inside `b`."""
    edges = jnp.roll(a, -1, -2) - a
    # Axes: edge of a, corner of b. Along an edge, 0 is its start and 1 its end.
    edge, offset = edges[..., :, None, :], b[..., None, :, :] - a[..., :, None, :]
    side = cross(edge, offset)
    along = ratio((edge * offset).sum(-1), (edge * edge).sum(-1))
    next_side, next_along = jnp.roll(side, -1, -1), jnp.roll(along, -1, -1)
    # 1 where the edge's line enters b and −1 where it leaves; an edge on b's outline counts as half inside.
    enters = (jnp.sign(side) - jnp.sign(next_side)) / 2
    crossing = jnp.clip(along + (next_along - along) * ratio(side, side - next_side), 0, 1)
    # The point at t moves by 1 − t of the start's motion and t of the end's: integrate both over the parts inside.
    start_share = (enters * (1 - crossing) ** 2).sum(-1, keepdims=True) / 2
    end_share = -(enters * crossing**2).sum(-1, keepdims=True) / 2
    normals = jnp.stack([edges[..., 1], -edges[..., 0]], -1)
    return start_share * normals + jnp.roll(end_share * normals, 1, -2)
