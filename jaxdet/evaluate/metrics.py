"""Figures computed from matched detections."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxdet.evaluate.matching import Matches, Tally

RECALLS = np.linspace(0, 1, 101)
SCORE_THRESHOLDS = np.arange(5, 100) / 100


def summarise(matches: Matches, min_score: float = 0.5) -> dict[str, Any]:
    """COCO's AP over all detections; the other figures count those of `min_score` or more, matched at IoU 0.5.

    Beside the figures of masks stand those of their boxes, as `box_ap50` and so on.
    """
    by_class = _average_precisions(matches)
    table = np.array(list(by_class.values()) or [np.zeros(1)])
    confident = counted(matches, min_score)
    correct = confident & matches.hits[0]

    def mean_error(errors: np.ndarray | None) -> float | None:
        return round(float(errors[correct].mean()), 3) if errors is not None and correct.any() else None

    return {
        "ap50": round(float(table[:, 0].mean()), 4),
        "ap50_95": round(float(table.mean()), 4),
        "detection_probability": round(float(correct.sum() / max(matches.label_counts.sum(), 1)), 4),
        "precision": round(float(correct.sum() / max(confident.sum(), 1)), 4),
        "corner_error_px": mean_error(matches.corner_errors),
        "centre_error_px": mean_error(matches.centre_errors),
        "ap50_by_class": {name: round(float(row[0]), 4) for name, row in by_class.items()},
        **(_of_boxes(summarise(matches.of_boxes, min_score)) if matches.of_boxes else {}),
    }


def breakdown(matches: Matches) -> dict[str, dict[str, Any]]:
    """The rest of the figures by class, and those by size. A class or a size with no label is left out."""
    by_class = _average_precisions(matches)
    counts = dict(zip(matches.class_names, matches.label_counts.sum(0).tolist(), strict=True))
    sizes = {size: tally for size, tally in matches.by_size.items() if tally.label_counts.any()}
    by_size = {size: np.mean(list(_average_precisions(matches, tally).values()), 0) for size, tally in sizes.items()}
    return {
        "ap50_95_by_class": {name: round(float(row.mean()), 4) for name, row in by_class.items()},
        "labels_by_class": {name: counts[name] for name in by_class},
        "ap50_by_size": {size: round(float(row[0]), 4) for size, row in by_size.items()},
        "ap50_95_by_size": {size: round(float(row.mean()), 4) for size, row in by_size.items()},
        "labels_by_size": {size: int(tally.label_counts.sum()) for size, tally in sizes.items()},
        **(_of_boxes(breakdown(matches.of_boxes)) if matches.of_boxes else {}),
    }


def _of_boxes(figures: Mapping[str, Any]) -> dict[str, Any]:
    """Less the counts of labels, which are the masks', and the errors of quads."""
    return {f"box_{key}": value for key, value in figures.items() if "labels" not in key and "error" not in key}


def counted(matches: Matches, min_score: float) -> np.ndarray:
    """Which detections score `min_score` or more, and are hits or false alarms at IoU 0.5."""
    return (matches.scores >= min_score) & ~matches.ignored[0]


def centre_errors(matches: Matches, min_score: float = 0.5) -> dict[str, float] | None:
    """The mean centre error of each class that was found, in pixels; None but for quads."""
    if matches.centre_errors is None:
        return None
    correct = (matches.scores >= min_score) & matches.hits[0]
    return {
        matches.class_names[index]: round(float(matches.centre_errors[correct & (matches.classes == index)].mean()), 3)
        for index in np.unique(matches.classes[correct])
    }


def precision_curves(matches: Matches, tally: Tally | None = None) -> dict[str, np.ndarray]:
    """For each class that has labels, [IoU thresholds, RECALLS]: the best precision at that recall or beyond.

    Of all objects, or of those of one of `matches.by_size`.
    """
    label_counts, hits, ignored = tally or Tally(matches.label_counts.sum(0), matches.hits, matches.ignored)
    curves = {}
    for index in np.flatnonzero(label_counts):
        own = np.flatnonzero(matches.classes == index)
        rows = zip(hits.take(own, 1), ~ignored.take(own, 1), strict=True)
        name, count = matches.class_names[index], label_counts[index]
        curves[name] = np.array([_precision_curve(row[kept], count) for row, kept in rows])
    return dict(sorted(curves.items()))


def _average_precisions(matches: Matches, tally: Tally | None = None) -> dict[str, np.ndarray]:
    return {name: curves.mean(-1) for name, curves in precision_curves(matches, tally).items()}


def _precision_curve(hits: np.ndarray, label_count: int) -> np.ndarray:
    # Precision peaks only at hits, so the misses between them need not be visited.
    ranks = np.flatnonzero(hits) + 1
    correct = np.arange(1, len(ranks) + 1)
    envelope = np.maximum.accumulate(np.append(correct / ranks, 0.0)[::-1])[::-1]
    return envelope[np.searchsorted(correct / label_count, RECALLS)]


def best_threshold(matches: Matches) -> float:
    """The middle of the range of score thresholds whose F1, at IoU 0.5, is within noise of the best.

    The best threshold itself tends to sit just above the strongest false alarm or just below the weakest hit, where a
    small shift in the scores of unseen images costs the most.
    """
    if not matches.hits[0].any():
        return 0.5
    label_count = matches.label_counts.sum()
    scores, hits = matches.scores[~matches.ignored[0]], matches.hits[0, ~matches.ignored[0]]
    kept = np.searchsorted(-scores, -SCORE_THRESHOLDS, "right")
    f1 = 2 * np.append(0, np.cumsum(hits))[kept] / (kept + label_count)
    peak, best = f1.argmax(), f1.max()
    if best == 0:
        return float(SCORE_THRESHOLDS[0])
    # A binomial standard error, kept above zero at F1 = 1, and capped so that a handful of labels still decide.
    noise = min(np.sqrt((best * (1 - best) + 1 / label_count) / label_count), 0.02 * best)
    worse = np.flatnonzero(f1 < best - noise)
    low, high = worse[worse < peak].max(initial=-1) + 1, worse[worse > peak].min(initial=len(f1)) - 1
    return float(SCORE_THRESHOLDS[(low + high) // 2])


def image_counts(matches: Matches, min_score: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each image, the labels found, the labels missed and the false alarms, at IoU 0.5."""
    confident = counted(matches, min_score)
    found, false_alarms = (
        np.bincount(matches.images[confident & rows], minlength=len(matches.label_counts))
        for rows in (matches.hits[0], ~matches.hits[0])
    )
    return found, matches.label_counts.sum(1) - found, false_alarms


def image_quality(matches: Matches, min_score: float) -> np.ndarray:
    """For each image, F1 with every hit weighed by its IoU: from 0 to 1, which an image rightly left empty gets."""
    found, missed, false_alarms = image_counts(matches, min_score)
    overlap = np.bincount(matches.images, matches.ious * (matches.scores >= min_score), len(found))
    attempts = found + (missed + false_alarms) / 2
    return np.divide(overlap, attempts, out=np.ones(len(found)), where=attempts > 0)
