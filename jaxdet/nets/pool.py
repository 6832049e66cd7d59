"""Pooling over windows and over whole maps."""

import functools

import jax.numpy as jnp
from jax import Array, lax

from jaxdet.nets.conv import padding


def max_pool(x: Array, size: int, stride: int = 1) -> Array:
    """The largest value under each window of [B, H, W, C]. The windows are those of a convolution.

    Shifted slices along one side and then the other take 2 × size comparisons, and their gradient needs no scatter.
    """
    for axis, pad in zip((1, 2), padding(x.shape[1:3], size, stride), strict=True):
        x = lax.pad(x, jnp.array(-jnp.inf, x.dtype), [(*pad, 0) if i == axis else (0, 0, 0) for i in range(4)])
        starts = x.shape[axis] - size + 1
        x = functools.reduce(jnp.maximum, [lax.slice_in_dim(x, i, i + starts, stride, axis) for i in range(size)])
    return x


def mean_pool(x: Array) -> Array:
    """Each channel's mean over the map, as [B, 1, 1, C]."""
    return x.mean((1, 2), keepdims=True)
