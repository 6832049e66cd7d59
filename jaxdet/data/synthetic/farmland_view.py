"""Render square plots of country from above. The plan is in pixels, with a road along x and shadows along y.

A material has four levels: red, green, blue and heat. Both cameras draw the same shapes from the same seed.
"""

from typing import NamedTuple

import numpy as np

from jaxdet.data.synthetic.drawing import blank, blobs, fill, rectangles, stroke
from jaxdet.data.synthetic.figures import Figure, paint_figure, paint_shadow
from jaxdet.data.synthetic.sensor import capture, photograph, random_sensor
from jaxdet.data.synthetic.textures import mottling, weather

PLOT_PX = 64
VISIBLE, INFRARED = [0, 1, 2], [3, 3, 3]  # a material's levels, by channel
CROPS = np.array([(88, 112, 66, 78), (116, 122, 78, 88), (150, 132, 98, 104), (74, 98, 62, 72), (128, 104, 80, 98)])
ROOFS = np.array([(160, 84, 66, 130), (176, 178, 182, 60), (104, 106, 112, 150)])
PAINTS = np.array([(238, 238, 235), (200, 45, 40), (40, 80, 185), (235, 190, 45), (195, 200, 208), (34, 36, 44)])
TREE, NET, DEEP_SHADOW = np.array([(44, 68, 42, 66), (84, 92, 58, 86), (14, 16, 22, 62)])


class Thing(NamedTuple):
    """A vehicle or a decoy. It leaves no trace in a camera that cannot see it."""

    figure: Figure  # in pixels
    in_light: bool  # and not under a net or in a barn's shadow
    warm: bool  # and not at the ground's temperature
    seed: int


class Farmland(NamedTuple):
    """Plots, and what stands on them."""

    size: tuple[int, int]
    axes: np.ndarray  # plan @ axes + origin is in pixels
    origin: np.ndarray
    plots: np.ndarray  # [N, 2], their centres in the plan
    uses: np.ndarray  # [N]: "road", "field", "yard", "net" or "barn"
    vehicles: tuple[Thing, ...]
    decoys: tuple[Thing, ...]
    seed: int

    def pixels(self, plan: np.ndarray) -> np.ndarray:
        """Where points of the plan are in the image."""
        return plan @ self.axes + self.origin

    def on_each(self, use: str, shapes: np.ndarray) -> np.ndarray:
        """Shapes [N, points, 2] about a plot's centre, in pixels on every plot of this use."""
        return self.pixels(self.plots[self.uses == use][:, None, None] + shapes).reshape(-1, *shapes.shape[1:])


def render_visible(land: Farmland) -> np.ndarray:
    """An RGB image."""
    image, rng = _scenery(land, VISIBLE), np.random.default_rng([land.seed, 1])
    image = weather(image, rng.uniform(0.03, 0.07) * mottling(land.size, (1, 1), rng), 0.03, rng)
    shown = [thing for thing in land.decoys + land.vehicles if thing.in_light]
    fall, darkness = rng.uniform(1, 2.5) * land.axes[1], rng.uniform(0.3, 0.55)
    for thing in shown:
        paint_shadow(image, thing.figure.moved(np.eye(2), fall), darkness)
    for thing in shown:
        paint_figure(image, thing.figure, _palette(thing, VISIBLE))
    return photograph(image, rng.uniform(0.45, 0.8), rng.uniform(1.5, 4), rng)


def render_infrared(land: Farmland) -> np.ndarray:
    """A grey RGB image, in which warm is bright."""
    image, rng = _scenery(land, INFRARED), np.random.default_rng([land.seed, 2])
    image = weather(image, rng.uniform(0.04, 0.08) * mottling(land.size, (1.5, 1.5), rng), 0.01, rng)
    for thing in land.decoys + land.vehicles:
        if thing.warm:
            paint_figure(image, thing.figure, _palette(thing, INFRARED))
    sensor = random_sensor("infrared", rng)._replace(blur_px=rng.uniform(0.6, 1), mean_level=rng.uniform(70, 100))
    return capture(image[..., 0] * np.float32(1 / 300), sensor, rng)


