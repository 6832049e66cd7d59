"""DOTA: a text file for each image, with a line for each object: four corners, a class name and a `difficult` flag."""

import re
from pathlib import Path

from jaxdet.data.files import read_lines
from jaxdet.data.formats.labels import Label, Sheet, polygon_label
from jaxdet.data.formats.pairing import LabelPlaces
from jaxdet.data.formats.per_image import read_folder
from jaxdet.data.formats.text import class_name, fields, finite_numbers, is_number, number, parse_rows
from jaxdet.data.records import Dataset

SUFFIXES = (".txt",)

_PLACES = LabelPlaces(
    ".txt", ("labeltxt", "labeltxt.+", "annfiles", "annotations?", "labels?"), spare=("task2", "_hbb")
)
_HEADER = re.compile(r"""["']?(imagesource|gsd|acquisition dates?)["']?\s*:""", re.IGNORECASE)
_FLAGS = (0, 1, 2)  # DOTA's own tiling marks an object that it has cut with 2
_FLAG_WORDS = {"false": "0", "true": "1", "00": "0"}


def fits(file: Path, head: str) -> bool:
    rows = list(map(fields, head.splitlines()))
    if _HEADER.match(head) or any(len(row) > 8 and all(map(is_number, row[:8])) and _is_word(row[8]) for row in rows):
        return True
    return file.parent.name.lower().startswith("labeltxt")


def read(path: Path) -> Dataset:
    """Index a DOTA folder, given by its absolute path."""
    return read_folder(path, "dota", _PLACES, fits, _read_labels)


def _read_labels(sheet: Sheet, file: Path, notes: list[str]) -> Sheet:
    lines = [(line, text) for line, text in read_lines(file) if not _HEADER.match(text)]
    return sheet._replace(labels=parse_rows(file, lines, _label, notes))


def _label(line: int, row: list[str]) -> Label:
    expected = f"expected 8 numbers, a class name and perhaps a difficult flag, found {len(row)} fields"
    if len(row) < 9:
        raise ValueError(expected)
    values, words, flag = finite_numbers(row[:8]), row[8:], 0.0
    if len(words) > 1:
        words[-1] = _FLAG_WORDS.get(words[-1].lower(), words[-1])
        if words[-1] in ("01", "02"):
            raise ValueError(f"{words[-1]!r} may be a flag or the end of the name; end the line with 0, 1 or 2")
    # A name may have spaces, and end in a long number, as `Boeing 737` does.
    if len(words) > 1 and is_number(words[-1]) and not (words[-1].isdecimal() and len(words[-1]) > 1):
        flag = number(words.pop())
    if len(words) > 1 and (is_number(words[0]) or sum(map(is_number, words)) > 2):
        raise ValueError(expected)
    if len(words) > 1 and words[-1].lower() in ("0", *_FLAG_WORDS):
        raise ValueError(f"{expected}; if {words[-1]!r} is part of the name, join it on with a hyphen")
    if flag not in _FLAGS:
        raise ValueError(f"the difficult flag must be 0, 1 or 2, not {row[-1][:40]!r}")
    label = polygon_label(line, class_name(" ".join(words)), list(zip(values[::2], values[1::2], strict=True)))
    return label._replace(difficult=True) if flag else label


def _is_word(field: str) -> bool:
    """Not a number, nor the `nan` or the cut-off exponent of a damaged one."""
    return not re.fullmatch(r"[-+.\de]*|[-+]?(nan|inf)", field, re.IGNORECASE)
