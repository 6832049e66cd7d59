"""Noise textures: one shared tile, which each scene shifts and warps."""

import functools

import cv2
import numpy as np

TILE_PX = 1024
LONGEST_WAVE_PX = 96
LEVELS_PER_DEVIATION = 32


@functools.cache
def fractal_tile() -> np.ndarray:
    """Seamless noise with detail at every scale, as read-only uint8 levels around 128."""
    white = np.random.default_rng(0).standard_normal((TILE_PX, TILE_PX), np.float32)
    frequency = np.hypot(np.fft.fftfreq(TILE_PX)[:, None], np.fft.rfftfreq(TILE_PX))
    tile = np.fft.irfft2(np.fft.rfft2(white) / (frequency + 1 / LONGEST_WAVE_PX) ** 1.2)
    tile = np.rint(128 + LEVELS_PER_DEVIATION * (tile - tile.mean()) / tile.std()).clip(0, 255).astype(np.uint8)
    tile.flags.writeable = False
    return tile


def warp_texture(texel_to_pixel: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The endlessly repeated tile seen through a homography, as float32 of about zero mean and unit variance."""
    # Bytes, because OpenCV's interpolation of floats overflows on the horizon.
    levels = cv2.warpPerspective(fractal_tile(), texel_to_pixel, size[::-1], borderMode=cv2.BORDER_WRAP)
    return cv2.addWeighted(levels, 1 / LEVELS_PER_DEVIATION, levels, 0, -128 / LEVELS_PER_DEVIATION, dtype=cv2.CV_32F)
