"""The runway paper's estimate of quad IoU by counting points. `quad_iou` is exact and far faster."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxdet.geometry.arrays import ArrayLike, as_quads, cross, ratio
from jaxdet.geometry.boxes import box_area, quad_to_box

_POINTS = 10_000
_QUADS_AT_ONCE = 32


def monte_carlo_iou(a: ArrayLike, b: ArrayLike) -> jax.Array:
    """[N, 4, 2], [M, 4, 2] -> [N, M], deterministic, with no useful gradient.

    10,000 points over a quad's bounding box give its area; those of `a` that fall in both quads give the overlap.
    """
    a, b = as_quads(a, listed=True), as_quads(b, listed=True)
    if not len(a) or not len(b):
        return jnp.zeros((len(a), len(b)), a.dtype)
    return _iou(a, b)


@jax.jit
def _iou(a: jax.Array, b: jax.Array) -> jax.Array:
    area_a = jax.lax.map(lambda quad: _shared_area(quad, quad), a, batch_size=_QUADS_AT_ONCE)[:, None]
    area_b = jax.lax.map(lambda quad: _shared_area(quad, quad), b, batch_size=_QUADS_AT_ONCE)[None]
    shared = jax.lax.map(
        lambda quad: jax.lax.map(lambda other: _shared_area(quad, other), b, batch_size=_QUADS_AT_ONCE), a
    )
    shared = jnp.minimum(shared, area_b)
    return ratio(shared, area_a + area_b - shared)


def _shared_area(quad: jax.Array, other: jax.Array) -> jax.Array:
    box = quad_to_box(quad)
    origin = box[None, :2]
    points = _unit_points() * (box[None, 2:] - origin)
    return box_area(box) * jnp.mean(_contains(quad - origin, points) & _contains(other - origin, points))


def _unit_points() -> np.ndarray:
    """[P, 2]: a golden-ratio lattice, which covers the unit square more evenly than random points do."""
    index = np.arange(_POINTS) + 0.5
    return np.stack([index / _POINTS, index * (5**0.5 - 1) / 2 % 1], -1).astype(np.float32)


def _contains(quad: jax.Array, points: jax.Array) -> jax.Array:
    """[4, 2], [P, 2] -> [P]: whether a horizontal ray from the point crosses an odd number of edges."""
    inside = jnp.zeros(len(points), bool)
    for start, end in zip(quad, jnp.roll(quad, -1, 0), strict=True):
        spans = (start[1] > points[:, 1]) != (end[1] > points[:, 1])
        ahead = (cross(end - start, points - start[None]) > 0) == (end[1] > start[1])
        inside ^= spans & ahead
    return inside