def _scenery(land: Farmland, channels: list[int]) -> np.ndarray:
    rng = np.random.default_rng([land.seed, 0])
    image = blank(land.size, CROPS[0, channels])
    for shapes, materials in _ground(land, rng) + _covers(land, rng):
        if shapes.shape[1] == 2:
            stroke(image, shapes, materials[channels])
        else:
            fill(image, shapes, materials[..., channels])
    return image


def _ground(land: Farmland, rng: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
    """Polygons or lines in pixels, and their materials, lowest first."""
    half, (low, high) = PLOT_PX / 2, (land.plots.min(0) - PLOT_PX, land.plots.max(0) + PLOT_PX)
    layers, x = [], low[0]
    while x < high[0]:
        width = rng.uniform(60, 190)
        for y in (low[1], high[1]):
            crop = CROPS[rng.integers(len(CROPS))] * rng.uniform(0.88, 1.12)
            rows = np.arange(x, x + width, rng.uniform(4, 9))
            layers.append((land.pixels(rectangles(x, 0, x + width, y)), crop))
            layers.append((land.pixels(rectangles(rows, 0, rows, y)[:, 1:3]), crop * rng.uniform(0.86, 1.05)))
        x += width
    asphalt, concrete = (rng.uniform(*tones) * np.array([1, 1, 1.02, 0]) for tones in ((80, 115), (120, 150)))
    asphalt[3], concrete[3] = rng.uniform(95, 120, 2)
    dashes = np.arange(low[0], high[0], 22)
    trees = land.plots[rng.integers(len(land.plots), size=len(land.plots))] + half
    return [
        *layers,
        (land.on_each("yard", rectangles(-half, -half, half, half)), concrete),
        (land.pixels(rectangles(low[0], -21, high[0], 21)), asphalt),
        (land.pixels(rectangles(dashes, 0, dashes + 10, 0)[:, :2]), asphalt * (1.8, 1.8, 1.8, 0.93)),
        (land.pixels(blobs(trees, rng.uniform(3, 7, len(trees)), rng)), TREE * rng.uniform(0.8, 1.2, (len(trees), 1))),
    ]


def _covers(land: Farmland, rng: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
    """Barns with their long shadows, and camouflage nets, through which heat shows."""
    roofs = land.on_each("barn", rectangles(-31, -32, 31, -12))
    tiles = ROOFS[rng.integers(len(ROOFS), size=len(roofs))] * rng.uniform(0.85, 1.15, (len(roofs), 1))
    net = np.array([[(-32, -20), (-12, -26), (30, -23), (32, 2), (31, 22), (8, 26), (-31, 22)]])
    leaves = land.on_each("net", blobs(rng.uniform((-27, -18), (27, 18), (24, 2)), rng.uniform(2, 5, 24), rng))
    return [
        (land.on_each("barn", rectangles(-31, -12, 31, 30)), DEEP_SHADOW),
        (roofs, tiles),
        (land.on_each("barn", rectangles(-31, -22, 31, -12)), 0.8 * tiles),
        (land.on_each("net", net), NET),
        (leaves, NET * (1 + rng.uniform(-1, 1, (len(leaves), 1)) * (0.5, 0.4, 0.4, 0.06))),
    ]


def _palette(thing: Thing, channels: list[int]) -> dict[str, np.ndarray]:
    """Paint and heat are drawn alike for every class and decoy, so that only shape tells them apart."""
    rng = np.random.default_rng(thing.seed)
    body, load = PAINTS[rng.integers(len(PAINTS), size=2)] * rng.uniform(0.88, 1, (2, 1))
    heat = rng.uniform(165, 210)
    materials = {
        "body": (*body, heat),
        "engine": (*body, heat + 40),
        "load": (*load, heat - 8),
        "tyre": (30, 30, 32, heat + 15),
        "glass": (58, 72, 88, heat - 60),
    }
    return {ink: np.array(material)[channels] for ink, material in materials.items()}
