"""Input conversion and safe division, shared by the geometry functions."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

ArrayLike = jax.Array | np.ndarray | Sequence[Any]

# The gradient of a quotient squares its denominator, which must not underflow in float32.
_SMALLEST_DENOMINATOR = 1e-18


def as_floats(values: ArrayLike) -> jax.Array:
    """An array of at least float32, since half precision cannot hold an area in pixels."""
    array = jnp.asarray(values)
    return array.astype(jnp.promote_types(array.dtype, jnp.float32))


def as_boxes(boxes: ArrayLike, *, listed: bool = False) -> jax.Array:
    """Floats of shape [..., 4], or exactly [N, 4] if `listed`."""
    return _as_shapes(boxes, (4,), listed)


def as_quads(quads: ArrayLike, *, listed: bool = False) -> jax.Array:
    """Floats of shape [..., 4, 2], or exactly [N, 4, 2] if `listed`."""
    return _as_shapes(quads, (4, 2), listed)


def ratio(numerator: jax.Array, denominator: jax.Array) -> jax.Array:
    """The quotient, or 0 with a zero gradient where the denominator vanishes."""
    vanishes = jnp.abs(denominator) < _SMALLEST_DENOMINATOR
    return jnp.where(vanishes, 0, numerator / jnp.where(vanishes, 1, denominator))


def cross(u: jax.Array, v: jax.Array) -> jax.Array:
    """[..., 2], [..., 2] -> [...]: positive where `v` points clockwise of `u` on screen."""
    return u[..., 0] * v[..., 1] - u[..., 1] * v[..., 0]


def _as_shapes(values: ArrayLike, shape: tuple[int, ...], listed: bool) -> jax.Array:
    array = as_floats(values)
    if array.shape == (0,):
        return array.reshape(0, *shape)
    if array.shape[1 if listed else -len(shape) :] != shape:
        expected = ", ".join(["N" if listed else "...", *map(str, shape)])
        raise ValueError(f"expected coordinates of shape [{expected}], got {list(array.shape)}")
    return array
