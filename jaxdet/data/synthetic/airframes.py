"""Airliners as solids one unit long: x towards the nose, y towards the camera, and z up from the ground."""

import functools
from typing import NamedTuple

import numpy as np

from jaxdet.data.synthetic.airlines import AIRLINES
from jaxdet.data.synthetic.figures import Figure, Part, assemble, bar, disc

AXIS_Z = 0.1
# Along the fuselage: x, then the section's rise and radius as shares of the greatest radius.
SECTIONS = (
    (0.5, -0.3, 0.1),
    (0.485, -0.25, 0.42),
    (0.45, -0.1, 0.78),
    (0.39, 0, 1),
    (-0.2, 0, 1),
    (-0.34, 0.22, 0.76),
    (-0.5, 0.6, 0.2),
)
FIN = ((-0.255, 0), (-0.395, 0.19), (-0.505, 0.19), (-0.475, 0))  # x, and height above the fuselage
LOGO_CENTRE, LOGO_RADIUS = (-0.412, 0.078), 0.057
SILHOUETTE_INKS = ("belly", "wing", "engine", "tyre", "fin")


class Airframe(NamedTuple):
    """What differs between types of airliner."""

    radius: float
    span: float  # of one wing
    winglet: float
    engines_y: tuple[float, ...]


AIRFRAMES = (
    Airframe(0.052, 0.45, 0.04, (0.16,)),
    Airframe(0.045, 0.42, 0.025, (0.15,)),
    Airframe(0.058, 0.48, 0.005, (0.17,)),
    Airframe(0.055, 0.47, 0.015, (0.16, 0.29)),
)


@functools.cache
def airliner(airframe: Airframe, airline: int, inks: tuple[str, ...] = ()) -> Figure:
    """The parts from far to near, or only those in some inks. Only the logo depends on the airline."""
    return airliner(airframe, airline).only(*inks) if inks else _build(airframe, airline)


def _build(airframe: Airframe, airline: int) -> Figure:
    radius = airframe.radius
    root_z = AXIS_Z + 0.75 * radius
    fin = _upright(np.add(FIN, (0, root_z)), 0)
    logo_origin = np.add(LOGO_CENTRE, (0, root_z))
    logo = [_upright(LOGO_RADIUS * np.asarray(part) + logo_origin, 0) for part in AIRLINES[airline].logo]
    windows = [bar(x, 0.1 * radius, x + 0.008, 0.32 * radius) for x in np.arange(-0.24, 0.35, 0.021)]
    cockpit = [
        (0.468, 0.3 * radius, 0.25 * radius),
        (0.448, 0.3 * radius, 0.6 * radius),
        (0.425, 0.75 * radius, 0.55 * radius),
        (0.425, 0.85 * radius, 0.25 * radius),
    ]
    return assemble(
        [
            *_gear(0.37, 0),
            *(part for y in (-0.07, 0.07) for part in _gear(-0.04, y)),
            *_side(airframe, -1),
            *(
                (ink, _fuselage(radius, lowest))
                for ink, lowest in (("belly", -90), ("flank", -22), ("body", 8), ("crown", 45))
            ),
            *(("window", _upright(np.add(window, (0, AXIS_Z)), radius)) for window in windows),
            ("glass", np.add(cockpit, (0, 0, AXIS_Z))),
            *_side(airframe, 1),
            ("fin", fin),
            *(("logo", part) for part in logo),
        ]
    )


def _upright(outline: np.ndarray, y: float) -> np.ndarray:
    return np.insert(outline, 1, y, axis=1)


def _ring(x: float, y: float, z: float, radius: float, lowest_deg: float = -90) -> np.ndarray:
    """A section across a tube, or the arc of it above an angle."""
    angles = np.radians(np.linspace(lowest_deg, 180 - lowest_deg, 13))
    return np.stack([np.full(13, x), y + radius * np.cos(angles), z + radius * np.sin(angles)], -1)


def _fuselage(radius: float, lowest_deg: float) -> np.ndarray:
    return np.concatenate(
        [_ring(x, 0, AXIS_Z + rise * radius, share * radius, lowest_deg) for x, rise, share in SECTIONS]
    )


def _gear(x: float, y: float) -> list[Part]:
    strut, wheel = bar(x - 0.004, 0.01, x + 0.004, AXIS_Z), disc(x, 0.014, 0.014, 8)
    return [("strut", _upright(strut, y)), ("tyre", _upright(wheel, y))]


def _side(airframe: Airframe, side: int) -> list[Part]:
    """The engines, wing and tailplane on the far (−1) or the near (1) side."""
    radius, span, winglet, engines_y = airframe
    root, tip = (0.12, 0.9 * radius, AXIS_Z - 0.45 * radius), (-0.13, span, AXIS_Z + 0.012)
    parts: list[Part] = []
    for y in engines_y:
        x, z = 0.23 - 0.55 * y, 0.04 + 0.06 * y
        parts.append(
            (
                "engine",
                np.concatenate([_ring(x - back, y, z, r) for back, r in ((0, 0.024), (0.04, 0.027), (0.11, 0.015))]),
            )
        )
        parts.append(("tyre", _ring(x, y, z, 0.018)))
    parts += [
        ("wing", _slab(root, 0.21, tip, 0.045)),
        ("wing", _slab(tip, 0.045, (tip[0] - 0.03, span + 0.01, tip[2] + winglet), 0.022)),
        ("wing", _slab((-0.37, 0.5 * radius, AXIS_Z + 0.3 * radius), 0.1, (-0.47, 0.17, AXIS_Z + 0.4 * radius), 0.04)),
    ]
    return [(ink, np.multiply(points, (1, side, 1))) for ink, points in parts]


def _slab(root: tuple[float, ...], root_chord: float, tip: tuple[float, ...], tip_chord: float) -> np.ndarray:
    """A wing behind two points of its leading edge, thick enough to show edge on."""
    section = np.array([(0, 0, 0), (-0.3, 0, 0.06), (-1, 0, 0), (-0.3, 0, -0.06)])
    return np.concatenate([root + root_chord * section, tip + tip_chord * section])
