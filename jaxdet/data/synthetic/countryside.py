"""The unlabelled scenery around an airfield: fields, roads, trees and buildings."""

import numpy as np

from jaxdet.data.synthetic.airfield import Airfield, Layer, Materials
from jaxdet.data.synthetic.camera import Camera
from jaxdet.data.synthetic.drawing import rectangles

NEAREST_M, FARTHEST_M = -9000, 16000
FIELD_ROWS, FIELD_COLUMNS = 56, 22
FIELD_WIDTH_M = (60, 290)
FIELD_CONTRAST = 0.1  # the least between the grounds and a field that touches them
ROAD_PIECE_M = 400  # short enough that a piece which is partly behind the camera is out of view
COPSES, TREES_PER_COPSE = 70, 16
VILLAGES, HOUSES_PER_VILLAGE = 14, 9
CLEARWAY_M = 800
ROOF_OUTLINE = np.array([(-0.55, 0.62), (0.55, 0.62), (0.4, 1.05), (-0.4, 1.05)])
CROWN_ANGLES_RAD = np.linspace(-2.3, 2.3, 10)
CROWN_OUTLINE = np.stack([0.5 * np.sin(CROWN_ANGLES_RAD), 0.42 + 0.58 * np.cos(CROWN_ANGLES_RAD)], -1)


def fields(airfield: Airfield, materials: Materials, rng: np.random.Generator) -> Layer:
    """Rows of slanted plots, laid like bricks."""
    y = np.linspace(NEAREST_M, FARTHEST_M, FIELD_ROWS + 1)[:, None] + rng.uniform(-130, 130, (FIELD_ROWS + 1, 1))
    x = rng.uniform(*FIELD_WIDTH_M, (FIELD_ROWS, FIELD_COLUMNS + 1)).cumsum(1)
    x -= x.mean(1, keepdims=True)
    quads = rectangles(x[:, :-1], y[:-1], x[:, 1:], y[1:])
    quads[:, 2:, 0] += rng.normal(rng.uniform(-90, 90), 50, FIELD_ROWS).repeat(FIELD_COLUMNS)[:, None]
    quads[..., 1] += rng.uniform(-0.6, 0.6) * quads[..., 0]
    tones = rng.normal(materials.grass + rng.uniform(-0.05, 0.05), rng.uniform(0.05, 0.1), len(quads))
    grounds = airfield.outlines[0]
    touching = ((quads.max(1) > grounds.min(0)) & (quads.min(1) < grounds.max(0))).all(1)
    # All on one side of the grass's tone: opposite ones would blur into it where they meet.
    distinct = materials.grass + rng.choice([-1, 1]) * (FIELD_CONTRAST + 0.6 * abs(tones - materials.grass))
    return quads, np.where(touching, distinct, tones).clip(0.08, 0.92)


def roads(airfield: Airfield, materials: Materials, rng: np.random.Generator) -> Layer:
    """Straight roads, paved like the runway. The first three run roughly along it, and keep off its grounds."""
    along = np.stack([rng.choice([-1, 1], 3) * rng.uniform(240, 520, 3), np.full(3, airfield.length_m / 2)], -1)
    centres = np.concatenate([along, rng.uniform((-400, -5000), (400, 7000), (5, 2))])
    bearings = np.concatenate([rng.uniform(-0.07, 0.07, 3), rng.uniform(0.25, np.pi - 0.25, 5)])
    steps = ROAD_PIECE_M * np.arange(NEAREST_M // ROAD_PIECE_M, FARTHEST_M // ROAD_PIECE_M)
    quads = []
    for centre, sin, cos in zip(centres, np.sin(bearings), np.cos(bearings), strict=True):
        half_width = rng.uniform(2.5, 9)
        quads.append(centre + rectangles(-half_width, steps[:-1], half_width, steps[1:]) @ [[cos, -sin], [sin, cos]])
    tones = materials.runway + rng.normal(0, 0.04, len(centres))
    return np.concatenate(quads), tones.repeat(len(steps) - 1)


def trees(airfield: Airfield, tone: float, camera: Camera, rng: np.random.Generator) -> Layer:
    """Trees in copses, in pixels."""
    sites = _clusters(airfield, COPSES, TREES_PER_COPSE, (18, 25), rng)
    sizes = rng.uniform((5, 3.5), (11, 8), (len(sites), 1, 2))
    return camera.project_upright(sites[:, None], sizes * CROWN_OUTLINE), rng.normal(tone, 0.025, len(sites))


def village_sites(airfield: Airfield, rng: np.random.Generator) -> np.ndarray:
    """Points [N, 2] for houses."""
    return _clusters(airfield, VILLAGES, HOUSES_PER_VILLAGE, (45, 130), rng)


def buildings(sites: np.ndarray, camera: Camera, rng: np.random.Generator) -> Layer:
    """Each building's wall and then its roof, in pixels, farthest first."""
    sites = sites[np.argsort(-sites[:, 1])]
    sizes = rng.uniform((8, 3.5), (17, 6), (len(sites), 1, 1, 2))
    outlines = sizes * np.stack([rectangles(-0.5, 0, 0.5, 0.65)[0], ROOF_OUTLINE])
    tones = rng.uniform((0.45, 0.15), (0.85, 0.6), (len(sites), 2))
    return camera.project_upright(sites[:, None, None], outlines).reshape(-1, 4, 2), tones.ravel()


def _clusters(
    airfield: Airfield, count: int, members: int, spread_m: tuple[float, float], rng: np.random.Generator
) -> np.ndarray:
    """Grouped points, farthest first, and none where a tall thing would stand before the grounds."""
    centres = rng.normal((0, 800), (480, 3600), (count, 1, 2))
    sites = (centres + rng.normal(0, spread_m, (count, members, 2))).reshape(-1, 2)
    grounds = airfield.outlines[0]
    clear = ((sites < grounds.min(0) - (35, CLEARWAY_M)) | (sites > grounds.max(0) + 35)).any(1)
    return sites[clear][np.argsort(-sites[clear, 1])]
