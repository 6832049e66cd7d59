"""Measures of a fused picture. Each takes grey images [..., H, W] from 0 to 255, and gives a number for each."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxdet.geometry.arrays import ratio

_LUMA = 0.299, 0.587, 0.114
_WINDOW, _SIGMA = 11, 1.5
_MEAN_FLOOR, _SPREAD_FLOOR = (0.01 * 255) ** 2, (0.03 * 255) ** 2


def luminance(images: ArrayLike) -> Array:
    """The grey of [..., H, W, 3 or more] whose first channels are red, green and blue."""
    red, green, blue = (jnp.asarray(images)[..., i].astype(jnp.float32) * share for i, share in enumerate(_LUMA))
    return red + green + blue


def entropy(grey: ArrayLike) -> Array:
    """Of the histogram of 256 levels, in bits."""
    levels = jnp.clip(jnp.round(jnp.asarray(grey, jnp.float32)), 0, 255).astype(jnp.int32)
    counts = jnp.vectorize(lambda image: jnp.bincount(image.ravel(), length=256), signature="(h,w)->(n)")(levels)
    shares = counts / counts.sum(-1, keepdims=True)
    return (shares * jnp.log2(1 / jnp.where(counts > 0, shares, 1))).sum(-1)


def correlation(a: ArrayLike, b: ArrayLike) -> Array:
    """Pearson's coefficient; 0 if either image is blank."""
    x, y = (x - x.mean((-2, -1), keepdims=True) for x in (jnp.asarray(a, jnp.float32), jnp.asarray(b, jnp.float32)))
    return ratio((x * y).mean((-2, -1)), x.std((-2, -1)) * y.std((-2, -1)))


def ssim(a: ArrayLike, b: ArrayLike) -> Array:
    """The structural similarity of Wang et al. (2004), averaged over the Gaussian windows that lie in the image."""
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
