"""Line charts, as SVG. They hold no names: legends are left to the page, which can show any text as it is."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike

COLOURS = ("#2563eb", "#ea580c", "#059669", "#9333ea", "#db2777", "#0891b2", "#a16207", "#65a30d", "#dc2626", "#475569")
Line = tuple[ArrayLike, ArrayLike]  # x, y


def line_chart(lines: Sequence[Line], x_label: str, *, fractions: bool = False, logarithmic: bool = False) -> bytes:
    """A line in each of COLOURS. `fractions` fixes y to 0..1; `logarithmic` applies where y spans a decade or more."""
    figure = Figure(figsize=(4.6, 3))
    axes = figure.add_axes((0.14, 0.15, 0.83, 0.82))
    for index, ((x, y), colour) in enumerate(zip(lines, COLOURS, strict=False)):
        marker = "o" if np.size(x) <= 20 else ""
        axes.plot(x, y, color=colour, linewidth=1.5, marker=marker, markersize=3.5, zorder=20 - index)
    low, high = axes.dataLim.minposy, axes.dataLim.y1
    if logarithmic and high >= 10 * low:
        axes.set_yscale("log", nonpositive="mask")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
        axes.yaxis.set_minor_locator(NullLocator())
    if fractions:
        axes.set_ylim(-0.02, 1.02)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=axes.dataLim.x1 > 1))
    axes.xaxis.set_major_formatter("{x:,.10g}")
    axes.yaxis.set_major_formatter("{x:.4g}")
    axes.set_xlabel(x_label, color="#64748b")
    axes.tick_params(length=0, labelcolor="#64748b", labelsize=9)
    axes.grid(color="#e2e8f0")
    axes.spines[:].set_visible(False)
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", transparent=True, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return svg.getvalue()
