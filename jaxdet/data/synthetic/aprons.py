"""Simulated aircraft on aprons, seen from above."""

import math
from dataclasses import dataclass

import numpy as np

from jaxdet.data.records import Dataset
from jaxdet.data.synthetic.apron_view import ROW_PITCH, TERMINAL_HALF_WIDTH, Apron, render_apron
from jaxdet.data.synthetic.figures import Figure, turn
from jaxdet.data.synthetic.plan_forms import PLAN_FORMS
from jaxdet.data.synthetic.scenes import SceneConfig, box_labels, draw_seed, log_uniform, simulate_scenes
from jaxdet.geometry import Objects

CLASS_NAMES = ("aircraft",)
STAND_PX = (35, 108)
MEAN_AIRCRAFT = 7  # in an image of the default size
USUAL_SIDE_PX = 512
EDGE_MARGIN = 0.15  # of a stand's width, so that the edge cuts less than half of an aircraft off
FORMS = list(PLAN_FORMS.values())
AIRLINER_FORMS = 3  # the first ones, which alone park at gates


@dataclass(frozen=True)
class ApronConfig(SceneConfig):
    """Simulated aprons, each image of an airport of its own."""

    size: tuple[int, int] = (512, 512)
    """Height and width, in pixels. A larger image holds more aircraft of the same size."""


def simulate_aprons(config: ApronConfig = ApronConfig()) -> Dataset:
    """Aircraft of six plan forms and of about 16 to 90 px, parked at any heading."""
    return simulate_scenes(config, CLASS_NAMES, _lay_out, render_apron)


def _lay_out(size: tuple[int, int], rng: np.random.Generator) -> tuple[Apron, Objects]:
    extent, stand_px, bearing = np.array(size[::-1]), log_uniform(*STAND_PX, rng), rng.uniform(0, 2 * math.pi)
    axes, origin = turn(bearing, stand_px), rng.uniform(0.25, 0.75, 2) * extent
    stands, gates = _stands(max(size) / stand_px, rng)
    centres = stands @ axes + origin
    in_view = np.flatnonzero((abs(centres - extent / 2) < extent / 2 - EDGE_MARGIN * stand_px).all(1))
    taken = rng.permutation(in_view)[: rng.poisson(MEAN_AIRCRAFT * size[0] * size[1] / USUAL_SIDE_PX**2)]
    aircraft = []
    for i in taken.tolist():
        nose_in = bearing - math.copysign(math.pi / 2, stands[i, 1])
        aircraft.append(_parked(centres[i], stand_px, nose_in if gates[i] else None, rng))
    sun = turn(rng.uniform(0, 2 * math.pi), rng.uniform(0.02, 0.075))[0]
    labels = box_labels([figure.box(size) for figure in aircraft], [0] * len(aircraft))
    return Apron(size, axes, origin, stands, gates, tuple(aircraft), sun, draw_seed(rng)), labels


def _stands(reach: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Stands [N, 2] of an apron for an image `reach` stands across, and which are gates. Some have no terminal."""
    columns = math.ceil(reach * rng.uniform(0.3, 0.6))
    above, below = np.ceil(reach * rng.uniform(0.1, 0.5, 2) / ROW_PITCH)
    x, row = np.meshgrid(np.arange(-columns, columns + 1), np.arange(-above, below) + 0.5)
    y = np.sign(row) * (TERMINAL_HALF_WIDTH + 0.5 + ROW_PITCH * (abs(row) - 0.5))
    gates = (abs(row) < 1) & (abs(x) < columns * rng.uniform(-0.2, 1))
    return np.stack([x, y], -1).reshape(-1, 2), gates.ravel()


def _parked(centre: np.ndarray, stand_px: float, gate_heading: float | None, rng: np.random.Generator) -> Figure:
    figure, length = FORMS[rng.integers(len(FORMS) if gate_heading is None else AIRLINER_FORMS)]
    heading = rng.uniform(0, 2 * math.pi) if gate_heading is None else gate_heading + rng.normal(0, 0.04)
    return figure.moved(turn(heading, stand_px * length * rng.uniform(0.9, 1.05)), centre)
