"""Simulated vehicles in the country, seen from above by a visible and an infrared camera."""

import math
from dataclasses import dataclass

import numpy as np

from jaxdet.data.records import Dataset, Outline
from jaxdet.data.synthetic.farmland_view import PLOT_PX, Farmland, Thing, render_infrared, render_visible
from jaxdet.data.synthetic.figures import turn
from jaxdet.data.synthetic.scenes import SceneConfig, box_labels, draw_seed, log_uniform, simulate_scenes
from jaxdet.data.synthetic.vehicle_forms import DECOYS, OUTLINE_INKS, VEHICLES, Form
from jaxdet.geometry import Objects

USES = {"field": 0.5, "yard": 0.2, "net": 0.15, "barn": 0.15}  # of the plots off the roads
PLACES_PX = {"road": (-10, 10), "field": (0,), "yard": (-20, 0, 20), "net": (-10, 10), "barn": (-1, 19)}  # across one
COVERED = ("net", "barn")
VEHICLE_SHARE, DECOY_SHARE = 0.27, 0.16  # of the places, covered or not, so a cover tells nothing of what is under it
COLD_SHARE = 1 / 3  # of the things in the open
EDGE_MARGIN_PX = 6  # so that the edge cuts less than half of a vehicle off
FORMS = list(VEHICLES.values())


@dataclass(frozen=True)
class VehicleConfig(SceneConfig):
    """Simulated visible and infrared pairs, each of a piece of country of its own."""

    size: tuple[int, int] = (320, 320)
    """Height and width, in pixels. A larger image holds more vehicles of the same size."""


def simulate_vehicles(config: VehicleConfig = VehicleConfig()) -> Dataset:
    """Cars, trucks and tractors of 14 to 50 px, with outlines. Each camera misses about a quarter of them."""
    return simulate_scenes(config, tuple(VEHICLES), _lay_out, render_visible, render_infrared, _outlines)


def _lay_out(size: tuple[int, int], rng: np.random.Generator) -> tuple[Farmland, Objects]:
    extent, bearing = np.array(size[::-1]), rng.uniform(0, 2 * math.pi)
    axes, origin = turn(bearing), rng.uniform(0.2, 0.8, 2) * extent
    reach = math.ceil(math.hypot(*size) / PLOT_PX)
    plots = PLOT_PX * (np.indices((2 * reach + 1,) * 2).reshape(2, -1).T - reach)
    plots = plots[(abs(plots @ axes + origin - extent / 2) < extent / 2 + 0.7 * PLOT_PX).all(1)]
    uses = np.where(plots[:, 1] == 0, "road", rng.choice(list(USES), len(plots), p=list(USES.values())))

    places = [(x, y + across, use) for (x, y), use in zip(plots, uses, strict=True) for across in PLACES_PX[use]]
    vehicles, decoys, classes = [], [], []
    for (x, y, use), draw in zip(places, rng.random(len(places)), strict=True):
        if draw >= VEHICLE_SHARE + DECOY_SHARE * (use != "road"):
            continue
        centre = (x + rng.uniform(-4, 4), y + rng.uniform(-0.5, 0.5)) @ axes + origin
        if (abs(centre - extent / 2) > extent / 2 - EDGE_MARGIN_PX).any():
            continue
        if draw < VEHICLE_SHARE:
            classes.append(rng.integers(len(FORMS)))
            vehicles.append(_placed(FORMS[classes[-1]], centre, bearing, use, rng))
        else:
            decoys.append(_placed(DECOYS[rng.integers(len(DECOYS))], centre, bearing, use, rng))
    labels = box_labels([vehicle.figure.box(size) for vehicle in vehicles], classes)
    return Farmland(size, axes, origin, plots, uses, tuple(vehicles), tuple(decoys), draw_seed(rng)), labels


def _placed(form: Form, centre: np.ndarray, bearing: float, use: str, rng: np.random.Generator) -> Thing:
    turned = rng.uniform(0, 2 * math.pi) if use == "field" else math.pi * rng.integers(2) + rng.uniform(-0.05, 0.05)
    figure = form.figure.moved(turn(bearing + turned, log_uniform(*form.length_px, rng)), centre)
    return Thing(figure, use not in COVERED, use in COVERED or rng.random() >= COLD_SHARE, draw_seed(rng))


def _outlines(land: Farmland) -> list[Outline]:
    figures = [vehicle.figure for vehicle in land.vehicles]
    return [tuple(figure.points[span] for ink, span in figure.parts if ink in OUTLINE_INKS) for figure in figures]
