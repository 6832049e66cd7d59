"""Detections linked from frame to frame into tracks."""

import itertools
from collections.abc import Sequence

import numpy as np

from jaxdet.errors import require
from jaxdet.geometry import Objects
from jaxdet.infer.motion import Motion, distances, overlaps, shares_inside
from jaxdet.infer.tracks import Track, tail_classes, vote

_WEAKEST = 0.1  # the least score that continues a track
_OVERLAP, _WEAK_OVERLAP, _SAME_TAIL = 0.2, 0.4, 0.5  # IoU
_REACH, _FIRST_REACH = 1.5, 3.0  # in an object's mean sides: once its speed is known, and before
_RECENT = 0.5  # seconds for which an object is also looked for where it was last seen
_CROSSING, _HIDDEN = 0.05, 0.4  # the share of a track's box that lies in another's
_CROSSING_DOUBT = 4.0
_HIDDEN_PATIENCE = 5  # times the usual


class Tracker:
    """Follows objects through the frames of one video. Quads are followed by their boxes.

    Detections from `threshold` up start tracks; weaker ones, down to `weakest`, only continue them. A `min_score`
    takes the threshold's place in starting tracks, and nothing weaker is reported. A track ends after `patience`
    seconds without a detection, or five times that behind another. `part_of` holds (part, whole) classes.
    """

    def __init__(
        self,
        frame_rate: float,
        threshold: float = 0.5,
        part_of: Sequence[tuple[int, int]] = (),
        *,
        min_score: float | None = None,
        patience: float = 2.5,
    ) -> None:
        require(frame_rate > 0 and patience > 0, "a tracker's frame rate and patience must be above 0")
        self._start, self._report = threshold if min_score is None else min_score, min_score or 0.0
        self._confident = threshold if min_score is None else max(threshold, min_score)
        self._step, self._patience = 1 / frame_rate, max(patience, 2 / frame_rate)
        self._ids, self._frame = itertools.count(1), -1
        self.weakest = min(_WEAKEST, threshold / 2, self._start)  # the `min_score` to ask of the model
        self.tails = tail_classes(part_of)  # by the classes that take an airline
        self._families = {index: classes[0] for classes in self.tails.values() for index in classes}
        self.tracks: list[Track] = []  # those that go on
        self.ended: list[Track] = []  # those that the last frame ended

    def update(self, found: Objects) -> tuple[Objects, list[Track]]:
        """Take the next frame's detections. Returns those that belong to a track, best first, and the track of each."""
        self._frame += 1
        found, families = self._distinct(found)
        boxes, scores = found.boxes.astype(float), found.scores
        for track in self.tracks:
            track.motion.advance(self._step)
        covered = self._covered()
        matches = self._match(boxes, scores, families, covered > _HIDDEN)
        for track, share in zip(self.tracks, covered, strict=True):
            track.missed += 1
            track.waited += self._step / (_HIDDEN_PATIENCE if share > _HIDDEN else 1)

        seen, reported = [], {}
        for row, (box, score, index) in enumerate(zip(boxes, scores, found.classes.tolist(), strict=True)):
            if row in matches:
                position, overlap = matches[row]
                track = self.tracks[position]
                if overlap < _OVERLAP and track.established:
                    track.motion.jump(box)
                else:  # in a crossing a box may be cut short, or span both objects
                    crossing = covered[position] > _CROSSING and track.established
                    track.motion.correct(box, _CROSSING_DOUBT if crossing else 1.0)
            elif score >= self._start:
                track = Track(next(self._ids), int(families[row]), Motion(box), box, self._frame, self._frame)
                self.tracks.append(track)
            else:
                continue
            track.box, track.missed = box, 0
            track.confident += int(score >= self._confident)
            track.class_votes[index] += float(score)
            if score >= self._start or track.established:  # else one false alarm would be reported for ever
                track.waited = 0.0
            if score >= self._report:
                track.last_frame, track.frames, reported[row] = self._frame, track.frames + 1, track
            seen.append((track, index, float(score)))

        vote(self.tracks, seen, self.tails)
        self.ended = [track for track in self.tracks if track.waited > self._patience]
        self.tracks = [track for track in self.tracks if track.waited <= self._patience]
        return found.take(np.array(list(reported), int)), list(reported.values())

    def _distinct(self, found: Objects) -> tuple[Objects, np.ndarray]:
        """The usable detections, best first, and their families. A tail found as several airlines is kept once."""
        order = np.argsort(-found.scores, kind="stable")
        usable = found.valid & (found.scores >= self.weakest) & np.isfinite(found.boxes).all(1)
        found = found.take(order[usable[order]])
        families = np.array([self._families.get(index, index) for index in found.classes.tolist()], int)
        rivals = (families[:, None] == families) & (found.classes[:, None] != found.classes)
        kept = ~np.triu(rivals & (overlaps(found.boxes, found.boxes) > _SAME_TAIL)).any(0)
        return found.take(kept), families[kept]

    def _covered(self) -> np.ndarray:
        """The largest share of each track's predicted box that lies in another of its family, just seen."""
        boxes = np.array([track.motion.box for track in self.tracks]).reshape(-1, 4)
        families = np.array([track.family for track in self.tracks], int)
        present = np.array([track.established and track.missed < 3 for track in self.tracks], bool)
        hides = (families[:, None] == families) & present & ~np.eye(len(boxes), dtype=bool)
        return (shares_inside(boxes, boxes) * hides).max(1, initial=0)

    def _match(
        self, boxes: np.ndarray, scores: np.ndarray, families: np.ndarray, hidden: np.ndarray
    ) -> dict[int, tuple[int, float]]:
        """For the detections that continue a track, its position in `tracks` and their overlap."""
        if not self.tracks:
            return {}
        predicted = np.array([track.motion.box for track in self.tracks])
        last = np.array([track.box for track in self.tracks])
        established = np.array([[track.established] for track in self.tracks])
        credible = np.array([[track.confident > 0] for track in self.tracks])
        recent = np.array([[track.missed * self._step <= _RECENT] for track in self.tracks])
        alike = np.array([[track.family] for track in self.tracks]) == families
        confident, overlap = scores >= self._confident, overlaps(predicted, boxes)
        distance = np.minimum(distances(predicted, boxes), np.where(recent, distances(last, boxes), np.inf))
        near = (scores >= self._start) & ~hidden[:, None]
        near = near & (distance < np.where(~established & recent, _FIRST_REACH, _REACH))
        touching = overlap > np.where(scores >= self._start, _OVERLAP, _WEAK_OVERLAP)

        matches: dict[int, tuple[int, float]] = {}
        taken = set()
        for allowed, cost in [  # the surest pairs first, and within each round the closest
            (touching & established & confident, -overlap),
            (touching & established, -overlap),
            (touching & credible & confident, -overlap),
            (near & established & confident, distance),
            (touching, -overlap),
            (near, distance),
        ]:
            pairs = np.argwhere(allowed & alike)
            for position, row in pairs[np.argsort(cost[tuple(pairs.T)], kind="stable")].tolist():
                if row not in matches and position not in taken:
                    matches[row] = position, overlap[position, row]
                    taken.add(position)
        return matches
