"""The activations that a node can name."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

_SATURATED = 20.0  # tanh(softplus(x)) is 1 from here on, and the fourth power of exp(x) still fits a float32


@jax.custom_jvp
def mish(x: Array) -> Array:
    """x · tanh(softplus(x)), with one exponential: for e = exp(x) and n = e(e + 2), the factor is n / (n + 2)."""
    return _mish_and_slope(x)[0]


def _mish_and_slope(x: Array) -> tuple[Array, Array]:
    e = jnp.exp(jnp.minimum(x, _SATURATED))
    n = e * (e + 2)
    factor = n / (n + 2)
    return x * factor, factor + x * (4 * e * (e + 1) / (n + 2) ** 2)


@mish.defjvp
def _mish_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    y, slope = _mish_and_slope(*primals)
    return y, slope * tangents[0]


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "linear": lambda x: x,
    "relu": jax.nn.relu,
    "leaky_relu": functools.partial(jax.nn.leaky_relu, negative_slope=0.1),
    "elu": jax.nn.elu,
    "hard_swish": jax.nn.hard_swish,
    "hard_sigmoid": jax.nn.hard_sigmoid,
    "mish": mish,
}
