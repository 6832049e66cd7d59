"""The order of a quad's corners. Clockwise is as seen on screen, where y points down."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxdet.geometry.arrays import ArrayLike, as_quads, cross
from jaxdet.geometry.quads import quad_area, signed_quad_area

_CYCLES = np.array([[0, 1, 2, 3], [0, 1, 3, 2], [0, 2, 1, 3]])  # every outline through four points
_SHIFTS = (np.arange(4)[:, None] + np.arange(4)) % 4


def clockwise(quads: ArrayLike) -> jax.Array:
    """[..., 4, 2] -> the same corners, clockwise from the same first one.

    A simple polygon keeps its outline, even if concave. A self-crossing one is untangled.
    """
    return _clockwise(as_quads(quads))


def paper_order(quads: ArrayLike) -> jax.Array:
    """[..., 4, 2] -> the same corners in the runway paper's order, which is one for all 24 orders of a convex quad.

    The paper's steps come to this: go clockwise from the left end of the diagonal with the larger slope. A vertical
    diagonal has the largest, and starts at its top. A concave quad keeps its outline.
    """
    return _paper_order(as_quads(quads))


def align_corners(quads: ArrayLike, reference: ArrayLike) -> jax.Array:
    """The cyclic shift of `quads` at the least squared distance from `reference`.

    Both are [..., 4, 2] and clockwise, and they broadcast.
    """
    return _align_corners(as_quads(quads), as_quads(reference))


@jax.jit
def _clockwise(quads: jax.Array) -> jax.Array:
    edges = jnp.roll(quads, -1, -2) - quads
    turns = cross(edges, jnp.roll(edges, -1, -2))
    # A simple quad turns the same way at three corners or more. Any other takes the largest outline, its hull.
    simple = jnp.maximum((turns > 0).sum(-1), (turns < 0).sum(-1)) >= 3
    outlines = quads[..., _CYCLES, :]
    quads = _choose(outlines, jnp.where(simple, 0, quad_area(outlines).argmax(-1)))
    return jnp.where(signed_quad_area(quads)[..., None, None] < 0, quads[..., [0, 3, 2, 1], :], quads)


@jax.jit
def _paper_order(quads: jax.Array) -> jax.Array:
    quads = _clockwise(quads)
    dx, dy = jnp.unstack(jnp.roll(quads, 2, -2) - quads, axis=-1)
    slope = jnp.where(dx == 0, jnp.inf, dy / dx)
    first = jnp.lexsort((quads[..., 1], quads[..., 0], -slope))[..., 0]
    return _choose(quads[..., _SHIFTS, :], first)


@jax.jit
def _align_corners(quads: jax.Array, reference: jax.Array) -> jax.Array:
    quads, reference = jnp.broadcast_arrays(quads, reference)
    shifts = quads[..., _SHIFTS, :]
    return _choose(shifts, ((shifts - reference[..., None, :, :]) ** 2).sum((-2, -1)).argmin(-1))


def _choose(options: jax.Array, index: jax.Array) -> jax.Array:
    """[..., K, 4, 2], [...] -> [..., 4, 2]."""
    return jnp.take_along_axis(options, index[..., None, None, None], -3)[..., 0, :, :]
