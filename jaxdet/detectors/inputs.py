"""What a detector does to pixels before its network sees them."""

import chex
import jax.numpy as jnp
from jax import Array, lax

_LEAST_CONTRAST = 4.0  # grey levels; keeps a blank frame's noise from being amplified without limit


def standardise(images: Array, row_step: int = 8) -> Array:
    """Give each of [B, H, W, C] a mean of 0 and a spread of 1, so that exposure and sensor gain do not matter.

    Both are measured on one row in `row_step`.
    """
    chex.assert_rank(images, 4)
    batch, height, width, channels = images.shape
    rows = images.reshape(batch, height, channels * width)
    sample = rows[:, row_step // 2 :: row_step].astype(jnp.float32)
    mean = sample.mean((1, 2), keepdims=True)
    gain = 1 / jnp.sqrt(sample.var((1, 2), keepdims=True) + _LEAST_CONTRAST**2)
    # The barrier keeps XLA working on whole rows: with three channels innermost, it does not vectorise.
    return lax.optimization_barrier((rows.astype(jnp.float32) - mean) * gain).reshape(images.shape)
