"""Noise textures: one shared tile, which each scene shifts and warps."""

import functools

import cv2
import numpy as np

from jaxdet.data.synthetic.sensor import white_noise

TILE_PX = 1024
LONGEST_WAVE_PX = 96
LEVELS_PER_DEVIATION = 32
DIRT_CELL_PX = 2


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


def mottling(size: tuple[int, int], texel_px: tuple[float, float], rng: np.random.Generator) -> np.ndarray:
    """A random stretch of the tile, at one value for every `DIRT_CELL_PX` pixels each way."""
    across, down = np.divide(texel_px, DIRT_CELL_PX)
    x, y = rng.uniform(0, TILE_PX, 2)
    texel_to_cell = np.array([[across, 0, x * across], [0, down, y * down], [0, 0, 1]])
    return warp_texture(texel_to_cell, (size[0] // DIRT_CELL_PX, size[1] // DIRT_CELL_PX))


def weather(image: np.ndarray, dirt: np.ndarray, grain: float, rng: np.random.Generator) -> np.ndarray:
    """A uint8 RGB surface, brightened by the shares in a coarse float32 map, and by a grain of that deviation."""
    size = image.shape[:2]
    gain = cv2.addWeighted(cv2.resize(dirt, size[::-1]), 128, white_noise(size, rng), 128 * grain, 128, dtype=cv2.CV_8U)
    return cv2.multiply(image, cv2.cvtColor(gain, cv2.COLOR_GRAY2RGB), scale=1 / 128)
