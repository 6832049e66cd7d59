"""Vehicles, and things like them, from above. Each is 1 long, with its front to the right."""

from typing import NamedTuple

import numpy as np

from jaxdet.data.synthetic.figures import Figure, assemble, bar, disc

OUTLINE_INKS = ("body", "engine", "load", "tyre")  # the other inks lie within these


class Form(NamedTuple):
    """A shape, and the least and greatest length at which it is drawn."""

    figure: Figure
    length_px: tuple[float, float]


def _mirrored(*side: tuple[float, float]) -> np.ndarray:
    """A convex polygon from the corners of one side, back to front."""
    return np.concatenate([side, np.array(side[::-1]) * (1, -1)])


_CAR = [
    ("body", _mirrored((-0.5, 0.13), (-0.42, 0.22), (0.3, 0.22))),
    ("engine", _mirrored((0.2, 0.22), (0.38, 0.22), (0.5, 0.12))),
    ("glass", _mirrored((0.06, 0.15), (0.22, 0.19))),
    ("glass", _mirrored((-0.36, 0.18), (-0.25, 0.15))),
]
_TRUCK = [
    ("tyre", bar(0.15, -0.05, 0.32, 0.05)),
    ("load", bar(-0.5, -0.14, 0.2, 0.14)),
    ("engine", _mirrored((0.28, 0.115), (0.46, 0.115), (0.5, 0.08))),
    ("glass", bar(0.39, -0.095, 0.44, 0.095)),
]
_TRACTOR = [
    ("tyre", bar(-0.5, -0.32, -0.06, 0.32)),
    ("tyre", bar(0.22, -0.22, 0.42, 0.22)),
    ("engine", bar(-0.1, -0.12, 0.5, 0.12)),
    ("body", bar(-0.42, -0.19, 0, 0.19)),
    ("glass", bar(-0.08, -0.16, 0, 0.16)),
]
_CONTAINER = [("load", bar(-0.5, -0.2, 0.5, 0.2)), ("body", bar(-0.5, -0.04, 0.5, 0.04))]
_TANK = [("load", disc(0, 0, 0.5)), ("engine", disc(0, 0, 0.15))]
_BALES = [("body", disc(x, 0, 0.18)) for x in (-0.32, 0, 0.32)]

VEHICLES = {
    "car": Form(assemble(_CAR), (14, 26)),
    "truck": Form(assemble(_TRUCK), (32, 50)),
    "tractor": Form(assemble(_TRACTOR), (18, 27)),
}
DECOYS = (Form(assemble(_CONTAINER), (24, 42)), Form(assemble(_TANK), (9, 17)), Form(assemble(_BALES), (18, 32)))
