import numpy as np
import pytest
import shapely

from jaxdet.geometry import anchor_fit, box_iou, cluster_anchors, quad_anchors, signed_quad_area
from jaxdet.geometry.seeding import SEEDINGS


def test_each_anchor_is_the_mean_of_the_sizes_that_it_fits_best(rng):
    sizes = np.exp(rng.uniform(1, 6, (500, 2)))
    anchors = cluster_anchors(sizes, 9)
    boxes = np.pad(np.concatenate([sizes, anchors]), ((0, 0), (2, 0)))
    nearest = np.argmax(box_iou(boxes[:500], boxes[500:]), 1)
    np.testing.assert_allclose(anchors, [sizes[nearest == index].mean(0) for index in range(9)], rtol=1e-5)
    assert (np.diff(anchors.prod(1)) > 0).all()
    np.testing.assert_array_equal(anchors, cluster_anchors(sizes, 9))


def test_few_distinct_sizes_repeat_and_empty_ones_are_ignored():
    anchors = cluster_anchors([[8, 8], [2, 3], [8, 8], [0, 5]], 4)
    assert anchors.tolist() == [[2, 3], [2, 3], [8, 8], [8, 8]]


@pytest.mark.parametrize("seeding", ["k-means++", "afk-mc2"])
def test_the_second_seed_is_drawn_by_its_squared_distance(seeding, rng):
    sizes = np.array([[10.0, 10]] * 30 + [[10, 20]] * 2 + [[10, 100]])  # at distances of 0, 0.5 and 0.9
    seeds = np.array([SEEDINGS[seeding](sizes, 2, rng)[:, 1] for _ in range(1500)])
    second = seeds[seeds[:, 0] == 10, 1]
    assert (second > 10).all()
    assert (second == 100).mean() == pytest.approx(0.81 / (0.81 + 2 * 0.25), abs=0.04)


@pytest.mark.parametrize("seeding", SEEDINGS)
def test_enough_anchors_fit_every_size(seeding):
    sizes = [[2, 3], [8, 8], [8, 8], [50, 9]]
    assert anchor_fit(sizes, cluster_anchors(sizes, 5, seeding=seeding)) == 1
    assert anchor_fit(sizes, [[8, 8]]) == pytest.approx((6 / 64 + 2 + 64 / 450) / 4)


def test_no_sizes():
    assert quad_anchors([]).shape == (0, 4, 2)
    with pytest.raises(ValueError, match="3 anchors from 0 sizes"):
        cluster_anchors([], 3)


def test_sheared_anchors_have_sides_at_75_and_105_degrees():
    anchors = quad_anchors([[40, 20]])
    assert anchors[0].tolist() == [[-20, -10], [20, -10], [20, 10], [-20, 10]]
    sides = anchors[:, [3, 2]] - anchors[:, [0, 1]]
    angles = np.degrees(np.arctan2(sides[..., 1], sides[..., 0]))
    np.testing.assert_allclose(angles, [[90, 90], [105, 105], [75, 75], [105, 75]], atol=1e-4)


def test_anchors_are_simple_clockwise_and_centred_at_any_aspect():
    sizes = np.array([[1, 500], [10, 40], [30, 30], [500, 1]])
    anchors = quad_anchors(sizes)
    assert shapely.is_valid(shapely.polygons(anchors)).all()
    np.testing.assert_allclose(signed_quad_area(anchors), sizes.prod(1).repeat(4), rtol=1e-4)
    np.testing.assert_allclose(anchors.mean(1), 0, atol=1e-4)
