"""Pavement seen from close above, with all that may be mistaken for debris."""

import cv2
import numpy as np

from jaxdet.data.synthetic.drawing import blank, blobs, fill, rectangles, stroke
from jaxdet.data.synthetic.figures import turn
from jaxdet.data.synthetic.textures import DIRT_CELL_PX, mottling, weather

PAINTS = np.array([(225, 225, 218), (222, 184, 52)])
TAR = np.array([34, 33, 35])
USUAL_AREA_PX = 416 * 416


def render_pavement(size: tuple[int, int], concrete: bool, rng: np.random.Generator) -> np.ndarray:
    """Light slabs or dark asphalt, as uint8 RGB."""
    level = rng.uniform(140, 185) if concrete else rng.uniform(58, 105)
    colour = level * (1 + rng.uniform(-0.03, 0.06) * np.array([1, 0.2, -1]))
    image = blank(size, colour)
    axes, centre = turn(rng.uniform(0, np.pi)), rng.uniform(0.2, 0.8, 2) * size[::-1]
    reach, plenty = float(np.hypot(*size)), size[0] * size[1] / USUAL_AREA_PX
    if concrete:
        _slabs(image, colour, reach, axes, centre, rng)
    else:
        corners = rng.uniform(-0.5, 0.3, (2, rng.integers(3))) * reach
        repairs = rectangles(*corners, *(corners + rng.uniform(60, 260, corners.shape)))
        fill(image, repairs @ axes + centre, colour * rng.uniform(0.75, 1.2, (len(repairs), 1)))
    for _ in range(rng.integers(3)):
        paint = colour + rng.uniform(0.55, 1) * (PAINTS[rng.integers(len(PAINTS))] - colour)
        fill(image, _marking(reach, rng) @ axes + centre, paint)
    for _ in range(rng.poisson(2 * plenty)):
        sealed = rng.random() < 0.25
        stroke(image, _crack(size, rng), TAR if sealed else colour * rng.uniform(0.5, 0.75), 2 if sealed else 1)
    count = rng.poisson(7 * plenty)
    spots = blobs(rng.random((count, 2)) * size[::-1], rng.uniform(1.5, 8, count), rng)
    fill(image, spots, colour * rng.uniform(0.68, 1.2, (count, 1)))
    dirt = rng.uniform(0.025, 0.06) * mottling(size, (1.5, 1.5), rng)
    dirt -= _grime(dirt.shape, axes, plenty, rng) * (1 + 4 * dirt)
    return weather(image, dirt, rng.uniform(0.03, 0.06) if concrete else rng.uniform(0.1, 0.2), rng)


def _slabs(
    image: np.ndarray, colour: np.ndarray, reach: float, axes: np.ndarray, centre: np.ndarray, rng: np.random.Generator
) -> None:
    joints = np.arange(-reach, reach + 260, rng.uniform(130, 260))
    slabs = rectangles(joints[:-1], joints[:-1, None], joints[1:], joints[1:, None]) @ axes + centre
    fill(image, slabs, colour * rng.normal(1, 0.035, (len(slabs), 1)))
    lines = rectangles(joints, -reach, joints + rng.uniform(0.3, 2), reach)
    fill(image, np.concatenate([lines, lines[..., ::-1]]) @ axes + centre, colour * rng.uniform(0.35, 0.7))


def _marking(reach: float, rng: np.random.Generator) -> np.ndarray:
    """One to three lines side by side, solid or dashed."""
    width, dash = rng.uniform(5, 30), rng.uniform(35, 130)
    x = rng.uniform(-0.25, 0.25) * reach + 2 * width * np.arange(rng.integers(1, 4))[:, None]
    starts = np.arange(-reach, reach, 1.7 * dash)
    quads = (
        rectangles(x, starts, x + width, starts + dash)
        if rng.random() < 0.5
        else rectangles(x, -reach, x + width, reach)
    )
    return quads[..., ::-1] if rng.random() < 0.3 else quads


def _crack(size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """A wandering path and a branch from its middle."""
    steps = rng.integers(6, 40)
    headings = (
        rng.uniform(0, 2 * np.pi, (2, 1)) + rng.normal(0, 0.2, (2, steps)).cumsum(1) + rng.normal(0, 0.5, (2, steps))
    )
    paths = (np.stack([np.cos(headings), np.sin(headings)], -1) * [[[7]], [[3]]]).cumsum(1)
    paths[1] += paths[0, steps // 2] - paths[1, 0]
    return paths + rng.random(2) * size[::-1]


def _grime(cells: tuple[int, ...], axes: np.ndarray, plenty: float, rng: np.random.Generator) -> np.ndarray:
    """The share of the light that oil stains and the ribs of tyre marks take from each cell."""
    grime = np.zeros(cells, np.uint8)
    for _ in range(rng.poisson(1.5 * plenty)):
        x, length = rng.uniform(4, 7) * np.arange(rng.integers(2, 6)), rng.uniform(60, 220, 2)
        ribs = np.stack(
            [
                np.stack([x + dx, np.full_like(x, y)], -1)
                for dx, y in ((0, -length[0]), (-1.5, 0), (0, length[1]), (1.5, 0))
            ],
            1,
        )
        fill(
            grime,
            ribs @ turn(rng.normal(0, 0.12)) @ axes + rng.random(2) * cells[::-1],
            rng.uniform(30, 110, (len(x), 1)),
        )
    count = rng.poisson(5 * plenty)
    radii = (4 + rng.exponential(10, count)) / DIRT_CELL_PX
    fill(grime, blobs(rng.random((count, 2)) * cells[::-1], radii, rng), rng.uniform(30, 120, (count, 1)))
    return cv2.GaussianBlur(grime, (7, 7), rng.uniform(0.7, 1.6)) * np.float32(1 / 255)
