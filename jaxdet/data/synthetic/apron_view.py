"""Render an apron from above. Its plan is in stands' widths, with the terminal along the x axis."""

from typing import NamedTuple

import numpy as np

from jaxdet.data.synthetic.drawing import blank, blobs, fill, rectangles, stroke
from jaxdet.data.synthetic.figures import Figure, Palette, paint_figure, paint_shadow
from jaxdet.data.synthetic.sensor import photograph
from jaxdet.data.synthetic.textures import mottling, weather

TERMINAL_HALF_WIDTH = 0.3
ROW_PITCH = 1.55  # a stand and a taxi lane
LANDS = np.array([(88, 108, 66), (112, 118, 78), (150, 134, 100), (70, 92, 62)])
LIVERIES = np.array([(190, 45, 45), (35, 70, 150), (30, 120, 90), (230, 170, 40), (235, 235, 235), (60, 62, 70)])
LINE = np.array([215, 180, 60])


class Apron(NamedTuple):
    """Rows of stands on both sides of a terminal, and the aircraft on them."""

    size: tuple[int, int]
    axes: np.ndarray  # plan @ axes + origin is in pixels
    origin: np.ndarray
    stands: np.ndarray  # [N, 2], in the plan
    gates: np.ndarray  # [N], whether a stand is at the terminal
    aircraft: tuple[Figure, ...]  # in pixels
    sun: np.ndarray  # where a fuselage's shadow falls, in the plan
    seed: int

    def pixels(self, plan: np.ndarray) -> np.ndarray:
        """Where points of the plan are in the image."""
        return plan @ self.axes + self.origin


def render_apron(apron: Apron) -> np.ndarray:
    """An RGB image."""
    rng, liveries = (np.random.default_rng([apron.seed, stream]) for stream in (0, 1))
    paving = rng.uniform(75, 170) * (1 + rng.uniform(-0.03, 0.07) * np.array([1, 0.2, -1]))
    darkness = rng.uniform(0.3, 0.6)
    image = _ground(apron, paving, rng)
    _taxi_lines(image, apron, paving + rng.uniform(0.4, 0.9) * (LINE - paving))
    for quads, colours, height in _structures(apron, rng):
        fill(image, apron.pixels(quads + height * apron.sun), (1 - darkness) * paving)
        fill(image, apron.pixels(quads), colours)
    image = weather(image, rng.uniform(0.025, 0.06) * mottling(apron.size, (1, 1), rng), 0.025, rng)
    for figure in apron.aircraft:
        paint_shadow(image, figure.moved(np.eye(2), apron.sun @ apron.axes), darkness)
    for figure in apron.aircraft:
        paint_figure(image, figure, _livery(paving, liveries))
    return photograph(image, rng.uniform(0.45, 0.9), rng.uniform(1.5, 4), rng)


