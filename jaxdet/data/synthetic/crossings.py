"""A simulated video of airliners that cross, with the truth for a tracker."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jaxdet.data.records import Record
from jaxdet.data.synthetic.airliners import AirlinerConfig, empty_view, random_airliner
from jaxdet.data.synthetic.airlines import AIRLINES
from jaxdet.data.synthetic.scenes import SPLIT_SEEDS
from jaxdet.data.synthetic.sight import Silhouette, label_airliners
from jaxdet.data.synthetic.tower_view import Airliner, TowerView, render_view
from jaxdet.errors import require

VIDEO_SEED = len(SPLIT_SEEDS)  # no split's, so no image shares a video's scenery
LANES = ((0.28, 0.34), (0.5, 0.58))  # frame heights below the horizon, of the farther aircraft of each pair
NEARER_BY = (1.06, 1.09)
MARGIN = (0.5, 0.75)  # aircraft lengths from the edge of the frame to the middle of one, at both ends of its run
MAX_TURN_RAD = 0.2

Run = tuple[Airliner, Airliner]  # an aircraft in the first frame and in the last


@dataclass(frozen=True, kw_only=True)
class VideoFrame(Record):
    """A record whose labels say which aircraft they belong to."""

    identities: tuple[int, ...]  # for each label, the class of its aircraft's airline, which no other aircraft has


def crossing_airliners(config: AirlinerConfig, seed: int, frames: int) -> Sequence[VideoFrame]:
    """Two to four airliners that taxi across a fixed camera's view, in pairs that pass one behind the other.

    Each crosses the frame once, so more frames make a slower video.
    """
    require(seed >= 0, f"seed must be at least 0, not {seed}")
    require(frames >= 1, f"frames must be at least 1, not {frames}")
    rng = np.random.default_rng([VIDEO_SEED, seed, config.seed])
    airport = empty_view(config.size, rng)
    runs = _runs(airport, rng)
    video = []
    for frame, progress in enumerate(np.linspace(0, 1, frames).tolist()):
        view = airport._replace(airliners=tuple(_along(run, progress) for run in runs), frame=frame)
        labels, owners = label_airliners([Silhouette(aircraft, view.size) for aircraft in view.airliners])
        read = functools.partial(render_view, view)
        video.append(VideoFrame(f"crossing-{seed}-{frame:04}.png", config.size, labels, read, identities=owners))
    return video


def _runs(airport: TowerView, rng: np.random.Generator) -> list[Run]:
    """From far to near."""
    lanes = []
    for pair in rng.permutation(LANES):
        below, facing = rng.uniform(*pair), int(rng.choice([-1, 1]))
        lanes += [(below, facing), (below * rng.uniform(*NEARER_BY), -facing)]
    airlines = rng.permutation(len(AIRLINES))[: rng.integers(2, 5)].tolist()
    runs = []
    for airline, (below, facing) in zip(airlines, sorted(lanes[: len(airlines)]), strict=True):
        aircraft = random_airliner(airport, airline, below, rng)
        left, right = np.minimum(aircraft.length_px * rng.uniform(*MARGIN, 2), 0.3 * airport.size[1])
        start, stop = (
            aircraft._replace(foot=(x, aircraft.foot[1]), facing=facing, yaw_rad=rng.uniform(-1, 1) * MAX_TURN_RAD)
            for x in (left, airport.size[1] - right)[::facing]
        )
        runs.append((start, stop))
    return runs


def _along(run: Run, progress: float) -> Airliner:
    start, stop = run
    x, yaw = (a + progress * (b - a) for a, b in ((start.foot[0], stop.foot[0]), (start.yaw_rad, stop.yaw_rad)))
    return start._replace(foot=(x, start.foot[1]), yaw_rad=yaw)
