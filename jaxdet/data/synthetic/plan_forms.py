"""Aircraft seen from above: one unit long, about the origin, with the nose towards +x."""

import numpy as np

from jaxdet.data.synthetic.figures import Figure, Part, assemble, bar


def _surface(ink: str, root_x: float, root_chord: float, span: float, sweep: float, tip_chord: float) -> list[Part]:
    """A left and a right wing, whose leading edges run back by `sweep` from root to tip."""
    right = np.array(
        [(root_x, 0), (root_x - sweep, span), (root_x - sweep - tip_chord, span), (root_x - root_chord, 0)]
    )
    return [(ink, right), (ink, right * (1, -1))]


def _engines(length: float, radius: float, *fronts: tuple[float, float]) -> list[Part]:
    return [("engine", bar(x - length, side * y - radius, x, side * y + radius)) for x, y in fronts for side in (1, -1)]


def _aircraft(radius: float, *parts: Part) -> Figure:
    half = np.array([(0.5, 0.2), (0.46, 0.7), (0.38, 1), (-0.24, 1), (-0.5, 0.3)]) * (1, radius)
    return assemble(
        [
            *parts,
            ("flank", np.concatenate([half, half * (1, -1)])),
            ("body", np.concatenate([half * (1, 0.8), half * (1, -0.35)])),
            ("glass", bar(0.41, -0.5 * radius, 0.43, 0.5 * radius)),
            ("fin", [(-0.28, 0), (-0.42, 0.016), (-0.5, 0), (-0.42, -0.016)]),
        ]
    )


_SWEPT_TAIL = _surface("wing", -0.34, 0.12, 0.18, 0.12, 0.04)
_STRAIGHT_TAIL = _surface("wing", -0.37, 0.12, 0.19, 0.03, 0.08)
PLAN_FORMS = {  # with the length of each, as a share of a stand's width
    "twin jet": (
        _aircraft(
            0.054, *_engines(0.13, 0.03, (0.16, 0.16)), *_surface("wing", 0.14, 0.23, 0.47, 0.25, 0.045), *_SWEPT_TAIL
        ),
        0.7,
    ),
    "four jets": (
        _aircraft(
            0.05,
            *_engines(0.11, 0.022, (0.15, 0.17), (0.04, 0.31)),
            *_surface("wing", 0.2, 0.26, 0.47, 0.37, 0.055),
            *_SWEPT_TAIL,
        ),
        0.84,
    ),
    "rear engines": (
        _aircraft(
            0.052, *_engines(0.15, 0.027, (-0.17, 0.085)), *_surface("wing", 0.1, 0.21, 0.43, 0.2, 0.055), *_SWEPT_TAIL
        ),
        0.56,
    ),
    "turboprop": (
        _aircraft(
            0.055,
            *_engines(0.2, 0.025, (0.24, 0.17)),
            *_surface("wing", 0.13, 0.14, 0.52, 0.025, 0.075),
            *_STRAIGHT_TAIL,
        ),
        0.56,
    ),
    "light": (_aircraft(0.07, *_surface("wing", 0.27, 0.2, 0.62, 0.02, 0.14), *_STRAIGHT_TAIL), 0.44),
    "delta": (
        _aircraft(0.06, *_surface("wing", 0.2, 0.6, 0.33, 0.52, 0.07), *_surface("wing", 0.32, 0.1, 0.15, 0.08, 0.03)),
        0.52,
    ),
}
