import dataclasses
import json
import tracemalloc

import cv2
import numpy as np
import pytest
import shapely
from pycocotools import mask as coco

from jaxdet.data.letterbox import letterbox, resize_objects
from jaxdet.data.masks import PATCH_SIDE, label_patches, label_run_lengths, paste, reframe, run_lengths
from jaxdet.data.pairs import stack, with_infrared
from jaxdet.data.records import Dataset, Record
from jaxdet.errors import JaxdetError
from jaxdet.geometry import Objects

SQUARE = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])


def labelled(boxes, outlines, size=(90, 120)):
    quads = [box[:2] + SQUARE * (box[2:] - box[:2]) for box in np.array(boxes, float)]
    return Record("a.png", size, Objects.from_quads(quads, [0] * len(quads)), None, outlines=outlines)


def star(rng):
    angles = (np.arange(9) + rng.uniform(0, 0.8, 9)) * 2 * np.pi / 9
    return rng.uniform(30, 60, 2) + rng.uniform(8, 28, (9, 1)) * np.stack([np.cos(angles), np.sin(angles)], 1)


def encoded(mask):
    return coco.encode(np.asfortranarray(mask, np.uint8))


def test_a_patch_is_the_share_of_each_cell_that_the_polygons_cover():
    rng = np.random.default_rng(0)
    for _ in range(5):
        parts = (star(rng), star(rng))
        shape = shapely.union_all([shapely.Polygon(part) for part in parts])
        (patch,) = label_patches(labelled([shape.bounds], [parts]))
        x, y = (np.linspace(*shape.bounds[axis::2], PATCH_SIDE + 1) for axis in (0, 1))
        cells = shapely.box(x[:-1], y[:-1, None], x[1:], y[1:, None])
        error = patch - shapely.area(shapely.intersection(cells, shape)) / shapely.area(cells)
        assert np.abs(error).max() < 0.25 and np.abs(error).mean() < 0.01


def test_a_patch_from_run_lengths_is_the_average_of_the_bitmap():
    rng = np.random.default_rng(1)
    for seed in range(20):
        mask = cv2.resize(rng.random((6, 9)), (400, 300)) > 0.5
        mask[0, 0], (x, y) = seed % 2, rng.integers(-20, 250, 2)
        (patch,) = label_patches(labelled([(x, y, x + 112, y + 56)], [encoded(mask)], mask.shape))
        window = np.pad(mask, 20)[y + 20 : y + 76, x + 20 : x + 132]
        np.testing.assert_allclose(patch, window.reshape(28, 2, 28, 4).mean((1, 3)) if window.any() else 1)


@pytest.mark.parametrize("outlines", [None, [None], [(np.array([[10.0, 10], [30, 30]]),)]])
def test_a_label_with_no_outline_or_one_of_no_area_is_trained_as_its_quad(outlines):
    diamond = Objects.from_quads([[[20, 10], [30, 20], [20, 30], [10, 20]]], [0])
    (patch,) = label_patches(Record("a.png", (40, 40), diamond, None, outlines=outlines))
    assert patch.mean() == pytest.approx(0.5, abs=0.01)
    assert (patch[0, 0], patch[14, 14]) == (0, 1)


def test_run_lengths_are_those_of_pycocotools_and_can_be_saved_as_json():
    polygon = star(np.random.default_rng(2))
    (theirs,) = coco.frPyObjects([polygon.ravel().tolist()], 90, 120)
    found = label_run_lengths(labelled([(2, 3, 12, 8)] * 3, [(polygon,), theirs, None]))
    assert json.loads(json.dumps(found[:2])) == 2 * [{"size": [90, 120], "counts": theirs["counts"].decode()}]
    assert (coco.toBbox(found[2]).tolist(), coco.area(found[2])) == ([2, 3, 10, 5], 50)
    assert coco.area(run_lengths((polygon[:2],), (90, 120))) == 0


