import cv2
import jax
import numpy as np
import pytest

from jaxdet.nets.ssim import luminance, ssim

RNG = np.random.default_rng(0)
A = RNG.uniform(0, 255, (20, 26))
B = 0.6 * A + RNG.uniform(0, 100, A.shape)


def test_ssim_agrees_with_its_definition():
    def mean(x):
        return cv2.GaussianBlur(x, (11, 11), 1.5)[5:-5, 5:-5]

    a, b = mean(A), mean(B)
    brightness = (2 * a * b + 2.55**2) / (a**2 + b**2 + 2.55**2)
    structure = (2 * (mean(A * B) - a * b) + 7.65**2) / (mean(A * A) - a**2 + mean(B * B) - b**2 + 7.65**2)
    found = jax.jit(ssim)(np.stack([A, A]), np.stack([B, A]))
    np.testing.assert_allclose(found, [(brightness * structure).mean(), 1], atol=1e-4)


def test_luminance_is_opencvs():
    image = np.float32(RNG.uniform(0, 255, (4, 5, 3)))
    assert jax.jit(luminance)(image) == pytest.approx(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), abs=1e-3)
