"""What a run's report shows of its compression."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import numpy as np

from jaxdet.compress.pruning import whole_graph
from jaxdet.evaluate import page
from jaxdet.evaluate.compression import Measured
from jaxdet.evaluate.plots import Line
from jaxdet.infer.model import Model

_COLUMNS = {
    "parameters": ("Parameters", "{:,}", 1),
    "flops": ("GFLOPs", "{:.3f}", 1e-9),
    "channels": ("Channels", "{:,}", 1),
    "blocks": ("Blocks", "{}", 1),
    "latency_ms": ("Latency", "{:.2f} ms", 1),
    "ap50": ("AP50", "{:.3f}", 1),
    "ap50_95": ("AP50-95", "{:.3f}", 1),
    "detection_probability": ("Detection probability", "{:.3f}", 1),
}


def sections(stages: Sequence[Measured], figures: Mapping[str, Any]) -> dict[str, str]:
    """`figures` are those of `compare`."""
    models = {stage.name: stage.model for stage in stages}
    base, chosen = stages[0].model, models[figures["chosen"]]
    scales = {name: _scales(model) for name, model in models.items() if not name.startswith("pruned")}
    before, after = _widths(base), _widths(chosen)
    layers = np.arange(len(before)) + 1
    widths: dict[str, Line] = {
        "before": (layers, list(before.values())),
        "kept": (layers, [after.get(name, 0) for name in before]),
    }
    rows = [("Layer", "Before", "Kept"), *((name, width, after.get(name, 0)) for name, width in before.items())]
    cards = [
        page.chart("|γ| of every channel, in rising order", scales, "Share of the channels"),
        page.chart("Channels in each layer", widths, "Layer"),
        page.card("Channels kept", f'<div class="scroll">{page.table(rows)}</div>'),
    ]
    return {"Compression": _verdict(figures) + _stage_table(figures["stages"]) + "<p></p>" + page.grid(cards)}


def _verdict(figures: Mapping[str, Any]) -> str:
    changes = "; ".join(
        f"{_COLUMNS[key][0]} {x['change']:+.3f} ({x['low']:+.3f} to {x['high']:+.3f})"
        for key, x in figures["accuracy"].items()
    )
    return (
        f"<p>The saved model is that of the stage <b>{escape(figures['chosen'])}</b>. It keeps "
        f"{figures['kept']['parameters']:.1%} of the parameters and runs {figures['speed_up']:.2f}× as fast. "
        f"Changes, with 95% bootstrap intervals over the validation images: {changes}.</p>"
    )


def _stage_table(stages: Mapping[str, Mapping[str, Any]]) -> str:
    rows = [
        (name, *(form.format(row[key] * unit) for key, (_, form, unit) in _COLUMNS.items()))
        for name, row in stages.items()
    ]
    table = page.table([("Stage", *(title for title, _, _ in _COLUMNS.values())), *rows])
    return page.card("Stages", f'<div class="scroll">{table}</div>')


def _widths(model: Model) -> dict[str, int]:
    return {node.name: node.width for node in whole_graph(model.detector).nodes if node.norm}


def _scales(model: Model) -> Line:
    scales = np.concatenate([model.variables["params"][name]["scale"] for name in _widths(model)])
    shares = np.linspace(0, 1, 201)
    return shares, np.quantile(np.abs(scales), shares)
