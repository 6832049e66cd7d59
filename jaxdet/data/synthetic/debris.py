"""Simulated debris on pavement."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxdet.data.records import Dataset
from jaxdet.data.synthetic.figures import Figure, Palette, Part, assemble, bar, disc, paint_figure, paint_shadow, turn
from jaxdet.data.synthetic.pavement import USUAL_AREA_PX, render_pavement
from jaxdet.data.synthetic.scenes import SceneConfig, box_labels, draw_seed, log_uniform, simulate_scenes
from jaxdet.data.synthetic.sensor import photograph
from jaxdet.geometry import Objects

CLASS_NAMES = ("debris",)
MEAN_PIECES = 3.5  # in an image of the default size
CELL_PX = 48  # each piece has a cell to itself, so none hides another
LIGHT = np.array([(200, 204, 210), (205, 180, 110), (190, 178, 160), (215, 155, 110)])  # steel, brass, stone, copper
DARK = np.array([(62, 64, 70), (115, 62, 38), (84, 76, 66), (58, 70, 92)])  # iron, rust, stone, blued steel

_NUT: list[Part] = [
    ("side", disc(0, 0, 1, 6)),
    ("face", disc(0, 0, 0.8)),
    ("glint", disc(-0.1, 0, 0.55)),
    ("hole", disc(0, 0, 0.42)),
]
_BOLT: list[Part] = [
    ("side", bar(-1, -0.22, 0.6, 0.22)),
    *(("face", bar(x, -0.22, x + 0.12, 0.22)) for x in np.arange(-1, 0.1, 0.24)),
    ("glint", bar(-0.9, -0.12, 0.6, -0.02)),
    ("side", bar(0.55, -0.46, 1, 0.46)),
    ("face", bar(0.55, -0.46, 1, 0.2)),
]
_WRENCH: list[Part] = [
    ("side", bar(-0.7, -0.13, 0.6, 0.13)),
    ("glint", bar(-0.6, -0.1, 0.5, 0.02)),
    ("face", disc(-0.76, 0, 0.25)),
    ("hole", disc(-0.76, 0, 0.12)),
    *(
        ("face", np.array([(0.42, 0), (0.48, 0.2), (0.72, 0.32), (1, 0.26), (1, 0.14), (0.66, 0)]) * (1, y))
        for y in (1, -1)
    ),
]
_STRIP: list[Part] = [
    ("face", [(-1, -0.1), (-0.9, 0.22), (0.2, 0.14), (0.15, -0.2)]),
    ("side", [(0.2, 0.14), (0.15, -0.2), (0.9, 0.02), (1, 0.38)]),
    ("glint", [(0.05, 0.15), (0, -0.19), (0.15, -0.2), (0.2, 0.14)]),
    *(("hole", disc(x, 0.02, 0.06)) for x in (-0.7, -0.3)),
]
_STONE: list[Part] = [
    ("side", [(-1, -0.1), (-0.6, -0.7), (0.3, -0.85), (0.95, -0.3), (0.85, 0.5), (0.1, 0.85), (-0.7, 0.6)]),
    ("face", [(-0.95, -0.1), (-0.6, -0.68), (0.3, -0.8), (0.6, -0.1), (0.1, 0.45), (-0.6, 0.35)]),
    ("glint", [(-0.55, -0.5), (0.15, -0.6), (-0.1, -0.05), (-0.6, 0)]),
]
KINDS = [  # with the range of the longer side of the box, in pixels
    (assemble(_NUT), (8, 16)),
    (assemble(_BOLT), (11, 26)),
    (assemble(_WRENCH), (20, 32)),
    (assemble(_STRIP), (15, 32)),
    (assemble(_STONE), (8, 22)),
]


@dataclass(frozen=True)
class DebrisConfig(SceneConfig):
    """Simulated debris, each image on a pavement of its own."""

    size: tuple[int, int] = (416, 416)
    """Height and width, in pixels. A larger image holds more debris of the same size."""


class Spill(NamedTuple):
    """Debris in pixels, and what it lies on."""

    size: tuple[int, int]
    pieces: tuple[Figure, ...]
    shadow_px: tuple[float, float]
    seed: int


def simulate_debris(config: DebrisConfig = DebrisConfig()) -> Dataset:
    """Nuts, bolts, wrenches, metal strips and stones of 8 to 32 px, on asphalt and concrete."""
    return simulate_scenes(config, CLASS_NAMES, _lay_out, _render)


def _lay_out(size: tuple[int, int], rng: np.random.Generator) -> tuple[Spill, Objects]:
    rows, columns = size[0] // CELL_PX, size[1] // CELL_PX
    cell = np.array([size[1] / columns, size[0] / rows])
    count = min(rng.poisson(MEAN_PIECES * size[0] * size[1] / USUAL_AREA_PX), rows * columns)
    places = rng.choice(rows * columns, count, replace=False).tolist()
    pieces = tuple(_piece(cell * (place % columns, place // columns), cell, rng) for place in places)
    shadow = turn(rng.uniform(0, 2 * math.pi), rng.uniform(0.8, 2.2))[0]
    labels = box_labels([piece.bounds() for piece in pieces], [0] * count)
    return Spill(size, pieces, (shadow[0], shadow[1]), draw_seed(rng)), labels


def _piece(corner: np.ndarray, cell: np.ndarray, rng: np.random.Generator) -> Figure:
    figure, sides_px = KINDS[rng.integers(len(KINDS))]
    figure = figure.moved(turn(rng.uniform(0, 2 * math.pi)) * [[1], [rng.uniform(0.85, 1.2)]])
    low, high = figure.bounds().reshape(2, 2)
    scale = log_uniform(*sides_px, rng) / max(high - low)
    return figure.moved(scale * np.eye(2), corner - scale * low + rng.random(2) * (cell - scale * (high - low)))


def _render(spill: Spill) -> np.ndarray:
    rng, finishes = (np.random.default_rng([spill.seed, stream]) for stream in (0, 1))
    concrete = rng.random() < 0.45
    image = render_pavement(spill.size, concrete, rng)
    darkness = rng.uniform(0.3, 0.6)
    for piece in spill.pieces:
        x0, y0, x1, y1 = piece.bounds().astype(int)
        palette = _palette(float(image[y0 : y1 + 1, x0 : x1 + 1].mean()), finishes)
        paint_shadow(image, piece.moved(np.eye(2), spill.shadow_px), darkness)
        paint_figure(image, piece, palette)
    return photograph(image, rng.uniform(0.45, 0.85), rng.uniform(1.5, 4), rng)


def _palette(ground_level: float, rng: np.random.Generator) -> Palette:
    """A finish that shows against the ground beneath it."""
    finishes = DARK if ground_level > 120 else LIGHT
    face = finishes[rng.integers(len(finishes))] * rng.uniform(0.85, 1.15)
    return {"face": face, "side": 0.75 * face, "glint": face + rng.uniform(25, 70), "hole": 0.25 * face}
