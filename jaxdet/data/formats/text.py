"""Names, numbers and lines of fields, as people and their tools write them."""

import contextlib
import itertools
import math
import os
import re
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from jaxdet.data.files import read_lines
from jaxdet.errors import JaxdetError

T = TypeVar("T")

_QUOTED = re.compile(r"""(?<![^\s,;])(["'])([^"']*)\1(?![^\s,;])""")
_X_COLUMN = re.compile(r"(c|cent(er|re))?[-_]?x[-_]?(\d|c|min|cent(er|re))?", re.IGNORECASE)


def parse_rows(
    path: Path, lines: Iterable[tuple[int, str]], parse: Callable[[int, list[str]], T], notes: list[str]
) -> list[T]:
    """Each line through `parse`, whose ValueError gets the file and line. Title lines are skipped and noted."""
    rows = _rows(lines)
    titles = _titles(rows)
    # With no label below them, these words may be a damaged label.
    first = len(titles) if len(titles) < len(rows) or all(_is_known_title(row, path) for row in titles) else 0
    notes += [f"{path}:{line}: skipped a title line" for line, _ in rows[:first]]
    parsed = []
    for line, row in rows[first:]:
        try:
            parsed.append(parse(line, row))
        except ValueError as error:
            raise JaxdetError(f"{path}:{line}: {error}") from None
    return parsed


def fields(text: str) -> list[str]:
    """A line split at spaces, tabs, semicolons or commas, without quotes and with decimal commas made points."""
    text = _QUOTED.sub(r"\2", text) if '"' in text or "'" in text else text
    row = text.replace(";", " ").split()
    if "," not in text:
        return row
    if len(row) >= 5 and not any(field.startswith(",") or field.endswith(",") for field in row):
        return [re.sub(r",(?=\d)", ".", field) for field in row]  # separated by something else, so these are decimal
    return text.replace(",", " ").split()


def number(field: str) -> float:
    """A field's value, or NaN."""
    try:
        return math.nan if "_" in field else float(field)  # Python would read the name `2008_01` as a number
    except ValueError:
        return math.nan


def is_number(field: str) -> bool:
    return not math.isnan(number(field))


def finite_numbers(row: list[str]) -> list[float]:
    """The fields' values, or a ValueError that quotes the first bad one."""
    try:
        values = list(map(float, row))
    except ValueError:
        values = [math.nan]
    if not all(map(math.isfinite, values)) or "_" in "".join(row):
        field = next(field for field in row if not math.isfinite(number(field)))
        raise ValueError(f"{field[:40]!r} is not a finite number")
    return values


def class_name(written: str) -> str:
    """One spelling for names that look the same."""
    return unicodedata.normalize("NFC", " ".join(written.split()))


def _rows(lines: Iterable[tuple[int, str]]) -> list[tuple[int, list[str]]]:
    return [(line, row) for line, text in lines if not text.startswith("#") and (row := fields(text))]


def _titles(rows: list[tuple[int, list[str]]]) -> list[list[str]]:
    return list(itertools.takewhile(_is_title, (row for _, row in rows)))


def _is_known_title(row: list[str], path: Path) -> bool:
    """Whether a row names the columns, or stands above the labels of another file in the folder."""
    if any(map(_X_COLUMN.fullmatch, row)) and len(row) >= 4 and not any(map(is_number, row)):
        return True
    with os.scandir(path.parent) as entries:
        for entry in (entry for entry in entries if entry.name.endswith(path.suffix) and entry.is_file()):
            with contextlib.suppress(JaxdetError):  # if it is a label file, its own reading reports this
                rows = _rows(read_lines(Path(entry)))
                if row in (titles := _titles(rows)) and len(titles) < len(rows):
                    return True
    return False


def _is_title(row: list[str]) -> bool:
    """Words, with too few numbers to be a damaged label."""
    return not is_number(row[0]) and sum(map(is_number, row)) < 3
