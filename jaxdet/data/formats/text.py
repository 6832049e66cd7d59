"""Names, numbers and lines of fields, as people and their tools write them."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from jaxdet.errors import JaxdetError

T = TypeVar("T")


def parse_rows(
    path: Path, lines: Iterable[tuple[int, str]], parse: Callable[[int, list[str]], T], notes: list[str]
) -> list[T]:
    """Each line through `parse`, whose ValueError gets the file and line. Title lines are skipped and noted."""
    rows = [(line, row) for line, text in lines if not text.startswith("#") and (row := fields(text))]
    first = next((index for index, (_, row) in enumerate(rows) if not _is_title(row)), 0)
    notes += [f"{path}:{line}: skipped a title line" for line, _ in rows[:first]]
    parsed = []
    for line, row in rows[first:]:
        try:
            parsed.append(parse(line, row))
        except ValueError as error:
            raise JaxdetError(f"{path}:{line}: {error}") from None
    return parsed


def fields(text: str) -> list[str]:
    """A line split at spaces, tabs, semicolons or commas, with decimal commas made points."""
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
    values = list(map(number, row))
    if not all(map(math.isfinite, values)):
        field = next(field for field in row if not math.isfinite(number(field)))
        raise ValueError(f"{field[:40]!r} is not a finite number")
    return values


def class_name(written: str) -> str:
    """One spelling for names that look the same."""
    return unicodedata.normalize("NFC", " ".join(written.split()))


def _is_title(row: list[str]) -> bool:
    """Words, with too few numbers to be a damaged label."""
    return not is_number(row[0]) and sum(map(is_number, row)) < 3
