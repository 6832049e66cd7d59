import jax
import numpy as np
import pytest

from jaxdet.geometry import (
    box_giou,
    box_iou,
    box_to_quad,
    paired_box_ciou,
    paired_box_giou,
    paired_box_iou,
    quad_to_box,
)


def test_iou_agrees_with_shapely(rng, shapely_iou):
    boxes = np.sort(rng.uniform(-50, 50, (30, 2, 2)), 1).reshape(-1, 4)
    quads = np.asarray(box_to_quad(boxes))
    np.testing.assert_allclose(box_iou(boxes[:10], boxes), shapely_iou(quads[:10, None], quads), atol=1e-6)


def test_giou_of_equal_overlapping_touching_and_distant_boxes():
    others = [[0, 0, 2, 2], [1, 1, 3, 3], [2, 0, 4, 2], [8, 0, 10, 2]]
    expected = [1, 1 / 7 - 2 / 9, 0, -0.6]
    np.testing.assert_allclose(box_giou([[0, 0, 2, 2]], others), [expected], atol=1e-6)
    np.testing.assert_allclose(paired_box_giou([0, 0, 2, 2], others), expected, atol=1e-6)


def test_ciou_penalises_distance_and_shape():
    unlike = 4 / np.pi**2 * (np.arctan(2) - np.arctan(1)) ** 2
    expected = [1, 1 / 7 - 2 / 18, 1 / 2 - unlike**2 / (1 / 2 + unlike), -64 / 104]
    others = [[0, 0, 2, 2], [1, 1, 3, 3], [-1, 0, 3, 2], [8, 0, 10, 2]]
    np.testing.assert_allclose(paired_box_ciou([0, 0, 2, 2], others), expected, atol=1e-6)


@pytest.mark.parametrize("function", [paired_box_iou, paired_box_giou, paired_box_ciou])
def test_padding_gives_zero_with_a_finite_gradient(function):
    value, gradient = jax.jit(jax.value_and_grad(function))(np.zeros(4), np.zeros(4))
    assert value == 0
    assert np.isfinite(gradient).all()


def test_half_precision_does_not_overflow():
    boxes = np.float16([[0, 0, 600, 500], [0, 0, 300, 500]])
    np.testing.assert_allclose(box_iou(boxes, boxes), [[1, 0.5], [0.5, 1]])


def test_quads_run_clockwise_from_the_top_left_and_convert_back():
    quad = box_to_quad([1, 2, 3, 4])
    assert quad.tolist() == [[1, 2], [3, 2], [3, 4], [1, 4]]
    assert quad_to_box(quad).tolist() == [1, 2, 3, 4]


def test_no_boxes():
    assert box_iou([], np.ones((3, 4))).shape == (0, 3)
    assert box_giou(np.ones((3, 4)), []).shape == (3, 0)
    assert quad_to_box(box_to_quad([])).shape == (0, 4)
