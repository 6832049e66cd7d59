"""Simulated airliners and their tail logos, seen from a tower."""

import math
from dataclasses import dataclass

import numpy as np

from jaxdet.data.records import Dataset
from jaxdet.data.synthetic.airframes import AIRFRAMES
from jaxdet.data.synthetic.airlines import AIRLINES
from jaxdet.data.synthetic.scenes import SceneConfig, draw_seed, log_uniform, simulate_scenes
from jaxdet.data.synthetic.sight import Shares, Silhouette, label_airliners, shares_in_sight
from jaxdet.data.synthetic.tower_view import Airliner, TowerView, render_view
from jaxdet.errors import require
from jaxdet.geometry import Objects

CLASS_NAMES = ("aircraft", *(airline.name for airline in AIRLINES))
DUSK_SHARE = 0.35
HORIZON = (0.14, 0.26)  # in frame heights, as is the next
BELOW_HORIZON = (0.25, 0.64)
LENGTH_PER_BELOW = (1.2, 1.3)
DIP_PER_BELOW_DEG = 15
MAX_YAW_DEG = 42
TRAINING_SHARE = 0.55  # of each aircraft of a still image is in sight
DOUBTFUL_TAIL_SHARE = (0.15, 0.8)  # no still image has a tail of which so much is in sight
PLACING_TRIES = 12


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
    foot = (width * rng.uniform(0.08, 0.92), view.horizon_px + below * height)
    length = below * height * rng.uniform(*LENGTH_PER_BELOW)
    yaw, dip = math.radians(rng.triangular(-MAX_YAW_DEG, 0, MAX_YAW_DEG)), math.radians(DIP_PER_BELOW_DEG * below)
    airframe, facing = int(rng.integers(len(AIRFRAMES))), 1 if rng.random() < 0.5 else -1
    return Airliner(airline, airframe, draw_seed(rng), foot, length, facing, yaw, dip)


def _lay_out(size: tuple[int, int], rng: np.random.Generator) -> tuple[TowerView, Objects]:
    view, count, tries = empty_view(size, rng), rng.integers(1, 4), 0
    placed: list[Silhouette] = []
    while not placed or (len(placed) < count and tries < PLACING_TRIES):
        tries += 1
        added = random_airliner(view, int(rng.integers(len(AIRLINES))), log_uniform(*BELOW_HORIZON, rng), rng)
        if any(_collide(added, other.aircraft) for other in placed):
            continue
        tried = sorted([*placed, Silhouette(added, size)], key=lambda silhouette: silhouette.aircraft.foot[1])
        if all(map(_teaches_clearly, shares_in_sight(tried))):
            placed = tried
    return view._replace(airliners=tuple(other.aircraft for other in placed)), label_airliners(placed)[0]


def _teaches_clearly(shares: Shares) -> bool:
    whole, tail = shares
    return whole >= TRAINING_SHARE and not DOUBTFUL_TAIL_SHARE[0] < tail < DOUBTFUL_TAIL_SHARE[1]


def _collide(a: Airliner, b: Airliner) -> bool:
    length = (a.length_px + b.length_px) / 2
    return abs(a.foot[0] - b.foot[0]) < length and abs(a.foot[1] - b.foot[1]) < 0.05 * length
