"""A run's report: one HTML file that needs no network and runs no script."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from jaxdet.data.records import Record
from jaxdet.evaluate.examples import best_and_worst, pictures
from jaxdet.evaluate.matching import IOU_THRESHOLDS, Matches
from jaxdet.evaluate.metrics import RECALLS, image_counts, precision_curves
from jaxdet.evaluate.plots import COLOURS, Line, line_chart
from jaxdet.geometry import Objects

HEADLINES = {
    "ap50": ("AP50", "{:.3f}"),
    "ap50_95": ("AP50-95", "{:.3f}"),
    "detection_probability": ("Detection probability", "{:.3f}"),
    "precision": ("Precision", "{:.3f}"),
    "corner_error_px": ("Corner error", "{:.2f} px"),
    "centre_error_px": ("Centre error", "{:.2f} px"),
    "frames_per_second": ("Frames per second", "{:,.1f}"),
}
STYLE = """
* { box-sizing: border-box }
body { max-width: 1240px; margin: auto; padding: 32px 20px 56px; background: #f6f8fb; color: #0f172a;
  font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { margin: 0; font-size: 28px } h2 { margin: 36px 0 10px; font-size: 19px } h3 { margin: 0 0 6px; font-size: 15px }
p { margin: 8px 0 12px } p, small, th, .tile span { color: #556378; font-weight: 400 }
mark { display: inline-block; padding: 4px 12px; border-radius: 6px; background: #fef3c7; color: #78350f }
.grid { display: grid; gap: 12px; grid-template-columns: repeat(auto-fill, minmax(min(340px, 100%), 1fr)) }
.grid.tiles { grid-template-columns: repeat(auto-fit, minmax(156px, 1fr)); margin-top: 16px }
.grid.wide { grid-template-columns: repeat(auto-fill, minmax(min(480px, 100%), 1fr)) }
.card { margin: 0; padding: 12px 14px; border: 1px solid #e2e8f0; border-radius: 10px; background: #fff }
.tile { padding-right: 0 } .tile b { display: block; font-size: 27px; font-weight: 600 }
.tile span { font-size: 13px; white-space: nowrap }
img { display: block; width: 100% }
.views { display: grid; grid-template-columns: 4fr 3fr; gap: 6px; margin-bottom: 8px }
.views img { height: 100%; min-width: 0; object-fit: contain; border-radius: 4px; background: #0f172a }
.key { display: inline-block; margin-right: 14px }
.key i { display: inline-block; width: 14px; height: 3px; margin-right: 6px; vertical-align: middle }
.scroll { max-height: 310px; overflow: auto }
.columns { columns: 340px; gap: 12px } .columns .card { break-inside: avoid; margin-bottom: 12px }
table { width: 100%; border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: 3px 0 } th { text-align: left; min-width: 7em } td { padding-left: 12px; text-align: right }
tr + tr { border-top: 1px solid #eef2f6 }
"""


def write_report(
    path: str | Path,
    *,
    title: str,
    metrics: Mapping[str, Any],
    config: Mapping[str, Any],
    log: Sequence[Mapping[str, Any]],
    matches: Matches,
    records: Sequence[Record],
    detections: Sequence[Objects],
    class_names: Sequence[str],
    min_score: float,
    synthetic: bool,
) -> None:
    """Write the report of `detections` on `records`, whose pictures show those of `min_score` or more."""
    best, worst = best_and_worst(matches, min_score)
    key = (
        f"<p>Labels are cyan; detections with a score of {min_score:.2f} or more have their class's colour. "
        "Beside each image is a close view of the object that fared worst in it.</p>"
    )

    def examples(indices: list[int]) -> str:
        cards = [_example(records[index], detections[index], matches, index, min_score) for index in indices]
        return key + _grid(cards, "grid wide") if cards else ""

    others = {name: value for name, value in metrics.items() if name not in (*HEADLINES, "ap50_by_class")}
    sections = {
        "Training": _grid(_training_charts(log)),
        "Precision against recall": _grid(_precision_cards(matches, class_names)),
        "Best predictions, from each part of the set": examples(best),
        "Worst predictions": examples(worst),
        "Run and configuration": _grid([*_settings("Run", others), *_settings("Configuration", config)], "columns"),
    }
    body = "\n".join(f"<h2>{heading}</h2>\n{content}" for heading, content in sections.items() if content)
    page = (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{STYLE}</style></head>\n"
        f"<body><h1>{escape(title)}</h1>\n{_headlines(metrics, matches, synthetic)}\n{body}</body></html>\n"
    )
    Path(path).write_text(page, encoding="utf-8", errors="replace")  # file names need not be valid Unicode


def _headlines(metrics: Mapping[str, Any], matches: Matches, synthetic: bool) -> str:
    tiles = [
        f'<div class="card tile"><span>{name}</span><b>{form.format(metrics[key])}</b></div>'
        for key, (name, form) in HEADLINES.items()
        if metrics.get(key) is not None
    ]
    mark = "<mark><b>Synthetic data.</b> These figures do not measure accuracy on real images.</mark>"
    return (
        f"<p>Images evaluated: {len(matches.label_counts):,}. Labels: {matches.label_counts.sum():,}.</p>"
        f"{mark if synthetic else ''}{_grid(tiles, 'grid tiles')}"
        f"<p><small>AP is COCO's 101-point average, by {'box' if matches.corner_errors is None else 'polygon'} IoU. "
        "Detection probability, precision and errors count detections with a score of 0.5 or more, matched at IoU 0.5."
        "</small></p>"
    )


def _training_charts(log: Sequence[Mapping[str, Any]]) -> list[str]:
    def lines(prefix: str) -> dict[str, Line]:
        series: dict[str, dict[int, float]] = {}
        for row in log:
            for key, value in row.items():
                if key.startswith(prefix) and value is not None:
                    series.setdefault(key, {})[row["step"]] = value  # a resumed run may repeat steps
        return {key: _thinned(np.array(sorted(points.items()), float)) for key, points in sorted(series.items())}

    return [
        _chart("Loss", lines("loss"), "Step", logarithmic=True),
        _chart("Validation", lines("val_ap"), "Step", fractions=True),
        _chart("Learning rate", lines("learning_rate"), "Step"),
    ]


def _thinned(points: np.ndarray, limit: int = 400) -> Line:
    """At most `limit` means of neighbouring points."""
    x, y = np.transpose([part.mean(0) for part in np.array_split(points, min(limit, len(points)))])
    return x, y


def _precision_cards(matches: Matches, class_names: Sequence[str]) -> list[str]:
    curves = precision_curves(matches)
    if not curves:
        return []
    counts = dict(zip(class_names, matches.label_counts.sum(0).tolist(), strict=True))
    names = sorted(curves, key=lambda name: -counts[name])
    mean = np.mean(list(curves.values()), 0)
    by_iou: dict[str, Line] = {f"IoU {IOU_THRESHOLDS[row]:.2f}": (RECALLS, mean[row]) for row in (0, 5, 8)}
    rows = [(name, counts[name], f"{curves[name][0].mean():.3f}", f"{curves[name].mean():.3f}") for name in names]
    table = _table([("Class", "Labels", "AP50", "AP50-95"), *rows])
    return [
        _chart(
            "Each class, at IoU 0.5", {name: (RECALLS, curves[name][0]) for name in names}, "Recall", fractions=True
        ),
        _chart("Mean of the classes", by_iou, "Recall", fractions=True),
        _card("Average precision", f'<div class="scroll">{table}</div>'),
    ]


def _example(record: Record, detections: Objects, matches: Matches, index: int, min_score: float) -> str:
    views = pictures(record, detections, matches, index, min_score)
    found, missed, false_alarms = (counts[index] for counts in image_counts(matches, min_score))
    facts = f"Found {found} of {found + missed} · false alarms {false_alarms}"
    if found:
        hits = (matches.images == index) & matches.hits[0] & (matches.scores >= min_score)
        facts += f" · IoU {matches.ious[hits].mean():.2f}"
        if matches.corner_errors is not None:
            facts += f" · corner error {matches.corner_errors[hits].mean():.1f} px"
    return (
        f'<figure class="card"><div class="views">{"".join(_image(view, "jpeg", record.name) for view in views)}</div>'
        f"<figcaption>{escape(record.name)}<br><small>{facts}</small></figcaption></figure>"
    )


def _settings(heading: str, values: Mapping[str, Any], prefix: str = "") -> list[str]:
    """A card of the plain values, then the cards of each nested mapping, headed by its dotted path."""
    plain = [(key, value) for key, value in values.items() if not isinstance(value, Mapping)]
    cards = [_card(heading, _table(plain))] if plain else []
    for key, value in values.items():
        if isinstance(value, Mapping):
            cards += _settings(f"{prefix}{key}", value, f"{prefix}{key}.")
    return cards


def _chart(heading: str, lines: Mapping[str, Line], x_label: str, **options: bool) -> str:
    if not lines:
        return ""
    legend = "".join(
        f'<span class="key"><i style="background: {colour}"></i>{escape(name)}</span>'
        for name, colour in zip(lines, COLOURS, strict=False)
    )
    if len(lines) > len(COLOURS):
        legend += f"({len(lines) - len(COLOURS)} more not drawn)"
    svg = line_chart(list(lines.values()), x_label, **options)
    return _card(heading, f"{_image(svg, 'svg+xml', heading)}<small>{legend}</small>")


def _table(rows: Iterable[Sequence[Any]]) -> str:
    cells = (f"<th>{_text(name)}</th>" + "".join(f"<td>{_text(cell)}</td>" for cell in rest) for name, *rest in rows)
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in cells)}</table>"


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return f"{value:,}" if type(value) is int else escape(str(value))


def _image(data: bytes, kind: str, description: str) -> str:
    return f'<img alt="{escape(description)}" src="data:image/{kind};base64,{base64.b64encode(data).decode()}">'


def _card(heading: str, content: str) -> str:
    return f'<div class="card"><h3>{escape(heading)}</h3>{content}</div>'


def _grid(cards: Sequence[str], layout: str = "grid") -> str:
    return f'<div class="{layout}">{"".join(cards)}</div>' if any(cards) else ""
