import functools

import jax
import numpy as np
import pytest

from jaxdet.geometry import box_nms, box_to_quad, monte_carlo_iou, quad_nms, quad_to_box

BOXES = np.float32([[0, 0, 10, 10], [1, 0, 11, 10], [20, 0, 30, 10], [40, 0, 50, 10]])


def kept(result):
    indices, valid = map(np.asarray, result)
    assert indices.dtype == np.int32
    assert valid[: valid.sum()].all()
    return indices[valid].tolist()


def loop_over_classes(iou, scores, classes, threshold):
    keep = []
    for label in np.unique(classes):
        chosen = []
        for index in np.argsort(-scores):
            if classes[index] == label and (iou[index, chosen] <= threshold).all():
                chosen.append(index)
        keep += chosen
    return sorted(keep, key=lambda index: -scores[index])


@pytest.mark.parametrize("threshold", [0, 0.2, 0.45])
@pytest.mark.parametrize("class_ids", [[0], [1, 7, 10**9]])
def test_nms_equals_a_loop_over_classes(rng, simple_quads, shapely_iou, threshold, class_ids):
    quads, scores, classes = simple_quads(60), rng.normal(size=60), rng.choice(class_ids, 60)
    boxes = quad_to_box(quads)
    for nms, shapes, outlines in (quad_nms, quads, quads), (box_nms, boxes, np.asarray(box_to_quad(boxes))):
        expected = loop_over_classes(shapely_iou(outlines[:, None], outlines), scores, classes, threshold)
        assert kept(nms(shapes, scores, classes, threshold)) == expected


def test_absent_candidates_are_not_kept_and_suppress_nothing():
    assert kept(box_nms(BOXES, [np.nan, 0.1, -np.inf, 0.5])) == [3, 1]
    assert kept(box_nms(BOXES, [-np.inf] * 4)) == []


def test_ties_go_to_the_first_and_empty_shapes_are_kept_once():
    assert kept(box_nms(BOXES, np.ones(4))) == [0, 2, 3]
    assert kept(box_nms(np.zeros((4, 4)), np.ones(4))) == [0, 1, 2, 3]


@pytest.mark.parametrize("limit", [0, 2, 9])
def test_the_result_has_max_detections_rows(limit):
    result = box_nms(BOXES.tolist(), [1, 2, 3, 4], max_detections=limit)
    assert result[0].shape == result[1].shape == (limit,)
    assert kept(result) == [3, 2, 1][:limit]


def test_no_candidates():
    result = quad_nms([], [], [])
    assert result[0].shape == (300,)
    assert kept(result) == []


@pytest.mark.parametrize("options", [{}, {"iou": monte_carlo_iou}])
def test_a_batch_under_jit_and_vmap(options):
    scores = np.float32([[4, 3, 2, 1], [1, 2, -np.inf, -np.inf], [-np.inf] * 4])
    results = jax.jit(jax.vmap(functools.partial(quad_nms, **options)))(box_to_quad([BOXES] * 3), scores)
    assert [kept(result) for result in zip(*results, strict=True)] == [[0, 2, 3], [1], []]


def test_gradients_reach_the_kept_boxes():
    gradient = jax.grad(lambda boxes: boxes[box_nms(boxes, boxes[:, 0], max_detections=2)[0]].sum())(BOXES)
    assert gradient[:, 0].tolist() == [0, 0, 1, 1]


def test_scores_of_another_length_are_refused():
    with pytest.raises(ValueError, match=r"scores of shape \[4\]"):
        box_nms(BOXES, [1.0])