def _ground(apron: Apron, paving: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    land = LANDS[rng.integers(len(LANDS))] * rng.uniform(0.85, 1.15)
    image = blank(apron.size, land)
    extent = apron.size[::-1]
    trees = rng.random((8, 1, 2)) * extent + rng.normal(0, 14, (8, 7, 2))
    fill(image, blobs(trees.reshape(-1, 2), rng.uniform(2, 7, 56), rng), land * rng.uniform(0.45, 0.7, (56, 1)))
    (x0, y0), (x1, y1) = apron.stands.min(0) - 1.1, apron.stands.max(0) + 1.1
    exits, sides = rng.uniform(x0, x1, 4), np.array([y0 - 1.5, y1 + 1])
    taxiways = np.concatenate(
        [rectangles(exits, y0 - 9, exits + 0.45, y1 + 9), rectangles(x0 - 9, sides, x1 + 9, sides + 0.5)]
    )
    fill(image, apron.pixels(taxiways), paving * rng.uniform(0.7, 1))
    fill(image, apron.pixels(rectangles(x0, y0, x1, y1)), paving)
    corners = rng.uniform((x0, y0), (x1 - 2, y1 - 1), (10, 2))
    repairs = rectangles(*corners.T, *(corners + rng.uniform(0.2, 1, (10, 2)) * (2, 1)).T)
    fill(image, apron.pixels(repairs), paving * rng.uniform(0.86, 1.1, (10, 1)))
    stained = apron.stands[rng.random(len(apron.stands)) < 0.4]
    stains = blobs(stained + rng.normal(0, 0.1, stained.shape), rng.uniform(0.03, 0.13, len(stained)), rng)
    fill(image, apron.pixels(stains), paving * rng.uniform(0.72, 0.92, (len(stained), 1)))
    return image


def _taxi_lines(image: np.ndarray, apron: Apron, colour: np.ndarray) -> None:
    """A lane behind each row, and a curve from it to each stand's stop bar."""
    outward = np.stack([np.ones(len(apron.stands)), np.sign(apron.stands[:, 1])], -1)[:, None]
    lane = ROW_PITCH / 2
    lead_in = np.array([(0, -0.35), (0, lane - 0.3), (0.04, lane - 0.15), (0.15, lane - 0.04), (0.3, lane)])
    for path in (lead_in, np.array([(-0.1, -0.28), (0.1, -0.28)]), np.array([(-0.5, lane), (0.5, lane)])):
        stroke(image, apron.pixels(apron.stands[:, None] + outward * path), colour)


def _structures(apron: Apron, rng: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray, float]]:
    """Quads, their colours and their height in fuselages' heights, lowest first."""
    gates, edge = apron.stands[apron.gates], TERMINAL_HALF_WIDTH
    sites = apron.stands[rng.integers(len(apron.stands), size=len(apron.stands))]
    sites = sites + rng.choice([-0.46, 0.46], sites.shape) + rng.normal(0, 0.03, sites.shape)
    halves = rng.permuted(rng.uniform((0.03, 0.012), (0.09, 0.022), sites.shape), axis=1)
    paints = np.where(rng.random((len(sites), 1)) < 0.5, 225, LIVERIES[rng.integers(len(LIVERIES), size=len(sites))])
    vehicles = (rectangles(*(sites - halves).T, *(sites + halves).T), paints, 0.4)
    if not len(gates):
        return [vehicles]
    roof = rng.uniform(150, 230) + rng.uniform(-12, 12) * np.array([1, 0, -1])
    arm = np.array([(0.36, -0.52), (0.43, -0.5), (0.17, -0.27), (0.12, -0.32)])
    bridges = gates[:, None] + arm * np.stack([np.ones(len(gates)), np.sign(gates[:, 1])], -1)[:, None]
    x0, x1 = gates[:, 0].min() - 0.5, gates[:, 0].max() + 0.5
    x, y = rng.uniform(x0, x1 - 0.4, 14), rng.uniform(-0.8 * edge, 0.3 * edge, 14)
    plant = rectangles(x, y, x + rng.uniform(0.05, 0.4, 14), y + rng.uniform(0.04, 0.14, 14))
    roofs = np.concatenate([rectangles(x0, 0, x1, edge), plant])
    return [
        vehicles,
        (bridges, np.full(3, rng.uniform(190, 235)), 0.8),
        (rectangles(x0, -edge, x1, edge), roof, 1.8),
        (roofs, roof * rng.uniform(0.7, 1.1, (len(roofs), 1)), 0),
    ]


def _livery(paving: np.ndarray, rng: np.random.Generator) -> Palette:
    """Mostly white; some are coloured, or a grey that differs from the paving."""
    accent, kind = LIVERIES[rng.integers(len(LIVERIES))], rng.random()
    body, wing = np.full(3, rng.uniform(225, 252)), rng.uniform(195, 235) * np.array([0.98, 1, 1.02])
    if kind < 0.12:
        body = accent
    elif kind < 0.24:
        body = wing = (paving.mean() + (-60 if paving.mean() > 120 else 65)) * np.array([0.95, 1, 1.05])
    engine = accent if rng.random() < 0.4 else 0.9 * body
    return {"body": body, "flank": 0.82 * body, "wing": wing, "engine": engine, "fin": accent, "glass": (50, 58, 70)}
