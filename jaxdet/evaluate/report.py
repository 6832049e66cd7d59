"""A run's report: one HTML file that needs no network and runs no script."""

from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from jaxdet.data.records import Record
from jaxdet.evaluate import page
from jaxdet.evaluate.examples import best_and_worst, pictures
from jaxdet.evaluate.matching import IOU_THRESHOLDS, Matches
from jaxdet.evaluate.metrics import RECALLS, breakdown, image_counts, precision_curves, summarise
from jaxdet.evaluate.plots import Line
from jaxdet.geometry import Objects

HEADLINES = {
    "ap50": ("AP50", "{:.3f}"),
    "ap50_95": ("AP50-95", "{:.3f}"),
    "box_ap50": ("Box AP50", "{:.3f}"),
    "box_ap50_95": ("Box AP50-95", "{:.3f}"),
    "proposal_recall": ("Proposal recall", "{:.3f}"),
    "detection_probability": ("Detection probability", "{:.3f}"),
    "precision": ("Precision", "{:.3f}"),
    "corner_error_px": ("Corner error", "{:.2f} px"),
    "centre_error_px": ("Centre error", "{:.2f} px"),
    "frames_per_second": ("Frames per second", "{:,.1f}"),
}
COLUMNS = {
    "ap50": "AP50",
    "ap50_95": "AP50-95",
    "box_ap50": "Box AP50",
    "box_ap50_95": "Box AP50-95",
    "proposal_recall": "Proposed",
}
SIZE_NAMES = {"small": "Small, up to 32² px", "medium": "Medium", "large": "Large, from 96² px"}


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
    anchor_fit: Mapping[str, Sequence[float]] | None = None,
    more_sections: Mapping[str, str] = {},
) -> None:
    """Write the report of `detections` on `records`, whose pictures show those of `min_score` or more.

    `anchor_fit` has, for each way of seeding the anchors' clustering, its mean IoU with 1, 2, ... anchors.
    `more_sections` are ready HTML by heading, and come first.
    """
    best, worst = best_and_worst(matches, min_score)
    difficult = ", difficult ones grey" if any(record.difficult is not None for record in records) else ""
    crowds = ", crowds grey" if any(record.crowds for record in records) else ""
    partner = " Below them is the infrared partner." if any(record.read_infrared for record in records) else ""
    key = (
        f"<p>Labels are cyan{difficult}{crowds}; detections with a score of {min_score:.2f} or more have their class's "
        f"colour. Beside each image is a close view of the object that fared worst in it.{partner}</p>"
    )

    def examples(indices: list[int]) -> str:
        cards = [_example(records[index], detections[index], matches, index, min_score) for index in indices]
        return key + page.grid(cards, "grid wide") if cards else ""

    parts = {**metrics, **breakdown(matches), **summarise(matches)}
    tabulated = [f"{key}_by_{kind}" for key in ("labels", *COLUMNS) for kind in ("class", "size")]
    others = {name: value for name, value in metrics.items() if name not in (*HEADLINES, *tabulated)}
    sections = {
        **more_sections,
        "Training": page.grid(_training_charts(log)),
        "Precision against recall": page.grid(_precision_cards(matches, class_names)),
        "By class and by size": page.grid(_breakdown_cards(parts), "grid wide" if matches.of_boxes else "grid"),
        "Anchors": page.grid([_anchor_chart(anchor_fit or {})]),
        "Best predictions, from each part of the set": examples(best),
        "Worst predictions": examples(worst),
        "Run and configuration": page.grid(
            [*page.settings("Run", others), *page.settings("Configuration", config)], "columns"
        ),
    }
    text = page.document(title, _headlines(metrics, matches, synthetic), sections)
    Path(path).write_text(text, encoding="utf-8", errors="replace")  # file names need not be valid Unicode


def _headlines(metrics: Mapping[str, Any], matches: Matches, synthetic: bool) -> str:
    tiles = [
        f'<div class="card tile"><span>{name}</span><b>{form.format(metrics[key])}</b></div>'
        for key, (name, form) in HEADLINES.items()
        if metrics.get(key) is not None
    ]
    mark = "<mark><b>Synthetic data.</b> These figures do not measure accuracy on real images.</mark>"
    return (
        f"<p>Images evaluated: {len(matches.label_counts):,}. Labels: {matches.label_counts.sum():,}.</p>"
        f"{mark if synthetic else ''}{page.grid(tiles, 'grid tiles')}"
        f"<p><small>AP is COCO's 101-point average, by {matches.shape.replace('quad', 'polygon')} IoU. "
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
        page.chart("Loss", lines("loss"), "Step", logarithmic=True),
        page.chart("Validation", lines("val_ap"), "Step", fractions=True),
        page.chart("Learning rate", lines("learning_rate"), "Step"),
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
    return [
        page.chart(
            "Each class, at IoU 0.5", {name: (RECALLS, curves[name][0]) for name in names}, "Recall", fractions=True
        ),
        page.chart("Mean of the classes", by_iou, "Recall", fractions=True),
    ]


def _breakdown_cards(figures: Mapping[str, Any]) -> list[str]:
    def card(kind: str, titles: Mapping[str, str]) -> str:
        counts = figures[f"labels_by_{kind}"]
        columns = {name: figures[f"{key}_by_{kind}"] for key, name in COLUMNS.items() if f"{key}_by_{kind}" in figures}
        rows = [(title, counts[key], *(f"{x[key]:.3f}" for x in columns.values())) for key, title in titles.items()]
        table = page.table([(kind.title(), "Labels", *columns), *rows])
        return page.card(f"Average precision by {kind}", f'<div class="scroll">{table}</div>') if rows else ""

    counts = figures["labels_by_class"]
    return [
        card("class", {name: name for name in sorted(counts, key=lambda name: -counts[name])}),
        card("size", {size: SIZE_NAMES[size] for size in figures["labels_by_size"]}),
    ]


def _anchor_chart(fit: Mapping[str, Sequence[float]]) -> str:
    lines: dict[str, Line] = {name: (np.arange(len(ious)) + 1, ious) for name, ious in fit.items() if len(ious)}
    return page.chart("Mean IoU of a label and its best anchor", lines, "Anchors, k")


def _example(record: Record, detections: Objects, matches: Matches, index: int, min_score: float) -> str:
    views, (width, height) = pictures(record, detections, matches, index, min_score)
    found, missed, false_alarms = (counts[index] for counts in image_counts(matches, min_score))
    facts = f"Found {found} of {found + missed} · false alarms {false_alarms}"
    if found:
        hits = (matches.images == index) & matches.hits[0] & (matches.scores >= min_score)
        facts += f" · IoU {matches.ious[hits].mean():.2f}"
        if matches.corner_errors is not None:
            facts += f" · corner error {matches.corner_errors[hits].mean():.1f} px"
    if width < record.size[1] or height < record.size[0]:
        facts += f" · showing {width:,}×{height:,} of {record.size[1]:,}×{record.size[0]:,} px"
    images = "".join(page.image(view, "jpeg", record.name) for view in views)
    return (
        f'<figure class="card"><div class="views">{images}</div>'
        f"<figcaption>{escape(record.name)}<br><small>{facts}</small></figcaption></figure>"
    )