def test_pasting_equals_resizing_into_a_whole_bitmap():
    rng = np.random.default_rng(3)
    for _ in range(60):
        patch = cv2.resize(rng.random((4, 4), np.float32), (28, 28))
        (x, y), (width, height) = rng.integers(-30, 40, 2), rng.integers(1, 90, 2)
        whole = np.zeros((200, 200), bool)
        whole[y + 30 : y + 30 + height, x + 30 : x + 30 + width] = cv2.resize(patch, (width, height)) >= 0.5
        found = paste(patch, np.array([x, y, x + width, y + height]), (30, 40))
        assert found["counts"] == encoded(whole[30:60, 30:70])["counts"].decode()


@pytest.mark.parametrize(("box", "area"), [((0, 0, 40, 30), 1200), ((5, 5, 5, 9), 0), ((1.4, 1.6, 3.6, 3.4), 3)])
def test_a_full_patch_covers_the_pixels_whose_centres_are_in_its_box(box, area):
    assert coco.decode(paste(np.ones((28, 28)), np.array(box), (30, 40))).sum() == area


def test_masks_in_a_huge_image_take_the_memory_of_their_boxes():
    box, size = np.array([15_000, 15_000, 15_056, 15_028]), (20_000, 20_000)
    patch = np.tri(28, dtype=np.float32)
    tracemalloc.start()
    (again,) = label_patches(labelled([box], [paste(patch, box, size)], size))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**21
    np.testing.assert_array_equal(again, patch)


def test_a_mask_stays_in_place_when_its_box_changes():
    ramp = np.tile((np.arange(28, dtype=np.float32) + 0.5) / 28, (28, 1))
    boxes = np.array([[0.0, 0, 28, 28]] * 3)
    new = np.array([[0.0, 0, 28, 28], [7, 0, 21, 28], [0, 0, 28, 56]])
    same, inner, taller = reframe(np.stack([ramp] * 3), boxes, new)
    np.testing.assert_array_equal(same, ramp)
    np.testing.assert_allclose(inner, 0.25 + ramp / 2, atol=1e-6)
    np.testing.assert_allclose(taller, ramp * (np.arange(28) < 14)[:, None], atol=1e-6)


def test_a_box_that_the_edge_cuts_loses_that_part_of_its_patch():
    left_half = np.tile(np.arange(28) < 14, (1, 28, 1)).astype(np.float32)
    objects = dataclasses.replace(labelled([(100, 0, 140, 10)], None).labels, patches=left_half)
    resized = resize_objects(objects, (90, 120), (45, 60))
    assert resized.boxes.tolist() == [[50, 0, 60, 5]]
    assert resized.patches.min() > 0.7


def test_each_source_of_a_pair_keeps_its_own_range():
    visible = np.random.default_rng(4).integers(0, 256, (32, 48, 3), np.uint8)
    infrared = np.tile(np.where(np.arange(48) < 24, 7000, 7400).astype(np.uint16), (32, 1))
    record = Record("a.png", (32, 48), Objects.from_quads([], []), lambda: visible, read_infrared=lambda: infrared)
    pair = with_infrared(Dataset("x", ("a",), "box", {"train": [record]})).splits["train"][0].read()
    np.testing.assert_array_equal(pair, np.dstack([visible, 255 * (infrared > 7000)]))
    np.testing.assert_array_equal(letterbox(pair, (32, 32))[..., :3], letterbox(visible, (32, 32)))
    np.testing.assert_array_equal(letterbox(pair, (32, 32))[..., 3], letterbox(infrared, (32, 32)))


def test_a_missing_or_differently_sized_partner_is_named():
    with pytest.raises(JaxdetError, match=r"a\.png.*48×32.*24×32"):
        stack(np.zeros((32, 48, 3), np.uint8), np.zeros((32, 24), np.uint8), "a.png")
    with pytest.raises(JaxdetError, match=r"a\.png.*infrared"):
        with_infrared(Dataset("x", ("a",), "box", {"train": [labelled([], None)]})).splits["train"][0].read()
