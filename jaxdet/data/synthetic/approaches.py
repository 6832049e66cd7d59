"""Simulated landing approaches, as a dataset of airports and runways."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from jaxdet.data.records import Dataset, Record
from jaxdet.data.synthetic.airfield import Airfield, random_airfield
from jaxdet.data.synthetic.airfield_view import render_airfield
from jaxdet.data.synthetic.camera import HEIGHT_PX, SIZE_PX, WIDTH_PX, Camera, aim_camera
from jaxdet.data.synthetic.drawing import rectangles
from jaxdet.data.synthetic.scenes import SPLIT_SEEDS, draw_seed
from jaxdet.data.synthetic.sensor import Look
from jaxdet.errors import JaxdetError
from jaxdet.geometry import Objects

CLASS_NAMES = ("airport", "runway")
START_M, END_M = 12_000, 2_000  # from the threshold
START_HEIGHT_M, END_HEIGHT_M = (400, 700), (45, 62)
MAX_BEARING_DEG = 5.0  # off the centreline at the start; the aircraft lines up as it descends
ROLL_DEG = 2.5  # standard deviation
AIM_WANDER = 0.27  # standard deviation of the runway's place, as a share of the frame
MIN_VISIBLE = (0.52, 0.62)  # of the airport's area and the runway's
FRAME = rectangles(0, 0, WIDTH_PX, HEIGHT_PX)[0].astype(np.float32)


@dataclass(frozen=True)
class ApproachConfig:
    """The simulated approaches, each to an airfield of its own."""

    train_look: Literal["visible", "infrared", "mixed"] = "mixed"
    """The camera of the training approaches; "mixed" alternates between the two."""
    val_look: Literal["visible", "infrared", "mixed"] = "mixed"
    """The camera of the validation approaches."""
    train_approaches: int = 200
    """How many approaches to train on."""
    val_approaches: int = 30
    """How many approaches to validate on, all to airfields that training never sees."""
    frames: int = 8
    """Frames per approach, between 12 km and 2 km from the runway."""

    def __post_init__(self) -> None:
        for name in ("train_approaches", "val_approaches", "frames"):
            if getattr(self, name) < 1:
                raise JaxdetError(f"{name} must be at least 1, not {getattr(self, name)}")


def simulate_approaches(config: ApproachConfig = ApproachConfig()) -> Dataset:
    """Labelled 640×512 frames. The labels follow from geometry; a frame is rendered only when it is read."""
    plans = {"train": (config.train_approaches, config.train_look), "val": (config.val_approaches, config.val_look)}
    splits: dict[str, list[Record]] = {split: [] for split in plans}
    for split, (count, look) in plans.items():
        for index in range(count):
            alternate: Look = "infrared" if index % 2 else "visible"
            splits[split] += _approach(split, index, alternate if look == "mixed" else look, config.frames)
    return Dataset("simulated", CLASS_NAMES, "quad", splits)


def _approach(split: str, index: int, look: Look, frames: int) -> Iterator[Record]:
    rng = np.random.default_rng([SPLIT_SEEDS[split], index])
    airfield = random_airfield(rng)
    scenery_seed = draw_seed(rng)
    for frame, position in enumerate(_descent(frames, rng)):
        camera, quads = _wandering_aim(airfield, position, rng)
        read = functools.partial(render_airfield, airfield, camera, look, scenery_seed, frame)
        yield Record(f"{split}-{index:04}-{frame:02}-{look}.png", SIZE_PX, Objects.from_quads(quads, [0, 1]), read)


def _descent(frames: int, rng: np.random.Generator) -> Iterator[tuple[float, float, float]]:
    """Positions (x, y, height), spaced by ratio so that every apparent size is as common."""
    start_height, end_height = rng.uniform(*START_HEIGHT_M), rng.uniform(*END_HEIGHT_M)
    start_bearing = math.radians(rng.uniform(-MAX_BEARING_DEG, MAX_BEARING_DEG))
    for frame in range(frames):
        distance = START_M * (END_M / START_M) ** ((frame + rng.random()) / frames)
        remaining = (distance - END_M) / (START_M - END_M)
        bearing = start_bearing * (0.35 + 0.65 * remaining)
        yield distance * math.sin(bearing), -distance, end_height + remaining * (start_height - end_height)


def _wandering_aim(
    airfield: Airfield, position: tuple[float, float, float], rng: np.random.Generator
) -> tuple[Camera, np.ndarray]:
    """A camera aimed roughly at the runway, with enough of it in view, and the outlines that it sees."""
    while True:
        pixel = rng.normal(0.5, AIM_WANDER, 2) * (WIDTH_PX, HEIGHT_PX)
        camera = aim_camera(position, 0.4 * airfield.length_m, pixel, math.radians(rng.normal(0, ROLL_DEG)))
        quads = camera.project(airfield.outlines).astype(np.float32)
        if all(_visible_share(quad) >= least for quad, least in zip(quads, MIN_VISIBLE, strict=True)):
            return camera, quads


def _visible_share(quad: np.ndarray) -> float:
    return cv2.intersectConvexConvex(quad, FRAME)[0] / cv2.contourArea(quad)
