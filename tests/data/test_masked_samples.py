import dataclasses
import tracemalloc

import chex
import cv2
import numpy as np
import pytest
from pycocotools import mask as coco

from jaxdet.data import loader
from jaxdet.data.augment import AugmentConfig
from jaxdet.data.augment.patches import warp_masked_labels
from jaxdet.data.augment.warp import random_view
from jaxdet.data.framing import Framing
from jaxdet.data.loader import Samples
from jaxdet.data.masks import label_patches, paste
from jaxdet.data.records import Record
from jaxdet.geometry import Objects

SIZE, VIEW = (160, 192), (96, 128)
NONE = AugmentConfig.none()
GEOMETRY = dataclasses.replace(
    NONE,
    aim=0.9,
    zoom=0.6,
    stretch=0.4,
    rotate=180,
    shear=0.3,
    shift=0.4,
    flip_across=0.5,
    flip_down=0.5,
    transpose=0.5,
)
LIGHT = dataclasses.replace(NONE, brightness=0.3, contrast=1, gamma=1, shade=1, blur=1, noise=1, salt_and_pepper=1)
ELL = np.array([[0, 0], [16, 0], [16, 32], [44, 32], [44, 48], [0, 48]])  # unlike itself in any flip or turn


def scene(*places, channels=3):
    """White shapes on black."""
    polygons, mask = [ELL + np.array(place, float) for place in places], np.zeros(SIZE, np.uint8)
    for polygon in polygons:
        mask |= 255 * coco.decode(coco.frPyObjects([polygon.ravel().tolist()], *SIZE))[..., 0]
    quads = [np.array([[0, 0], [44, 0], [44, 48], [0, 48]]) + place for place in places]
    labels = Objects.from_quads(quads, range(len(quads)))
    return Record("a.png", SIZE, labels, lambda: np.dstack([mask] * channels), outlines=[(p,) for p in polygons])


def pasted(labels, size):
    rows = zip(labels.unpadded().patches, labels.unpadded().boxes, strict=True)
    return [coco.decode(paste(patch, box, size)) > 0 for patch, box in rows]


@pytest.mark.parametrize("place", [(70, 50), (-8, 120)])
@pytest.mark.parametrize("turning", [{}, {"rotate": 0, "shear": 0}])
def test_patches_and_boxes_agree_with_a_whole_mask_that_opencv_warps(place, turning):
    source, config, outcomes, overlaps = scene(place), dataclasses.replace(GEOMETRY, **turning), set(), []
    labels, whole = Framing(SIZE).labels(source, masks=True), source.read()[..., 0]
    for seed in range(80):
        matrix = random_view(labels, SIZE, VIEW, config, np.random.default_rng(seed))
        centred = np.column_stack([matrix[:, :2], matrix @ (0.5, 0.5, 1) - 0.5])
        warped = cv2.warpAffine(whole, centred, VIEW[::-1])
        truth, share = warped > 127, warped.sum() / whole.sum() / abs(np.linalg.det(matrix[:, :2]))
        seen = warp_masked_labels(labels, matrix, VIEW, boxes_only=True)
        assert seen.count == (share > 0.3) or abs(share - 0.3) < 0.03
        outcomes.add("lost" if not seen.count else "cut" if share < 0.9 else "whole")
        if seen.count:
            (mask,), (x, y, width, height) = pasted(seen, VIEW), cv2.boundingRect(truth.view(np.uint8))
            on_edge = cv2.morphologyEx(truth.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((3, 3))) > 0
            assert (mask != truth)[~on_edge].sum() <= 2  # the tips of corners
            overlaps.append((mask & truth).sum() / (mask | truth).sum())
            np.testing.assert_allclose(seen.boxes[0], (x, y, x + width, y + height), atol=2.5)
            chex.assert_trees_all_equal(seen.boxes, Objects.from_quads(seen.quads, [0]).boxes)
    assert outcomes == {"lost", "cut", "whole"}
    assert np.mean(overlaps) > 0.95


def test_a_view_of_the_empty_part_of_a_box_has_no_label():
    labels = Framing(SIZE).labels(scene((0, 0)), masks=True)
    assert warp_masked_labels(labels, np.array([[4.0, 0, -72], [0, 4, 0]]), (96, 96)).count == 0


