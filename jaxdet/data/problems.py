"""What is wrong with a data set, each thing with its place."""

import hashlib
import itertools
import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from jaxdet.data.originals import original
from jaxdet.data.records import Dataset, Record
from jaxdet.data.splits import unique_records

_SLACK = 1.0  # pixels that a corner may overhang, as rounding and counting from 1 leave it
_NOTED = {"no_area": "no area", "self_crossing": "self-crossing", "no_image": "it has no image"}
_NOTE = re.compile(r"(?P<place>.+?): (?P<message>(skipped|the quad)\b.*)")

_Member = tuple[str, Record]  # with its split


class Problem(NamedTuple):
    kind: str
    place: str  # `file:line`, or `file: annotation 17`, or a file
    message: str


def find_problems(dataset: Dataset) -> list[Problem]:
    """The readers' notes on single labels, and what only the whole shows."""
    records = unique_records(dataset)
    noted = filter(None, map(noted_problem, dataset.notes))
    return [*noted, *itertools.chain(*map(_outside, records)), *_absent(records), *_duplicates(dataset)]


def noted_problem(note: str) -> Problem | None:
    match = _NOTE.fullmatch(note)
    kind = match and next((kind for kind, words in _NOTED.items() if words in match["message"]), None)
    return Problem(kind, match["place"], match["message"]) if match and kind else None


def _outside(record: Record) -> Iterator[Problem]:
    boxes, size = record.labels.boxes, np.array(record.size[::-1])
    if not size.all():
        return
    overhang = np.maximum(-boxes[:, :2], boxes[:, 2:] - size).max(1)
    for row in np.flatnonzero(overhang > _SLACK).tolist():
        wholly = (boxes[row, :2] >= size).any() or (boxes[row, 2:] <= 0).any()
        how = "lies wholly" if wholly else f"reaches {overhang[row]:.0f} px"
        yield Problem("outside", record.place(row), f"the label {how} outside the image, which is {size[0]}×{size[1]}")


def _absent(records: Iterable[Record]) -> Iterator[Problem]:
    for record in records:
        if not record.has_image:
            yield Problem("no_image", record.source, f"there is no image for {record.name}")


def _duplicates(dataset: Dataset) -> Iterator[Problem]:
    """Only files of one length in different splits are read, so this costs little more than listing them."""
    members = [(split, record) for split, records in dataset.splits.items() for record in records]
    for alike in _across_splits(members, _outward):
        for (split, first), *others in _across_splits(alike, _content):
            for other, record in others:
                if other != split:
                    message = f"this {other} image is also in {split}" + f", as {first.name}" * (
                        first.name != record.name
                    )
                    source = original(record.read)
                    yield Problem("duplicate", source.where if source else record.name, message)


def _across_splits(members: Iterable[_Member], key: Callable[[Record], Hashable]) -> list[list[_Member]]:
    groups: dict[Hashable, list[_Member]] = {}
    for member in members:
        groups.setdefault(key(member[1]), []).append(member)
    return [group for group in groups.values() if len({split for split, _ in group}) > 1]


def _outward(record: Record) -> Hashable:
    source = original(record.read)
    return (record.size, source and source.length) if record.has_image else record.name


def _content(record: Record) -> Hashable:
    if not record.has_image:
        return record.name
    source = original(record.read)
    return hashlib.sha256(source.fetch() if source else record.read().tobytes()).digest()
