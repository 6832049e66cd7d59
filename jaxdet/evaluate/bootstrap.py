"""How much of the difference between two models' figures is the luck of the images."""

from typing import Literal

import numpy as np

from jaxdet.evaluate.matching import Matches
from jaxdet.evaluate.metrics import RECALLS, image_counts

Key = Literal["ap50", "ap50_95", "detection_probability"]

RESAMPLES = 500


def difference_interval(before: Matches, after: Matches, key: Key, seed: int = 0) -> tuple[float, float]:
    """The 95% interval of `after`'s figure less `before`'s. Both see the same images, drawn with replacement."""
    images = len(before.label_counts)
    if len(after.label_counts) != images:
        raise ValueError(f"one model was matched on {images} images, and the other on {len(after.label_counts)}")
    weights = np.random.default_rng(seed).multinomial(images, np.full(images, 1 / images), RESAMPLES)
    low, high = np.quantile(resampled(after, weights, key) - resampled(before, weights, key), [0.025, 0.975])
    return float(low), float(high)


def resampled(matches: Matches, weights: np.ndarray, key: Key) -> np.ndarray:
    """[R]: `summarise`'s figure for each of R sets, which hold each image as often as `weights` [R, images] says."""
    label_counts = weights @ matches.label_counts
    if key == "detection_probability":
        return weights @ image_counts(matches, 0.5)[0] / label_counts.sum(1).clip(1)
    thresholds = {"ap50": 1, "ap50_95": len(matches.hits)}[key]
    total, weights = np.zeros(len(weights)), weights.astype(np.float32)
    for index in np.unique(matches.classes):
        for hits, ignored in zip(matches.hits[:thresholds], matches.ignored, strict=False):
            own = (matches.classes == index) & ~ignored
            total += _average_precisions(matches.images[own], hits[own], weights, label_counts[:, index])
    return total / thresholds / np.count_nonzero(label_counts, axis=1).clip(1)


def _average_precisions(images: np.ndarray, hits: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[R], of one class's detections, best first. Precision peaks only at hits, so only their ranks are worked out."""
    since_last_hit = np.zeros((hits.sum() + 1, weights.shape[1]), np.float32)
    np.add.at(since_last_hit, (np.cumsum(hits) - hits, images), 1)
    ranks = (weights @ since_last_hit[:-1].T).cumsum(1)
    correct = weights[:, images[hits]].cumsum(1)
    envelope = np.maximum.accumulate((correct / ranks.clip(1))[:, ::-1], 1)[:, ::-1]
    recalls_reached = np.searchsorted(RECALLS, correct / labels.clip(1)[:, None], "right")
    return (envelope * np.diff(recalls_reached, prepend=0)).sum(1) / len(RECALLS)
