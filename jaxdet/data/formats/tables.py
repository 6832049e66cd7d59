"""CSV files as tools write them and spreadsheets save them."""

import csv
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

from jaxdet.data.files import MAX_CATALOGUE_BYTES, read_text
from jaxdet.errors import JaxdetError

_MAX_TITLE_LINES = 20


def read_table(file: Path, is_start: Callable[[list[str]], bool], notes: list[str]) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, each with its line, from the first that `is_start`. That row tells the separator."""
    lines = read_text(file, MAX_CATALOGUE_BYTES).split("\n")
    start = 0
    try:
        for start, separator in itertools.product(range(min(len(lines), _MAX_TITLE_LINES)), ",;\t"):
            if is_start([cell.strip() for cell in next(csv.reader([lines[start]], delimiter=separator))]):
                break
        else:
            raise JaxdetError(f"{file}: found no line that names the expected columns")
        notes += [f"{file}:{line}: skipped a title line" for line, text in enumerate(lines[:start], 1) if text.strip()]
        above = start
        rows = csv.reader(lines[above:], delimiter=separator, strict=True)
        for row in rows:
            if any(cells := [cell.strip() for cell in row]):
                yield start + 1, cells
            start = above + rows.line_num
    except csv.Error as error:
        raise JaxdetError(f"{file}:{start + 1}: not valid CSV: {error}") from None