def test_a_quad_keeps_its_corners_and_serves_as_its_mask():
    diamond = np.array([[[20, 0], [40, 20], [20, 40], [0, 20]]])
    labels = Framing(SIZE).labels(Record("a.png", SIZE, Objects.from_quads(diamond, [0]), None), masks=True)
    seen = warp_masked_labels(labels, np.array([[1.0, 0, -20], [0, 1, 5]]), VIEW)
    np.testing.assert_allclose(seen.quads, diamond + np.array([-20, 5]))
    assert pasted(seen, VIEW)[0].sum() == pytest.approx(400, rel=0.06)


def test_without_augmentation_the_labels_are_the_records_own():
    records = [scene((10, 20), (100, 90)), scene()]
    _, labels = Samples(records, Framing(SIZE), NONE, 0, True, masks=True).batch(np.arange(2))
    assert (labels.patches.shape, labels.patches.dtype) == ((2, 2, 28, 28), np.float32)
    full = labels.take(labels.count.argmax())
    full = full.take(np.argsort(full.classes))
    np.testing.assert_allclose(full.boxes, records[0].labels.boxes)
    np.testing.assert_allclose(full.patches, label_patches(records[0]), atol=1e-4)


@pytest.mark.parametrize("distant", [0, 1])
def test_masks_and_infrared_stay_on_their_objects_in_a_mosaic(distant):
    config = dataclasses.replace(GEOMETRY, mosaic=3, clutter=0.2, close_up=0.2, distant=distant)
    samples = Samples([scene((20, 20), (120, 90), channels=4)], Framing(SIZE, 0.75), config, 0, True, masks=True)
    on_objects = []
    for index in range(30):
        image, labels = samples[index]
        assert np.abs(image[..., 3].astype(int) - image[..., 0]).max() <= 1
        on_objects += [(image[..., 3] > 127)[mask].mean() for mask in pasted(labels, SIZE)]
    assert len(on_objects) > 40 and min(on_objects) > 0.85 and np.mean(on_objects) > 0.96


def test_infrared_has_light_changes_of_its_own_and_takes_none_of_the_colours():
    grey = cv2.resize(np.random.default_rng(0).integers(60, 200, (8, 8), np.uint8), SIZE[::-1])

    def sample(visible, config, index):
        record = dataclasses.replace(scene(), read=lambda: np.dstack([visible] * 3 + [grey]))
        return Samples([record], Framing(SIZE), config, 0)[index][0]

    for index in range(5):
        image = sample(grey, LIGHT, index)
        assert all(np.abs(image[..., 3].astype(int) - other).mean() > 1 for other in (grey, image[..., 1]))
        assert np.corrcoef(image[..., 3].ravel(), grey.ravel())[0, 1] > 0.5
        np.testing.assert_array_equal(*(sample(v, AugmentConfig(), index)[..., 3] for v in (grey, 255 - grey)))


def test_ten_times_the_images_take_no_more_memory(monkeypatch):
    monkeypatch.setattr(loader, "_CACHE_BYTES", 1 << 20)
    record, peaks = scene((20, 20), (120, 90), channels=4), []
    for count in (20, 200):
        tracemalloc.start()
        samples = Samples([record] * count, Framing(SIZE), NONE, 0, masks=True)
        assert sum(samples[index][1].count for index in range(count)) == 2 * count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 2**18


def test_the_crowd_of_many_records_is_that_of_the_most_crowded_window():
    rng, window = np.random.default_rng(0), (64, 96)
    corners = [rng.uniform(0, 150, (count, 1, 2)) + ELL[[0, 1, 2, 5]] / 8 for count in rng.integers(0, 30, 300)]
    records = [Record("a", SIZE, Objects.from_quads(quads, [0] * len(quads)), None) for quads in corners]
    most = []
    for record in records:
        cells = (record.labels.boxes[:, :2] + record.labels.boxes[:, 2:]) / 2 // (24, 16)
        steps = cells[:, None, None] - np.indices((10, 10)).T
        most.append(((steps >= 0) & (steps < 5)).all(-1).sum(0).max())
    assert Framing(SIZE).crowd(records, window) == max(most)
    assert [Framing(SIZE).crowd([record], window) for record in records[:20]] == most[:20]
