"""VEDAI: a text file for each pair of images, with a line for each vehicle."""

import dataclasses
from pathlib import Path

from jaxdet.data.files import read_lines
from jaxdet.data.formats.labels import Label, Sheet, polygon_label, unusable
from jaxdet.data.formats.pairing import LabelPlaces
from jaxdet.data.formats.per_image import read_folder
from jaxdet.data.formats.text import fields, finite_numbers, is_number, parse_rows
from jaxdet.data.records import Dataset

SUFFIXES = (".txt",)

_PLACES = LabelPlaces(".txt", ("annotations?.*", "labels?"))
_NAMES = {1: "car", 2: "truck", 4: "tractor", 5: "camping car", 7: "motorcycle", 8: "bus", 9: "van", 10: "other"}
_NAMES |= {11: "pickup", 23: "boat", 31: "plane"}
_FLAGS = ("0", "1")


def fits(file: Path, head: str) -> bool:
    return any(_is_row(fields(line)) for line in head.splitlines())


def read(path: Path) -> Dataset:
    """Index a VEDAI folder, given by its absolute path."""
    dataset = read_folder(path, "vedai", _PLACES, fits, _read_labels)
    ids = {name: class_id for class_id, name in _NAMES.items()}
    return dataclasses.replace(dataset, class_ids=tuple(ids.get(name) or int(name) for name in dataset.class_names))


def _is_row(row: list[str]) -> bool:
    """A centre in pixels, an angle, a class, two flags and eight coordinates, or else a centre, class and flags."""
    start = {14: 3, 5: 2}.get(len(row))
    if start is None or not all(map(is_number, row)) or (start == 2 and "." not in row[0]):
        return False
    return row[start].isdecimal() and row[start + 1] in _FLAGS and row[start + 2] in _FLAGS


def _read_labels(sheet: Sheet, file: Path, notes: list[str]) -> Sheet:
    return sheet._replace(labels=parse_rows(file, read_lines(file), _label, notes))


def _label(line: int, row: list[str]) -> Label:
    values = finite_numbers(row)
    if len(values) not in (5, 14):
        raise ValueError(f"expected 14 numbers (centre, angle, class, 2 flags, 4 x, 4 y), found {len(values)}")
    class_id = values[3 if len(values) == 14 else 2]
    if not (class_id.is_integer() and 0 <= class_id < 10_000):
        raise ValueError(f"the class must be a whole number from 0 to 9999, not {class_id:g}")
    name = _NAMES.get(int(class_id), str(int(class_id)))
    if len(values) == 5:
        return unusable(line, name, "only a centre")
    return polygon_label(line, name, list(zip(values[6:10], values[10:], strict=True)))
