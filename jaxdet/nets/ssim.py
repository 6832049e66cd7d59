"""Brightness and its structural similarity, for images from 0 to 255."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

_LUMA = 0.299, 0.587, 0.114
_WINDOW, _SIGMA = 11, 1.5
_MEAN_FLOOR, _SPREAD_FLOOR = (0.01 * 255) ** 2, (0.03 * 255) ** 2


def luminance(images: ArrayLike) -> Array:
    """The grey of [..., H, W, 3 or more] whose first channels are red, green and blue."""
    red, green, blue = (jnp.asarray(images)[..., i].astype(jnp.float32) * share for i, share in enumerate(_LUMA))
    return red + green + blue


def ssim(a: ArrayLike, b: ArrayLike) -> Array:
    """That of Wang et al. (2004) for grey images [..., H, W], averaged over the Gaussian windows inside them."""
    x, y = jnp.asarray(a, jnp.float32), jnp.asarray(b, jnp.float32)
    mean_x, mean_y, squares, product = map(_blur, (x, y, x * x + y * y, x * y))
    both, each = mean_x * mean_y, mean_x**2 + mean_y**2
    brightness = (2 * both + _MEAN_FLOOR) / (each + _MEAN_FLOOR)
    structure = (2 * (product - both) + _SPREAD_FLOOR) / (squares - each + _SPREAD_FLOOR)
    return (brightness * structure).mean((-2, -1))


def _blur(x: Array) -> Array:
    for axis in x.ndim - 2, x.ndim - 1:
        size = min(_WINDOW, x.shape[axis])
        weights = np.exp(-((np.arange(size) - (size - 1) / 2) ** 2) / (2 * _SIGMA**2))
        starts = x.shape[axis] - size + 1
        taps = [lax.slice_in_dim(x, i, i + starts, 1, axis) * float(w) for i, w in enumerate(weights / weights.sum())]
        x = lax.optimization_barrier(sum(taps[1:], taps[0]))  # or XLA computes the first pass again for each tap
    return x
