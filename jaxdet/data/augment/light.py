"""Changes of light and camera, which leave the labels as they are. Images have 8 bits."""

import functools

import cv2
import numpy as np
from numpy.random import Generator

from jaxdet.data.augment.config import AugmentConfig

_LUMA = np.array([[0.299, 0.587, 0.114]]).repeat(3, 0)
_LEVELS = np.linspace(0, 1, 256)


def expose(image: np.ndarray, config: AugmentConfig, rng: Generator) -> np.ndarray:
    """An RGB image or a pair under other conditions. A pair's two cameras change independently."""
    if image.shape[2] == 3:
        return degrade(relight(image, config, rng), config, rng)
    pair = cv2.cvtColor(expose(cv2.cvtColor(image, cv2.COLOR_RGBA2RGB), config, rng), cv2.COLOR_RGB2RGBA)
    return cv2.insertChannel(degrade(_retone(cv2.extractChannel(image, 3), config, rng), config, rng), pair, 3)


def relight(image: np.ndarray, config: AugmentConfig, rng: Generator) -> np.ndarray:
    """Another time of day, exposure and spectrum."""
    if rng.random() < config.grey:
        image = cv2.transform(image, _LUMA)
    elif config.colour:
        saturation, mixing = 1 + config.colour * rng.uniform(-2, 1), rng.normal(0, config.colour, (3, 3))
        matrix = _LUMA + saturation * (np.eye(3) - _LUMA) + mixing - mixing.mean(1, keepdims=True)
        image = cv2.transform(image, matrix * 2 ** (-2 * config.colour * rng.random((3, 1))))
    return _retone(image, config, rng)


def _retone(image: np.ndarray, config: AugmentConfig, rng: Generator) -> np.ndarray:
    gamma, contrast, brightness = rng.uniform(-1, 1, 3) * (config.gamma, config.contrast, config.brightness)
    levels = _LEVELS ** (2**gamma)
    # The image's own range is never pushed past black or white, which would erase objects but not their labels.
    darkest, brightest = (levels[int(level)] for level in cv2.minMaxLoc(image.reshape(len(image), -1))[:2])
    half = max(brightest - darkest, 1e-3) / 2
    gain = min(2**contrast, 0.5 / half)
    middle = min(max(darkest + half + brightness, half * gain), 1 - half * gain)
    levels = (levels - darkest - half) * gain + middle
    if rng.random() < config.invert:
        levels = 1 - levels
    return cv2.LUT(image, np.rint(255 * levels.clip(0, 1)).astype(np.uint8))


def degrade(image: np.ndarray, config: AugmentConfig, rng: Generator) -> np.ndarray:
    """Worse weather, a worse lens and a worse sensor, in proportion to the RGB or grey image's own contrast."""
    height, width, depth = np.atleast_3d(image).shape
    if rng.random() < config.shade:
        coarse = rng.integers(0, 256, (rng.integers(2, 9), rng.integers(2, 9), 1), np.uint8).repeat(depth, 2)
        share = rng.uniform(0, 0.3)
        image = cv2.addWeighted(image, 1 - share, cv2.resize(coarse, (width, height)), share, 0)
    if rng.random() < config.blur:
        gaussian = rng.random() < 0.7
        image = cv2.GaussianBlur(image, (5, 5), rng.uniform(0.4, 1.3)) if gaussian else cv2.blur(image, (3, 3))
    if rng.random() < config.noise:
        field = _noise(1 << max(height, width).bit_length(), 1 if rng.random() < 0.5 else depth, depth)
        top, left = rng.integers(len(field) - height + 1), rng.integers(len(field) - width + 1)
        # Differences between near pixels, since a bright sky says nothing of how faint the ground is.
        detail = cv2.mean(cv2.absdiff(image[::4, 4::4], image[::4, :-4:4]))[depth // 2]
        gain = 2 * detail * rng.random() / 32
        image = cv2.addWeighted(image, 1, field[top : top + height, left : left + width], gain, -128 * gain)
    if rng.random() < config.salt_and_pepper:
        count = rng.integers(height * width // 50 + 1)
        levels = 255 * rng.integers(2, size=(count, 1))
        np.atleast_3d(image)[rng.integers(height, size=count), rng.integers(width, size=count)] = levels
    return image


@functools.cache
def _noise(side: int, channels: int, depth: int) -> np.ndarray:
    """Gaussian noise of 128 ± 32 to cut from, which is far quicker than drawing it anew."""
    field = np.random.default_rng(0).normal(128.5, 32, (side, side, channels))
    return field.clip(0, 255).astype(np.uint8).repeat(depth // channels, 2)
