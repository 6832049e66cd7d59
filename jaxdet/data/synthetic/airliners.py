"""Simulated airliners and their tail logos, seen from a tower."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from jaxdet.data.records import Dataset
from jaxdet.data.synthetic.airframes import AIRFRAMES, SILHOUETTE_INKS
from jaxdet.data.synthetic.airlines import AIRLINES
from jaxdet.data.synthetic.figures import fill_figure
from jaxdet.data.synthetic.scenes import SceneConfig, box_labels, draw_seed, log_uniform, simulate_scenes
from jaxdet.data.synthetic.tower_view import Airliner, TowerView, render_view
from jaxdet.errors import require
from jaxdet.geometry import Objects

CLASS_NAMES = ("aircraft", *(airline.name for airline in AIRLINES))
DUSK_SHARE = 0.35
HORIZON = (0.14, 0.27)  # in frame heights, as are the next two
BELOW_HORIZON = (0.25, 0.66)
LENGTH_PER_BELOW = (1.2, 1.3)
DIP_PER_BELOW_DEG = 15
MAX_YAW_DEG = 42
LABELLED_SHARE = (0.3, 0.5)  # of an aircraft and of its tail, the least in sight that is labelled
TRAINING_SHARE = 0.55  # of each aircraft of a still image is in sight
DOUBTFUL_TAIL_SHARE = (0.15, 0.8)  # no still image has a tail of which so much is in sight
PLACING_TRIES = 12
MASK_HEIGHT = 120  # enough for shares of area


@dataclass(frozen=True)
class AirlinerConfig(SceneConfig):
    """Simulated views from towers, each image of an airport of its own."""

    size: tuple[int, int] = (360, 640)
    """Height and width, in pixels. Aircraft grow with the height."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.size[0] <= self.size[1], f"size must be a height and a width no less than it, not {self.size}")


def simulate_airliners(config: AirlinerConfig = AirlinerConfig()) -> Dataset:
    """One to three airliners in a frame, by day and at dusk. A tail's label follows its aircraft's."""
    return simulate_scenes(config, CLASS_NAMES, _lay_out, render_view)


def empty_view(size: tuple[int, int], rng: np.random.Generator) -> TowerView:
    """An airport with no aircraft yet."""
    return TowerView(size, size[0] * rng.uniform(*HORIZON), rng.random() < DUSK_SHARE, draw_seed(rng))


def random_airliner(view: TowerView, airline: int, below: float, rng: np.random.Generator) -> Airliner:
    """An aircraft that stands `below` frame heights under the horizon, which sets its size."""
    height, width = view.size
    foot = (width * rng.uniform(0.04, 0.96), view.horizon_px + below * height)
    length = below * height * rng.uniform(*LENGTH_PER_BELOW)
    yaw, dip = math.radians(rng.triangular(-MAX_YAW_DEG, 0, MAX_YAW_DEG)), math.radians(DIP_PER_BELOW_DEG * below)
    airframe, facing = int(rng.integers(len(AIRFRAMES))), 1 if rng.random() < 0.5 else -1
    return Airliner(airline, airframe, draw_seed(rng), foot, length, facing, yaw, dip)


def shares_in_sight(view: TowerView) -> np.ndarray:
    """How much [N, 2] of each aircraft and of its tail is neither out of the frame nor behind a nearer aircraft."""
    scale = MASK_HEIGHT / view.size[0]
    # With margins as wide as any aircraft that reaches into the frame.
    free = np.zeros((MASK_HEIGHT, round(scale * view.size[1]) + 2 * MASK_HEIGHT), np.uint8)
    free[:, MASK_HEIGHT:-MASK_HEIGHT] = 3
    shares = []
    for aircraft in reversed(view.airliners):
        mask = np.zeros_like(free)
        figure = aircraft.figure().only(*SILHOUETTE_INKS).moved(scale * np.eye(2), (MASK_HEIGHT, 0))
        fill_figure(mask, figure, dict.fromkeys(SILHOUETTE_INKS, (1,)) | {"fin": (2,)})
        shares.append([cv2.countNonZero(part & free) / max(cv2.countNonZero(part), 1) for part in (mask, mask & 2)])
        free[mask > 0] = 0
    return np.reshape(shares[::-1], (-1, 2))


def label_view(view: TowerView, shares: np.ndarray) -> tuple[Objects, list[int]]:
    """Labels, and the class of the airline that each belongs to. A box takes in what a nearer aircraft hides."""
    boxes, classes, owners = [], [], []
    for aircraft, (whole, tail) in zip(view.airliners, shares >= LABELLED_SHARE, strict=True):
        figure, airline = aircraft.figure(), 1 + aircraft.airline
        if whole:
            boxes.append(figure.box(view.size))
            classes.append(0)
            owners.append(airline)
        if whole and tail:
            boxes.append(figure.only("fin").box(view.size))
            classes.append(airline)
            owners.append(airline)
    return box_labels(boxes, classes), owners


def _lay_out(size: tuple[int, int], rng: np.random.Generator) -> tuple[TowerView, Objects]:
    view, shares, count = empty_view(size, rng), np.zeros((0, 2)), rng.integers(1, 4)
    tries = 0
    while not view.airliners or (len(view.airliners) < count and tries < PLACING_TRIES):
        tries += 1
        added = random_airliner(view, int(rng.integers(len(AIRLINES))), log_uniform(*BELOW_HORIZON, rng), rng)
        if any(_collide(added, other) for other in view.airliners):
            continue
        tried = view._replace(airliners=tuple(sorted([*view.airliners, added], key=lambda aircraft: aircraft.foot[1])))
        seen = shares_in_sight(tried)
        if all(
            whole >= TRAINING_SHARE and not DOUBTFUL_TAIL_SHARE[0] < tail < DOUBTFUL_TAIL_SHARE[1]
            for whole, tail in seen
        ):
            view, shares = tried, seen
    return view, label_view(view, shares)[0]


def _collide(a: Airliner, b: Airliner) -> bool:
    length = (a.length_px + b.length_px) / 2
    return abs(a.foot[0] - b.foot[0]) < length and abs(a.foot[1] - b.foot[1]) < 0.05 * length
