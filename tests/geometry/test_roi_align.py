import itertools

import jax
import numpy as np
import pytest

from jaxdet.geometry.roi_align import Pyramid, pyramid_align, roi_align


def naive(features, box, size, stride, samples, reduce):
    """Point by point, as a sum of tent functions over the whole map."""
    height, width, channels = features.shape
    x0, y0, x1, y1 = np.float64(box) / stride - 0.5
    count = size * samples
    points = np.zeros((count, count, channels))
    for row, column in itertools.product(range(count), repeat=2):
        y, x = y0 + (y1 - y0) * (row + 0.5) / count, x0 + (x1 - x0) * (column + 0.5) / count
        if -1 <= y <= height and -1 <= x <= width:
            down, across = (
                np.maximum(1 - abs(np.arange(n) - np.clip(v, 0, n - 1)), 0) for v, n in ((y, height), (x, width))
            )
            points[row, column] = np.einsum("h,w,hwc", down, across, features)
    return getattr(np, reduce)(points.reshape(size, samples, size, samples, channels), (1, 3))


def random_boxes(rng, count):
    """Some leave a 48×36 image, and one has no area."""
    corners = rng.uniform(-12, 44, (count, 2))
    return np.float32(np.concatenate([corners, corners + rng.uniform(0, 30, (count, 2)) * np.c_[:count].clip(0, 1)], 1))


@pytest.mark.parametrize(("samples", "reduce"), [(1, "mean"), (2, "mean"), (2, "max")])
def test_it_agrees_with_a_naive_version(samples, reduce):
    rng = np.random.default_rng(samples)
    features, boxes = np.float32(rng.normal(size=(9, 12, 3))), random_boxes(rng, 12)
    pooled = jax.jit(roi_align, static_argnums=(2, 3, 4, 5))(features, boxes, 3, 4, samples, reduce)
    np.testing.assert_allclose(pooled, [naive(features, box, 3, 4, samples, reduce) for box in boxes], atol=1e-4)


def test_each_box_reads_its_own_level():
    rng = np.random.default_rng(0)
    maps = [np.float32(rng.normal(size=(*sides, 2))) for sides in ((8, 12), (4, 6), (2, 3))]
    boxes, levels = random_boxes(rng, 9), np.arange(9) % 3
    pooled = jax.jit(lambda maps: pyramid_align(Pyramid.of(maps, [4, 8, 16]), boxes, levels, 2, 2, "mean"))(maps)
    expected = [naive(maps[level], box, 2, 4 << level, 2, "mean") for box, level in zip(boxes, levels, strict=True)]
    np.testing.assert_allclose(pooled, expected, atol=1e-4)
