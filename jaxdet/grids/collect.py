"""Writing a grid's results into its folder."""

import logging
from pathlib import Path

import filelock

from jaxdet.data.files import write_atomically
from jaxdet.errors import require
from jaxdet.grids import tables
from jaxdet.grids.file import Grid
from jaxdet.grids.results import gather, metrics_of
from jaxdet.grids.settings import suggestion
from jaxdet.grids.training import Run

_HEADLINES = "ap50", "ap50_95", "detection_probability", "precision", "corner_error_px", "frames_per_second"
_log = logging.getLogger(__name__)


def prepare(out: Path, runs: list[Run]) -> None:
    """Make the folder, unless that would overwrite results of another kind, and say what in it is out of date."""
    foreign = any(out.glob("results.*")) or (out / "runs.csv").exists()
    require(not foreign or (out / "trainings").is_dir(), f"{out}: holds results that are not a grid's; change --out")
    (out / "trainings").mkdir(parents=True, exist_ok=True)
    if others := set(out.glob("trainings/seed*")) - {run.training.folder for run in runs}:
        _log.warning("%s: trainings of other settings or data are kept, but not reported (%d)", out, len(others))


def collect(grid: Grid, runs: list[Run], out: Path) -> str:
    """Write the tables and the plot from whatever has finished. Returns the Markdown."""
    from jaxdet.grids.plot import plot  # its plotting library would delay the checks

    with filelock.FileLock(out / ".lock"):  # the tasks of a job array may end together
        rows = gather(grid, runs)
        known = metrics_of(rows)
        for name in grid.metrics:
            if known and name not in known:
                _log.warning("%s: no run has the metric %r%s", grid.path, name, suggestion(name, known))
        shown = [name for name in grid.metrics or _HEADLINES if name in known] or known[: len(_HEADLINES)]
        page = tables.markdown(grid, rows, shown)
        texts = {"results.csv": tables.cells_csv(rows), "runs.csv": tables.runs_csv(rows), "results.md": page}
        for name, text in texts.items():
            write_atomically(out / name, text.encode())
        for kind, picture in plot(rows, shown).items():
            write_atomically(out / f"results.{kind}", picture)
    return page
