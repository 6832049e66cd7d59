"""LARD: a CSV file with a row for each runway in an image, which gives its four corners."""

import re
from collections.abc import Iterable
from pathlib import Path

from jaxdet.data.formats.catalogue import find_catalogues, read_catalogues, written_path
from jaxdet.data.formats.labels import Label, Sheet, polygon_label, unusable
from jaxdet.data.formats.sizes import stated_size
from jaxdet.data.formats.tables import read_table
from jaxdet.data.formats.text import finite_numbers
from jaxdet.data.records import Dataset
from jaxdet.errors import JaxdetError, require

SUFFIXES = (".csv",)

_CLASS = "runway"
_CORNERS = (("a", "b", "c", "d"), ("tr", "tl", "bl", "br"))  # in the first release, and in the second


def fits(file: Path, head: str) -> bool:
    return _is_header(re.findall(r"\w+", head))


def read(path: Path) -> Dataset:
    """Index a LARD folder or file, given by its absolute path."""
    return read_catalogues(path, "lard", find_catalogues(path, SUFFIXES, fits), _sheets, [])


def _is_header(row: list[str]) -> bool:
    return bool(_corner_columns([cell.lower() for cell in row]))


def _corner_columns(header: list[str]) -> list[str]:
    choices = ([f"{axis}_{corner}" for corner in corners for axis in "xy"] for corners in _CORNERS)
    return next((columns for columns in choices if set(columns) <= set(header)), [])


def _sheets(file: Path, names: list[str], notes: list[str]) -> Iterable[Sheet]:
    rows = read_table(file, _is_header, notes)
    line, titles = next(rows)
    header = [title.lower() for title in titles]
    require("image" in header, f"{file}:{line}: there is no `image` column")
    columns = _corner_columns(header)
    sheets: dict[str, Sheet] = {}
    labels: dict[str, list[Label]] = {}
    for line, cells in (row for row in rows if row[1] != titles):  # files that were joined repeat their header
        try:
            if len(cells) < len(header) or any(cells[len(header) :]):
                raise ValueError(f"expected {len(header)} columns, found {len(cells)}")
            row = dict(zip(header, cells, strict=False))
            own = labels.setdefault(row["image"], [])
            own.append(_label(line, [row[column] for column in columns]))
            size = stated_size(row.get("height"), row.get("width"))
            approach = row.get("scenario") or "-".join(filter(None, map(row.get, ("airport", "runway"))))
            sheet = Sheet(written_path(row["image"]), size, file, own, sequence=approach or None, line=line)
            sheets.setdefault(row["image"], sheet)
        except ValueError as error:
            raise JaxdetError(f"{file}:{line}: {error}") from None
    return sheets.values()


def _label(line: int, cells: list[str]) -> Label:
    if not all(cells):
        return unusable(line, _CLASS, "a runway with an empty corner")
    values = finite_numbers([cell.replace(",", ".") for cell in cells])
    # Corners in scan order cross by design, so putting them in order is nothing to report.
    return polygon_label(line, _CLASS, list(zip(values[::2], values[1::2], strict=True)))._replace(remark="")
