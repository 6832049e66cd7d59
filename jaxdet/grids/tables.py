"""A grid's results as CSV and Markdown, in which the user's text stays text."""

import csv
import html
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

from jaxdet.grids.file import Grid
from jaxdet.grids.results import Row, label_text, metrics_of


def cells_csv(rows: list[Row]) -> str:
    metrics = metrics_of(rows)
    header = [
        *rows[0].labels,
        "status",
        "seeds",
        *(f"{m}_{part}" for m in metrics for part in ("mean", "std")),
        "error",
    ]
    lines = [
        [*row.labels.values(), row.status, row.seeds, *(x for m in metrics for x in row.mean_and_spread(m)), row.error]
        for row in rows
    ]
    return _csv([header, *lines])


def runs_csv(rows: list[Row]) -> str:
    metrics, labels = metrics_of(rows), rows[0].labels
    header = [*labels, "seed", "status", *(f"{m}_measured" if m in labels else m for m in metrics), "training", "error"]
    lines = [
        [*row.labels.values(), run.seed, run.status, *map(run.figures.get, metrics), run.folder.name, run.error]
        for row in rows
        for run in row.outcomes
    ]
    return _csv([header, *lines])


def markdown(grid: Grid, rows: list[Row], metrics: Sequence[str]) -> str:
    header = [*rows[0].labels, *metrics, "seeds", "status"]
    lines = [
        [
            *row.labels.values(),
            *(_figure(row, metric) for metric in metrics),
            f"{row.seeds} of {len(row.outcomes)}",
            f"{row.status}: {row.error}" if row.error else row.status,
        ]
        for row in rows
    ]
    table = ["| " + " | ".join(map(_escaped, line)) + " |" for line in [header, ["---"] * len(header), *lines]]
    fixed = {name: value for name, value in grid.base.items() if name not in grid.axes} | grid.overrides
    settings = ", ".join(f"{name} = {label_text(value)}" for name, value in fixed.items())
    note = f"Recipe {grid.recipe}, {settings}. Mean ± standard deviation over seeds {', '.join(map(str, grid.seeds))}."
    if replaced := sorted(grid.overrides.keys() & set().union(*grid.variants.values())):
        note += f" The command line replaced the variants' {', '.join(replaced)}."
    if any(outcome.synthetic for row in rows for outcome in row.outcomes):
        note += " Synthetic data: these figures do not measure accuracy on real images."
    return "\n".join([f"# {_escaped(grid.path.stem)}", "", _escaped(note), "", *table, ""])


def _figure(row: Row, metric: str) -> str:
    mean, spread = row.mean_and_spread(metric)
    if mean is None:
        return ""
    decimals, count = 3 if abs(mean) < 10 else 1 if abs(mean) < 1000 else 0, len(row.values(metric))
    text = " ± ".join(f"{value:,.{decimals}f}" for value in (mean, spread) if value is not None)
    return text if count == row.seeds else f"{text} (n = {count})"


def _escaped(value: Any) -> str:
    # An underscore inside a word is no markup, and most field names have one.
    return html.escape(re.sub(r"[\\`*\[\]|~$#]|\b_+|_+\b", _backslashed, label_text(value)), quote=False)


def _backslashed(match: re.Match[str]) -> str:
    return "".join(f"\\{character}" for character in match[0])


def _csv(lines: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_csv_field, line) for line in lines)
    return text.getvalue()


def _csv_field(value: Any) -> str:
    if value is None:
        return ""
    if type(value) in (int, float):
        return f"{value:.12g}"
    text = label_text(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text  # a spreadsheet would run it
