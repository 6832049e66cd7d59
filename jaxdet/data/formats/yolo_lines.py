"""The lines of a YOLO label file: a class id, then a box, a quad or a polygon in fractions of the image."""

import math
from pathlib import Path
from typing import NamedTuple

from jaxdet.data.files import read_lines
from jaxdet.data.formats import shapes
from jaxdet.errors import JaxdetError

MAX_CLASS_ID = 9_999
MAX_FRACTION = 10  # a corner may lie this many image widths or heights away; beyond that it is taken for pixels


class Label(NamedTuple):
    line: int
    class_id: int
    quad: shapes.Quad  # in pixels
    is_box: bool


def read_labels(path: Path, size: tuple[int, int], notes: list[str]) -> list[Label]:
    """The labels of an image of this height and width. Title lines above them are skipped, with a note."""
    rows = [(number, _fields(text)) for number, text in read_lines(path) if not text.startswith("#")]
    rows = [(number, fields) for number, fields in rows if fields]
    first = next((index for index, (_, fields) in enumerate(rows) if not _is_title(fields)), 0)
    notes += [f"{path}:{number}: skipped a title line" for number, _ in rows[:first]]
    labels = []
    for number, fields in rows[first:]:
        try:
            labels.append(Label(number, _class_id(fields[0]), _quad(_numbers(fields[1:]), size), len(fields) == 5))
        except ValueError as error:
            raise JaxdetError(f"{path}:{number}: {error}") from None
    return labels


def _fields(text: str) -> list[str]:
    fields = text.replace(";", " ").split()
    if "," not in text:
        return fields
    if len(fields) >= 5 and not any(field.startswith(",") or field.endswith(",") for field in fields):
        return [field.replace(",", ".") for field in fields]  # separated by something else, so these are decimal
    return text.replace(",", " ").split()


def _is_title(fields: list[str]) -> bool:
    """Words, with too few numbers to be a damaged label."""
    return math.isnan(_number(fields[0])) and sum(not math.isnan(_number(field)) for field in fields) < 3


def _number(field: str) -> float:
    try:
        return float(field)
    except ValueError:
        return math.nan


def _class_id(field: str) -> int:
    value = _number(field)
    if not (value.is_integer() and 0 <= value <= MAX_CLASS_ID):
        raise ValueError(f"the class must be a whole number from 0 to {MAX_CLASS_ID}, not {field[:40]!r}")
    return int(value)


def _numbers(fields: list[str]) -> list[float]:
    values = list(map(_number, fields))
    if not all(map(math.isfinite, values)):
        field = next(field for field in fields if not math.isfinite(_number(field)))
        raise ValueError(f"{field[:40]!r} is not a finite number")
    if len(values) != 4 and (len(values) < 8 or len(values) % 2):
        raise ValueError(
            f"expected 4 numbers after the class (a box), 8 (a quad) or more pairs (a polygon), found {len(values)}"
        )
    largest = max(map(abs, values))
    if largest > 1 and (largest > MAX_FRACTION or min(values) > 1 or all(map(float.is_integer, values))):
        raise ValueError(f"{largest:g} looks like pixels; YOLO labels are fractions of the image's width and height")
    return values


def _quad(values: list[float], size: tuple[int, int]) -> shapes.Quad:
    height, width = size
    if len(values) == 4:
        x, y, w, h = values
        if w < 0 or h < 0:
            raise ValueError("a box's width and height cannot be negative")
        return shapes.box_corners((x - w / 2) * width, (y - h / 2) * height, (x + w / 2) * width, (y + h / 2) * height)
    points = [(x * width, y * height) for x, y in zip(values[::2], values[1::2], strict=True)]
    if len(points) == 5 and points[0] == points[-1]:  # some tools close a quad by repeating its first corner
        points.pop()
    return shapes.untangled(points) if len(points) == 4 else shapes.enclosing_quad(points)
