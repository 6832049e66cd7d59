"""UCAS-AOD: a text file for each image, with a line for each object: four corners, an angle and an upright box."""

import re
from pathlib import Path

from jaxdet.data.files import read_lines
from jaxdet.data.formats.folders import split_named
from jaxdet.data.formats.labels import UNNAMED, Label, Sheet, polygon_label
from jaxdet.data.formats.pairing import LabelPlaces
from jaxdet.data.formats.per_image import read_folder
from jaxdet.data.formats.text import class_name, fields, finite_numbers, is_number, number, parse_rows
from jaxdet.data.records import Dataset

SUFFIXES = (".txt",)

_PLACES = LabelPlaces(".txt", ("annotations?", "labels?"))
_NO_CLASS = re.compile(r"annotations?|labels?|images?|txts?", re.IGNORECASE)


def fits(file: Path, head: str) -> bool:
    return any(_is_row(fields(line)) for line in head.splitlines())


def read(path: Path) -> Dataset:
    """Index a UCAS-AOD folder, given by its absolute path."""
    return read_folder(path, "ucas-aod", _PLACES, fits, _read_labels)


def _is_row(row: list[str]) -> bool:
    """The box must sit on the quad, since a YOLO polygon of six points has 13 numbers too."""
    if len(row) != 13 + (bool(row) and not is_number(row[0])):
        return False
    *corners, _, x, y, width, height = map(number, row[-13:])
    xs, ys = corners[::2], corners[1::2]
    is_on = min(xs) < x + width / 2 < max(xs) and min(ys) < y + height / 2 < max(ys)
    return is_on and 2 < width < 2 * (max(xs) - min(xs)) and 2 < height < 2 * (max(ys) - min(ys))


def _read_labels(sheet: Sheet, file: Path, notes: list[str]) -> Sheet:
    folders = (name for name in file.parts[-2:0:-1] if not split_named(name) and not _NO_CLASS.fullmatch(name))
    folder = class_name(next(folders, UNNAMED))

    def label(line: int, row: list[str]) -> Label:
        name, numbers = (row[0], row[1:]) if len(row) == 14 and not is_number(row[0]) else (folder, row)
        if len(numbers) != 13:
            raise ValueError(f"expected 13 numbers (4 corners, an angle and a box), found {len(row)} fields")
        values = finite_numbers(numbers[:8])
        return polygon_label(line, class_name(name), list(zip(values[::2], values[1::2], strict=True)))

    return sheet._replace(labels=parse_rows(file, read_lines(file), label, notes))
