"""One object followed through a video, and the vote by which an aircraft takes its airline from its tail."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from jaxdet.infer.motion import Motion, shares_inside

_ESTABLISHED = 3  # confident detections
_INSIDE = 0.5  # the share of a tail that lies in its aircraft


@dataclass(eq=False)
class Track:
    id: int
    family: int  # the least of the classes that it may be detected as
    motion: Motion
    box: np.ndarray  # as last detected
    first_frame: int
    last_frame: int  # this and `frames` count the detections that were reported
    frames: int = 0
    confident: int = 0  # how many of its detections were
    missed: int = 0  # frames since its last detection
    waited: float = 0.0  # seconds of its patience that are spent
    class_votes: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    airline_votes: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    owner_votes: dict[int, float] = field(default_factory=lambda: defaultdict(float))  # of a tail, by track

    @property
    def established(self) -> bool:
        """Whether it was seen too often to be a passing false alarm."""
        return self.confident >= _ESTABLISHED

    @property
    def class_index(self) -> int:
        return _winner(self.class_votes)

    @property
    def airline(self) -> int | None:
        """The class of its tail, by the vote so far."""
        return _winner(self.airline_votes) if self.airline_votes else None


def tail_classes(part_of: Sequence[tuple[int, int]]) -> dict[int, list[int]]:
    """Each whole class that has several part classes, with those. A part that has parts itself is no tail."""
    wholes = {whole for _, whole in part_of}
    parts = {whole: sorted({part for part, its in part_of if its == whole} - wholes) for whole in sorted(wholes)}
    return {whole: classes for whole, classes in parts.items() if len(classes) > 1}


def vote(tracks: Sequence[Track], seen: Sequence[tuple[Track, int, float]], tails: Mapping[int, list[int]]) -> None:
    """Add the score of each tail among this frame's (track, class, score) to the aircraft that it surely belongs to."""
    # A hidden or missed aircraft may still show its tail, so its predicted box has a claim too.
    aircraft = [track for track in tracks if track.family in tails and (track.established or not track.missed)]
    if not aircraft:
        return
    related = np.array([[index in tails[whole.family] for whole in aircraft] for _, index, _ in seen], bool)
    if not related.any():
        return
    boxes = np.array([whole.motion.box if whole.missed else whole.box for whole in aircraft])
    claims = related & (shares_inside(np.array([track.box for track, _, _ in seen]), boxes) > _INSIDE)
    alone = claims.sum(1) == 1
    claims[~alone] &= ~claims[alone].any(0)  # an aircraft whose own tail is in plain view claims no second one
    for row in np.flatnonzero(claims.sum(1) == 1).tolist():
        (tail, index, score), whole = seen[row], aircraft[claims[row].argmax()]
        tail.owner_votes[whole.id] += score
        if max(aircraft, key=lambda other: tail.owner_votes.get(other.id, 0)) is whole:
            whole.airline_votes[index] += score


def _winner(votes: Mapping[int, float]) -> int:
    return max(votes, key=votes.__getitem__)
