"""The figures of a grid's runs, gathered by cell."""

import math
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from jaxdet.grids.file import Grid
from jaxdet.grids.settings import flatten
from jaxdet.grids.training import Run


class Outcome(NamedTuple):
    """Of one run."""

    seed: int
    status: str
    figures: dict[str, float]
    synthetic: bool
    error: str
    folder: Path


@dataclass(frozen=True)
class Row:
    """One cell."""

    labels: dict[str, Any]
    outcomes: list[Outcome]

    @property
    def status(self) -> str:
        """The worst of its runs'."""
        return min((outcome.status for outcome in self.outcomes), key=["failed", "unfinished", "finished"].index)

    @property
    def seeds(self) -> int:
        """How many have finished."""
        return sum(outcome.status == "finished" for outcome in self.outcomes)

    @property
    def error(self) -> str:
        return "; ".join(dict.fromkeys(outcome.error for outcome in self.outcomes if outcome.error))

    def values(self, metric: str) -> list[float]:
        return [outcome.figures[metric] for outcome in self.outcomes if metric in outcome.figures]

    def mean_and_spread(self, metric: str) -> tuple[float | None, float | None]:
        """The spread is the sample standard deviation, which one seed does not have."""
        values = self.values(metric)
        return statistics.fmean(values) if values else None, statistics.stdev(values) if len(values) > 1 else None


def gather(grid: Grid, runs: list[Run]) -> list[Row]:
    rows = [Row(cell.labels, []) for cell in grid.cells()]
    for run in runs:
        rows[run.cell].outcomes.append(_outcome(run))
    return rows


def metrics_of(rows: list[Row]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for outcome in row.outcomes for name in outcome.figures))


def label_text(value: Any) -> str:
    """A label on one line, with booleans as the grid file has them."""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return "".join(character if character.isprintable() else " " for character in text)


def _outcome(run: Run) -> Outcome:
    scores, failure = run.training.scores(run.key), run.training.failure
    status = "finished" if scores is not None else "failed" if failure.exists() else "unfinished"
    flat = flatten(scores or {})
    figures = {name: value for name, value in flat.items() if type(value) in (int, float) and math.isfinite(value)}
    error = failure.read_text("utf-8") if status == "failed" else ""
    return Outcome(run.seed, status, figures, bool(flat.get("synthetic")), error, run.training.folder)
