"""What a detector does to pixels before its network sees them."""

import chex
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

_LEAST_CONTRAST = 4.0  # grey levels; keeps a blank frame's noise from being amplified without limit
_SAMPLED_ROWS = 8


def standardise(images: Array, dtype: DTypeLike = jnp.float32) -> Array:
    """Give each of [B, H, W, 3] a mean of 0 and a spread of 1, so that exposure and sensor gain do not matter."""
    chex.assert_shape(images, (None, None, None, 3))
    sample = images[:, _SAMPLED_ROWS // 2 :: _SAMPLED_ROWS].astype(jnp.float32)
    mean = sample.mean((1, 2, 3), keepdims=True)
    gain = 1 / jnp.sqrt(sample.var((1, 2, 3), keepdims=True) + _LEAST_CONTRAST**2)
    return ((images.astype(jnp.float32) - mean) * gain).astype(dtype)
