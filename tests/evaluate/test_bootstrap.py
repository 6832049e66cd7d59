import dataclasses

import numpy as np
import pytest

from jaxdet.evaluate.bootstrap import difference_interval, resampled
from jaxdet.evaluate.matching import match
from jaxdet.evaluate.metrics import summarise
from jaxdet.geometry import Objects

NAMES, KEYS = ("common", "rare"), ("ap50", "ap50_95", "detection_probability")
SQUARE = np.array([[0, 0], [20, 0], [20, 20], [0, 20]])


def scenes(images, noise):
    rng = np.random.default_rng(0)
    labels, detections = [], []
    for count in rng.integers(0, 6, images):
        quads, classes = SQUARE + rng.uniform(0, 200, (count, 1, 2)), rng.random(count) < 0.05
        labels.append(Objects.from_quads(quads, classes))
        found = Objects.from_quads(quads.repeat(2, 0) + noise * rng.normal(size=(2 * count, 1, 2)), classes.repeat(2))
        detections.append(dataclasses.replace(found, scores=rng.random(2 * count), quads=None))
    return labels, detections


def test_a_resample_scores_as_the_set_of_its_repeated_images():
    labels, detections = scenes(12, 3)
    draws = np.random.default_rng(1).integers(12, size=(8, 12))
    weights = np.array([np.bincount(draw, minlength=12) for draw in draws])
    expected = [summarise(match([labels[i] for i in draw], [detections[i] for i in draw], NAMES)) for draw in draws]
    for key in KEYS:
        found = resampled(match(labels, detections, NAMES), weights, key)
        np.testing.assert_allclose(found, [figures[key] for figures in expected], atol=1e-4)


@pytest.mark.parametrize("key", KEYS)
def test_the_interval_is_paired_seeded_and_holds_the_difference(key):
    good, bad = (match(*scenes(100, noise), NAMES) for noise in (1, 6))
    low, high = difference_interval(good, bad, key)
    assert low < summarise(bad)[key] - summarise(good)[key] < high < 0
    assert difference_interval(good, bad, key) == (low, high)
    assert difference_interval(bad, bad, key) == (0, 0)
