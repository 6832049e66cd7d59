"""Render airliners from a control tower, through a lens so long that each is seen without perspective."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxdet.data.synthetic.airframes import AIRFRAMES, SILHOUETTE_INKS, airliner
from jaxdet.data.synthetic.airlines import AIRLINES
from jaxdet.data.synthetic.figures import Figure, Palette, paint_figure, paint_shadow, turn
from jaxdet.data.synthetic.sensor import photograph
from jaxdet.data.synthetic.tower_scenery import masts, render_scenery

TRIMS = np.array([(200, 204, 210), (170, 176, 186), (40, 60, 120), (150, 40, 44), (40, 104, 84), (215, 150, 60)])
CABIN_LIGHT = (235, 205, 130)


class Airliner(NamedTuple):
    """One aircraft, and how it is seen."""

    airline: int  # index into AIRLINES
    airframe: int
    livery_seed: int
    foot: tuple[float, float]  # the pixel of the ground beneath its middle
    length_px: float
    facing: int  # 1 to the right, −1 to the left
    yaw_rad: float  # of its nose towards the camera
    dip_rad: float  # of the line of sight

    def figure(self, inks: tuple[str, ...] = (), sun: ArrayLike | None = None) -> Figure:
        """The aircraft in pixels, or its shadow, which falls `sun` along the ground for each unit of height."""
        ground = turn(self.yaw_rad) * (self.facing, math.sin(self.dip_rad))
        up = (0, -math.cos(self.dip_rad)) if sun is None else np.multiply(sun, (1, math.sin(self.dip_rad)))
        solid = airliner(AIRFRAMES[self.airframe], self.airline, inks)
        return solid.moved(self.length_px * np.vstack([ground, up]), self.foot)


class TowerView(NamedTuple):
    """One frame."""

    size: tuple[int, int]
    horizon_px: float
    dusk: bool
    seed: int
    airliners: tuple[Airliner, ...] = ()  # from far to near
    frame: int = 0  # changes only the noise


def render_view(view: TowerView) -> np.ndarray:
    """An RGB frame."""
    rng, noise = (np.random.default_rng([view.seed, stream]) for stream in (0, 1 + view.frame))
    level = rng.uniform(0.36, 0.58) if view.dusk else rng.uniform(0.88, 1.03)
    light = level * (1 + rng.uniform(-1, 1) * (0.18 if view.dusk else 0.04) * np.array([1, -0.1, -1]))
    image = render_scenery(view.size, view.horizon_px, light, view.dusk, rng)
    sun = rng.uniform(-0.8, 0.8, 2)
    for aircraft in view.airliners:
        paint_shadow(image, aircraft.figure(SILHOUETTE_INKS, sun), 0.2 if view.dusk else 0.42)
    for aircraft in view.airliners:
        paint_figure(image, aircraft.figure(), _palette(aircraft, light, view.dusk))
    masts(image, light, rng)
    return photograph(image, rng.uniform(0.45, 0.8), rng.uniform(3, 6) if view.dusk else rng.uniform(1, 3), noise)


def _palette(aircraft: Airliner, light: np.ndarray, dusk: bool) -> Palette:
    """The fuselage's paint is drawn apart from the airline, so that only the tail tells it."""
    rng, airline = np.random.default_rng(aircraft.livery_seed), AIRLINES[aircraft.airline]
    white, trim = rng.uniform(215, 245) + rng.uniform(-5, 5, 3), TRIMS[rng.integers(len(TRIMS))]
    body = 0.4 * white + 0.6 * trim if rng.random() < 0.15 else white
    colours = {
        "crown": 1.04 * body,
        "body": 0.95 * body,
        "flank": 0.9 * trim if rng.random() < 0.3 else 0.84 * body,
        "belly": 0.68 * (trim if rng.random() < 0.5 else body),
        "engine": 0.9 * (trim if rng.random() < 0.5 else white),
        "wing": rng.uniform(160, 200) * np.array([0.97, 1, 1.04]),
        "strut": (130, 132, 136),
        "tyre": (30, 30, 33),
        "glass": (32, 40, 54),
        "window": (56, 64, 80),
    }
    lit: dict[str, ArrayLike] = {ink: light * colour for ink, colour in colours.items()}
    tail_light = light + (rng.uniform(0.05, 0.3) if dusk else 0)  # airliners floodlight their fins
    lit |= {"fin": tail_light * airline.fin, "logo": tail_light * airline.ink}
    return lit | {"window": CABIN_LIGHT} if dusk else lit
