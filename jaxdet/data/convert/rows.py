"""An image's objects one at a time, as the writers need them."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxdet.data.records import Outline, Record
from jaxdet.geometry import Objects


class Row(NamedTuple):
    class_id: int
    score: float
    box: list[float]
    quad: np.ndarray
    outline: Outline | None
    difficult: bool
    crowd: bool


def rows(record: Record) -> list[Row]:
    """Its labels, and then its crowds."""
    crowds = _rows(*record.crowds, None, True) if record.crowds else []
    return _rows(record.labels, record.outlines, record.difficult, False) + crowds


def segmentation(outline: Outline) -> Any:
    """As COCO's JSON has it."""
    if isinstance(outline, dict):
        counts = outline["counts"]
        return {"size": list(map(int, outline["size"])), "counts": counts.decode() if type(counts) is bytes else counts}
    return [numbers(polygon.ravel()) for polygon in outline]


def numbers(values: Iterable[float]) -> list[float]:
    """With the fewest digits that give the same float32 again."""
    return [float(str(np.float32(value))) for value in values]


def text(values: Iterable[float]) -> str:
    """The same, without exponents or idle zeros."""
    return " ".join(np.format_float_positional(np.float32(value), trim="-") for value in values)


def _rows(
    objects: Objects, outlines: Sequence[Outline | None] | None, difficult: np.ndarray | None, crowd: bool
) -> list[Row]:
    count = len(objects.classes)
    flags = [False] * count if difficult is None else difficult.tolist()
    columns = objects.classes.tolist(), objects.scores.tolist(), objects.boxes.tolist(), objects.quads
    return list(map(Row, *columns, outlines or [None] * count, flags, [crowd] * count))
