"""What a camera does to a scene: blur, exposure and noise."""

import functools
import math
from typing import Literal, NamedTuple

import cv2
import numpy as np

Look = Literal["visible", "infrared"]

NOISE_SAMPLES = 1 << 20


class Sensor(NamedTuple):
    """A camera's flaws and exposure, in pixels and in grey levels of 255."""

    blur_px: float
    noise_levels: float
    column_noise_levels: float
    mean_level: float
    gain_levels: float  # per unit of scene brightness


def random_sensor(look: Look, rng: np.random.Generator) -> Sensor:
    """An infrared camera is softer and noisier than a visible one, and its columns differ in offset."""
    exposure = rng.uniform(105, 135), rng.uniform(250, 340)
    if look == "infrared":
        return Sensor(rng.uniform(0.8, 1.3), rng.uniform(2.5, 5.5), rng.uniform(0.8, 2.5), *exposure)
    return Sensor(rng.uniform(0.5, 0.85), rng.uniform(1.5, 4), 0, *exposure)


def capture(scene: np.ndarray, sensor: Sensor, rng: np.random.Generator) -> np.ndarray:
    """A float32 [height, width] scene, of brightness about 0 to 1, as a grey uint8 RGB image."""
    image = cv2.GaussianBlur(scene, (7, 7), sensor.blur_px)
    metered = image[len(image) // 2 :: 8, ::8]  # the lower half, or a bright sky would black out the ground
    offset = sensor.mean_level - sensor.gain_levels * float(metered.mean())
    image = cv2.addWeighted(image, sensor.gain_levels, white_noise(image.shape, rng), sensor.noise_levels, offset)
    image += sensor.column_noise_levels * rng.standard_normal(image.shape[1], np.float32)
    return cv2.cvtColor(cv2.convertScaleAbs(np.maximum(image, 0, out=image)), cv2.COLOR_GRAY2RGB)


def photograph(scene: np.ndarray, blur_px: float, noise_levels: float, rng: np.random.Generator) -> np.ndarray:
    """A uint8 RGB scene through a colour camera."""
    image = cv2.GaussianBlur(scene, (5, 5), blur_px)
    return cv2.addWeighted(image, 1, white_noise(image.shape, rng), noise_levels, 0, dtype=cv2.CV_8U)


def white_noise(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Standard normal float32 samples, not to be written to."""
    # A window on shared samples, since fresh ones would add half to the cost of a frame.
    count = math.prod(shape)
    start = rng.integers(NOISE_SAMPLES)
    return _normal_samples(NOISE_SAMPLES + count)[start : start + count].reshape(shape)


@functools.lru_cache(maxsize=4)
def _normal_samples(count: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(count, np.float32)
