"""The lines of a YOLO label file: a class id, then a box, a quad or a polygon in fractions of the image."""

import re
from pathlib import Path

from jaxdet.data.files import numbered_lines, read_text
from jaxdet.data.formats import shapes
from jaxdet.data.formats.labels import MAX_REACH, Label, polygon_label
from jaxdet.data.formats.text import finite_numbers, number, parse_rows

MAX_CLASS_ID = 9_999

# Most files are plain lines of boxes or quads with values from 0 to 1, which need none of the checks.
_PLAIN = re.compile(r"(?:[0-9]{1,4}(?:(?: (?:0\.[0-9]++|[01](?:\.0++)?+)){4}){1,2}(?:\n|\Z))*+")


def read_labels(path: Path, size: tuple[int, int], notes: list[str]) -> list[Label]:
    """The labels of an image of this height and width."""
    text = read_text(path)
    if _PLAIN.fullmatch(text):
        rows = enumerate(map(str.split, text.splitlines()), 1)
        return [_label(line, int(row[0]), list(map(float, row[1:])), size) for line, row in rows]

    def label(line: int, fields: list[str]) -> Label:
        return _label(line, _class_id(fields[0]), _numbers(fields[1:]), size)

    return parse_rows(path, numbered_lines(text), label, notes)


def _class_id(field: str) -> int:
    value = number(field)
    if not (value.is_integer() and 0 <= value <= MAX_CLASS_ID):
        raise ValueError(f"the class must be a whole number from 0 to {MAX_CLASS_ID}, not {field[:40]!r}")
    return int(value)


def _numbers(fields: list[str]) -> list[float]:
    values = finite_numbers(fields)
    if len(values) == 6 and values[5] > 1 and values[5].is_integer():
        raise ValueError("looks like a tracker's box, score and track number; keep only the class and the box")
    if len(values) < 4 or len(values) % 2:
        raise ValueError(
            f"expected 4 numbers after the class (a box), 8 (a quad) or other pairs (a polygon), found {len(values)}"
        )
    largest = max(map(abs, values))
    if largest > 1 and (largest > MAX_REACH or min(values) > 1 or all(map(float.is_integer, values))):
        raise ValueError(f"{largest:g} looks like pixels; YOLO labels are fractions of the image's width and height")
    return values


def _label(line: int, class_id: int, values: list[float], size: tuple[int, int]) -> Label:
    height, width = size
    if len(values) == 4:
        x, y, w, h = values
        if w < 0 or h < 0:
            raise ValueError("a box's width and height cannot be negative")
        quad = shapes.box_corners((x - w / 2) * width, (y - h / 2) * height, (x + w / 2) * width, (y + h / 2) * height)
        return Label(line, class_id, quad, True)
    points = [(values[i] * width, values[i + 1] * height) for i in range(0, len(values), 2)]
    return polygon_label(line, class_id, points, may_be_box=False)
