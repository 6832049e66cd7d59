"""An airfield's plan on the ground, and the tones of its materials."""

from typing import NamedTuple

import numpy as np

from jaxdet.data.synthetic.drawing import rectangles
from jaxdet.data.synthetic.sensor import Look

RUNWAY_WIDTH_M = (42, 60)
RUNWAY_LENGTH_M = (950, 1400)
GROUNDS_WIDTHS = (2.7, 3.8)  # in runway widths
NARROW_SIDE_WIDTHS = (0.45, 0.7)
OVERRUN_M = (130, 260)
DASH_PITCH_M = 75

Layer = tuple[np.ndarray, np.ndarray]  # shapes [N, points, 2] and their tones [N]


class Airfield(NamedTuple):
    """A runway, and grounds that are wider on the side of its taxiway and apron."""

    width_m: float
    length_m: float
    side: int  # the sign of x on the wide side
    wide_edge_m: float  # from the centreline
    outlines: np.ndarray  # [2, 4, 2]: the grounds, then the runway


class Materials(NamedTuple):
    """Tones, from 0 to 1."""

    grass: float
    runway: float
    paint: float
    rubber: float


def random_airfield(rng: np.random.Generator) -> Airfield:
    """Only what the labels need: the details are drawn with each frame."""
    width, length = rng.uniform(*RUNWAY_WIDTH_M), rng.uniform(*RUNWAY_LENGTH_M)
    side = 1 if rng.random() < 0.5 else -1
    narrow = width * (0.5 + rng.uniform(*NARROW_SIDE_WIDTHS))
    wide = width * rng.uniform(*GROUNDS_WIDTHS) - narrow
    left, right = sorted([-side * narrow, side * wide])
    near, far = -rng.uniform(*OVERRUN_M), length + 1.5 * rng.uniform(*OVERRUN_M)
    outlines = rectangles([left, -width / 2], [far, length], [right, width / 2], [near, 0])
    return Airfield(width, length, side, wide, outlines)


def random_materials(look: Look, rng: np.random.Generator) -> Materials:
    """Concrete is lighter than grass and asphalt darker; in infrared, pavement is hot or cold."""
    lighter = rng.random() < 0.6
    grass = rng.uniform(0.3, 0.48) if lighter else rng.uniform(0.42, 0.6)
    runway = grass + (rng.uniform(0.16, 0.34) if lighter else -rng.uniform(0.16, 0.28))
    if look == "infrared":
        return Materials(grass, runway, runway - rng.uniform(0, 0.07), runway + rng.uniform(0, 0.06))
    return Materials(grass, runway, runway + rng.uniform(0.4, 0.9) * (1 - runway), runway * rng.uniform(0.6, 0.85))


def pavement(airfield: Airfield, materials: Materials, rng: np.random.Generator) -> Layer:
    """Taxiways, the apron, the runway and what is on it, in drawing order."""
    taxiway_tone = materials.grass + (materials.runway - materials.grass) * rng.uniform(0.45, 0.85)
    parts = [
        (_taxiways(airfield, rng), taxiway_tone),
        (airfield.outlines[1:], materials.runway),
        *_tyre_marks(airfield, materials, rng),
        (_markings(airfield, rng), materials.paint),
    ]
    tones = [np.full(len(quads), tone) for quads, tone in parts]
    return np.concatenate([quads for quads, _ in parts]), np.concatenate(tones)


def hangar_sites(airfield: Airfield, rng: np.random.Generator) -> np.ndarray:
    """Points [N, 2] along the edge of the wide side, where buildings cannot hide the runway."""
    y = airfield.length_m * rng.uniform(0.2, 0.95, rng.integers(2, 6))
    return np.stack([np.full_like(y, airfield.side * (airfield.wide_edge_m - 10)), y], -1)


def _taxiways(airfield: Airfield, rng: np.random.Generator) -> np.ndarray:
    width, length = airfield.width_m, airfield.length_m
    inner = width / 2 + (airfield.wide_edge_m - width / 2) * rng.uniform(0.33, 0.45)
    outer = inner + width * rng.uniform(0.2, 0.3)
    exits = length * np.linspace(rng.uniform(0.03, 0.25), rng.uniform(0.7, 0.93), rng.integers(2, 5))
    apron = length * rng.uniform(0.25, 0.55)
    parts = [
        rectangles(0, exits, outer, exits + 30),
        rectangles(inner, exits[0], outer, exits[-1] + 30),
        rectangles(inner, apron, airfield.wide_edge_m - 5, apron + rng.uniform(150, 350)),
    ]
    return np.concatenate(parts) * (airfield.side, 1)


def _tyre_marks(airfield: Airfield, materials: Materials, rng: np.random.Generator) -> list[tuple[np.ndarray, float]]:
    """Streaks that grow narrower and denser towards the main wheels' tracks."""
    marks = []
    for density in (0.3, 0.6, 1.0):
        x = airfield.width_m * rng.normal([-0.08, 0.08], 0.012)
        half_width = airfield.width_m * (0.11 - 0.085 * density)
        start, stop = rng.uniform(40, 90, 2) + 90 * density, rng.uniform(550, 750, 2) - 220 * density
        tone = materials.runway + density * (materials.rubber - materials.runway)
        marks.append((rectangles(x - half_width, start, x + half_width, stop), tone))
    return marks


def _markings(airfield: Airfield, rng: np.random.Generator) -> np.ndarray:
    half, length = airfield.width_m / 2, airfield.length_m
    keys = np.linspace(0.14 * half, 0.8 * half, rng.integers(4, 7))
    touchdown = np.array([150, 400, 520])[: rng.integers(4)]
    right_half = [
        rectangles(keys, 12, keys + 0.07 * half, 50),
        rectangles(0.35 * half, 250, 0.62 * half, 310),
        rectangles(0.38 * half, touchdown, 0.55 * half, touchdown + 25),
        rectangles(0.14 * half, length - 50, 0.85 * half, length - 25),
    ]
    if rng.random() < 0.6:
        right_half.append(rectangles(0.91 * half, 12, 0.94 * half, length - 12))
    dashes = np.arange(90, length - 120, DASH_PITCH_M)
    mirrored = [quads * (-1, 1) for quads in right_half]
    return np.concatenate([*right_half, *mirrored, rectangles(-0.5, dashes, 0.5, dashes + 40)])
