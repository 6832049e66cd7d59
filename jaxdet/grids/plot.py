"""A grid's results as a picture."""

import io
import textwrap
import warnings
from collections.abc import Sequence

import matplotlib
from matplotlib.figure import Figure

from jaxdet.grids.results import Row, label_text

_STYLE = {"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none", "font.size": 9}
_COLOUR, _GREY = "#2563eb", "#94a3b8"
_LABEL_WIDTH, _LABEL_LINES = 44, 2


def plot(rows: list[Row], metrics: Sequence[str]) -> dict[str, bytes]:
    """A panel for each metric, as PNG and as SVG, which leaves fonts to the viewer and so shows any script."""
    pictures = {}
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = _figure(rows, metrics or ["no figures yet"])
        for kind in "png", "svg":
            file = io.BytesIO()
            figure.savefig(file, format=kind, dpi=120)
            pictures[kind] = file.getvalue()
    return pictures


def _figure(rows: list[Row], metrics: Sequence[str]) -> Figure:
    figure = Figure(figsize=(3.2 + 2.1 * len(metrics), 1.2 + 0.34 * len(rows)), layout="constrained")
    panels = figure.subplots(1, len(metrics), squeeze=False)[0]
    for axes, metric in zip(panels, metrics, strict=True):
        for y, row in enumerate(rows):
            mean, spread = row.mean_and_spread(metric)
            if mean is not None:
                axes.plot(values := row.values(metric), [y] * len(values), "|", color=_GREY, markersize=11)
                axes.errorbar(mean, y, xerr=spread, fmt="o", color=_COLOUR, markersize=5)
        axes.set(title=_wrapped(metric), yticks=[], ylim=(len(rows) - 0.5, -0.5))
        axes.locator_params(axis="x", nbins=3)
        axes.ticklabel_format(axis="x", useOffset=False)
        axes.tick_params(length=0)
        axes.grid(axis="x", color="#e2e8f0")
        axes.spines[:].set_color("#e2e8f0")
    panels[0].set_yticks(range(len(rows)), [_row_label(row) for row in rows])
    figure.suptitle(_wrapped(" / ".join(rows[0].labels)), x=0.01, ha="left")
    figure.supxlabel("Mean and standard deviation; a grey mark for each seed", fontsize=9)
    return figure


def _row_label(row: Row) -> str:
    name = _wrapped(" / ".join(map(label_text, row.labels.values())) or "base")
    return name if row.status == "finished" else f"{name} ({row.status})"


def _wrapped(text: str) -> str:
    return textwrap.fill(label_text(text), _LABEL_WIDTH, max_lines=_LABEL_LINES, placeholder="…")
