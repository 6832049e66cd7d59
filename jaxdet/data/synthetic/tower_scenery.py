"""The unlabelled airport that a tower sees: sky, skyline, taxiways, signs, vehicles and lamps."""

import cv2
import numpy as np

from jaxdet.data.synthetic.drawing import blank, blobs, fill, rectangles, stroke
from jaxdet.data.synthetic.textures import mottling, weather

DAY_SKIES = np.array([[(110, 155, 215), (205, 220, 235)], [(165, 172, 184), (215, 217, 220)]])  # top, horizon
DUSK_SKIES = np.array([[(44, 52, 100), (226, 136, 78)], [(30, 40, 76), (128, 104, 130)]])
GRASSES = np.array([(96, 122, 68), (128, 130, 80), (150, 138, 100)])
ROADS = np.array([(0.2, 0.28), (0.96, 1.04)])  # shares of the ground's depth, behind and before every aircraft
LAMPS = np.array([(255, 225, 150), (90, 130, 255), (110, 255, 160), (255, 245, 225)])


def render_scenery(
    size: tuple[int, int], horizon_px: float, light: np.ndarray, dusk: bool, rng: np.random.Generator
) -> np.ndarray:
    """A uint8 RGB view, with its surfaces under an RGB light."""
    height, width = size
    image = blank(size, light * GRASSES[rng.integers(len(GRASSES))] * rng.uniform(0.85, 1.1))
    _taxiways(image, horizon_px, light, rng)
    top, haze = (DUSK_SKIES if dusk else DAY_SKIES)[rng.integers(2)] + rng.uniform(-14, 14, (2, 3))
    rows = round(horizon_px)
    image[:rows] = cv2.resize(np.linspace(top, haze, rows).astype(np.uint8)[:, None], (width, rows))
    _skyline(image, horizon_px, light, haze, rng)
    _clutter(image, horizon_px, light, rng)
    image = weather(image, rng.uniform(0.02, 0.04) * mottling(size, (4, 0.8), rng), 0.01, rng)
    if dusk:
        sites = rng.uniform((0, 0), (width, 1), (45, 2))
        radii = height * (0.001 + 0.003 * sites[:, 1] ** 3)
        sites[:, 1] = horizon_px + sites[:, 1] ** 3 * (height - horizon_px)
        fill(image, blobs(sites, radii, rng), LAMPS[rng.integers(len(LAMPS), size=len(sites))])
    return image


def masts(image: np.ndarray, light: np.ndarray, rng: np.random.Generator) -> None:
    """Up to two lamp masts, in front of everything."""
    height, width = image.shape[:2]
    x, y = (rng.uniform((0, 0.3), (1, 0.8), (max(int(rng.integers(-1, 3)), 0), 2)) * (width, height)).T
    unit = height / 360
    quads = [rectangles(x - unit / 2, y, x + unit / 2, height), rectangles(x - 7 * unit, y - 3 * unit, x + 7 * unit, y)]
    fill(image, np.concatenate(quads), light * rng.uniform(80, 170))


def _taxiways(image: np.ndarray, horizon_px: float, light: np.ndarray, rng: np.random.Generator) -> None:
    """Far strips, then the apron on which the aircraft are, with islands of grass and painted lines."""
    height, width = image.shape[:2]
    depth = height - horizon_px
    paving = light * rng.uniform(85, 165) * (1 + rng.uniform(-0.03, 0.05) * np.array([1, 0, -1]))
    grass = image[-1, 0].astype(float)
    far = horizon_px + depth * np.array([rng.uniform(0.03, 0.07), rng.uniform(0.1, 0.15), rng.uniform(0.2, 0.27)])
    strips = rectangles(0, far, width, far + depth * np.array([0.012, 0.03, 1]))
    fill(image, strips, paving * rng.uniform(0.9, 1.1, (3, 1)))
    x, y = rng.uniform(-0.3, 1, 7) * width, horizon_px + rng.uniform(0.3, 1, 7) * depth
    patches = rectangles(x, y, x + rng.uniform(0.15, 0.6, 7) * width, y + rng.uniform(0.03, 0.12, 7) * (y - horizon_px))
    patches[..., 0] = (
        width / 2 + (patches[..., 0] - width / 2) * (patches[..., 1] - horizon_px) / (y - horizon_px)[:, None]
    )
    fill(image, patches, np.concatenate([paving * rng.uniform(0.78, 1.15, (6, 1)), [grass]]))
    for paint in ((215, 180, 60), (225, 225, 220)):
        y = horizon_px + depth * (rng.uniform(0.33, 1, (3, 1)) + rng.normal(0, 0.025, (3, 2)))
        lines = np.stack([np.broadcast_to([0, width], y.shape), y], -1)
        stroke(image, lines, paving + rng.uniform(0.3, 0.8) * (light * paint - paving))


def _skyline(
    image: np.ndarray, horizon_px: float, light: np.ndarray, haze: np.ndarray, rng: np.random.Generator
) -> None:
    height, width = image.shape[:2]
    sites = np.stack([rng.uniform(0, width, 50), np.full(50, horizon_px - 0.005 * height)], -1)
    trees = (blobs(sites, height * rng.uniform(0.006, 0.02, 50), rng) - sites[:, None]) * (3, 1) + sites[:, None]
    fill(image, trees, 0.25 * haze + 0.75 * light * (52, 72, 50) * rng.uniform(0.85, 1.15, (50, 1)))
    count = rng.integers(3, 10)
    x, base = rng.uniform(-0.1, 1, count) * width, horizon_px + height * np.sort(rng.uniform(0.01, 0.06, count))
    across, up = height * rng.uniform(0.06, 0.45, count), height * rng.uniform(0.025, 0.09, count)
    walls = rectangles(x, base - up, x + across, base)
    roofs = rectangles(x, base - 1.1 * up, x + across, base - 0.9 * up)
    glass = rectangles(x + 0.06 * across, base - 0.6 * up, x + 0.94 * across, base - rng.uniform(0.1, 0.45, count) * up)
    paints = rng.uniform(130, 230, (count, 1, 1)) + rng.uniform(-10, 10, (count, 1, 3))
    colours = 0.2 * haze + 0.8 * light * paints * [[1], [0.7], [0.45]]
    fill(image, np.stack([walls, roofs, glass], 1).reshape(-1, 4, 2), colours.reshape(-1, 3))


def _clutter(image: np.ndarray, horizon_px: float, light: np.ndarray, rng: np.random.Generator) -> None:
    """Lorries in bright colours, with a panel on the side as a decoy for logos."""
    height, width = image.shape[:2]
    body = rectangles(
        [-1, -0.6, 0.5, -0.8, 0.55],
        [-1.1, -0.9, -0.75, -0.22, -0.22],
        [0.45, 0.05, 1, -0.5, 0.85],
        [-0.2, -0.45, -0.2, 0, 0],
    )
    for below in np.sort(rng.uniform(*ROADS[rng.integers(2, size=rng.integers(7))].T)) * (height - horizon_px):
        paints = np.concatenate([rng.uniform(50, 220, (2, 3)), [(220, 220, 220), (30, 30, 33), (30, 30, 33)]])
        scale = below * rng.uniform(0.06, 0.11) * np.array([rng.choice([-1, 1]), 1])
        fill(image, body * scale + (rng.uniform(0, width), horizon_px + below), light * paints)
