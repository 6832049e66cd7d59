"""Batch normalisation over the whole batch, wherever its shards are."""

import jax
import jax.numpy as jnp
from jax import Array, lax

EPSILON = 1e-5


@jax.custom_vjp
def batch_norm(x: Array, scale: Array, bias: Array) -> tuple[Array, Array, Array]:
    """Normalise [B, H, W, C]. Also returns the mean and variance, which carry no gradient.

    The gradient is written out because it takes two passes over the activations, where differentiation makes more.
    """
    return _forward(x, scale, bias)[0]


def _mean(x: Array) -> Array:
    return x.reshape(-1, x.shape[-1]).mean(0)


def _per_channel(values: Array) -> Array:
    return values.reshape(1, 1, 1, -1)


def _forward(x: Array, scale: Array, bias: Array) -> tuple[tuple[Array, Array, Array], tuple[Array, ...]]:
    wide = x.astype(jnp.float32)
    mean = _mean(wide)
    variance = jnp.maximum(_mean(wide * wide) - mean * mean, 0)
    inverse = lax.rsqrt(variance + EPSILON)
    y = wide * _per_channel(scale * inverse) + _per_channel(bias - mean * scale * inverse)
    return (y.astype(x.dtype), mean, variance), (x, scale, mean, inverse)


def _backward(saved: tuple[Array, ...], cotangents: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
    x, scale, mean, inverse = saved
    wide, given = x.astype(jnp.float32), cotangents[0].astype(jnp.float32)
    along_bias = _mean(given)
    along_scale = (_mean(given * wide) - along_bias * mean) * inverse
    slope = along_scale * inverse
    dx = (given - wide * _per_channel(slope) - _per_channel(along_bias - mean * slope)) * _per_channel(scale * inverse)
    cells = x.size // x.shape[-1]
    return dx.astype(x.dtype), along_scale * cells, along_bias * cells


batch_norm.defvjp(_forward, _backward)
