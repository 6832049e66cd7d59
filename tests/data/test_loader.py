import dataclasses

import chex
import cv2
import numpy as np
import pytest
import shapely

from jaxdet.data.augment import AugmentConfig
from jaxdet.data.augment.warp import random_view, warp_image, warp_labels
from jaxdet.data.framing import Framing, choose_canvas
from jaxdet.data.letterbox import letterbox
from jaxdet.data.loader import Samples
from jaxdet.data.prefetch import prefetch
from jaxdet.data.records import Record
from jaxdet.geometry import Objects

TRAPEZOID = np.array([[56.0, 30], [68, 30], [80, 60], [44, 60]])
NONE = AugmentConfig.none()


def record(quads, size=(96, 128), level=255, dtype=np.uint8):
    y, x = (np.indices((4 * size[0], 4 * size[1])) + 0.5) / 4
    inside = shapely.contains_xy(shapely.MultiPolygon([shapely.Polygon(quad) for quad in quads]), x, y)
    fine = np.dstack([inside * level] * 3).astype(dtype)
    image = cv2.resize(fine, size[::-1], interpolation=cv2.INTER_AREA)
    return Record("a.png", size, Objects.from_quads(quads, [0] * len(quads)), lambda: image)


def test_a_warped_label_stays_on_its_pixels_and_stays_a_trapezoid():
    source, config = record([TRAPEZOID]), AugmentConfig(flip_down=0.5, transpose=0.5, aim=1, shift=0, close_up=0)
    framed, checked = cv2.copyMakeBorder(source.read(), 0, 900, 0, 900, cv2.BORDER_CONSTANT), 0
    for seed in range(40):
        matrix = random_view(source.labels, source.size, (96, 128), config, np.random.default_rng(seed))
        (quad,) = warp_labels(source.labels, matrix, source.size, (96, 128)).quads
        if (quad > 1).all() and (quad < (127, 95)).all():
            moments = cv2.moments(warp_image(framed, matrix, (96, 128))[..., 0])
            centroid = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5
            np.testing.assert_allclose(centroid, shapely.Polygon(quad).centroid.coords[0], atol=0.15)
            checked += 1
        np.testing.assert_allclose(quad[2] - quad[3], 3 * (quad[1] - quad[0]), atol=1e-3)
    assert checked > 30


@pytest.mark.parametrize(("shift", "box"), [(-62, [0, 30, 18, 60]), (-75, None)])
def test_a_quad_partly_out_of_view_keeps_its_corners_until_it_is_lost(shift, box):
    labels = Objects.from_quads([TRAPEZOID], [0])
    seen = warp_labels(labels, np.array([[1.0, 0, shift], [0, 1, 0]]), (96, 128), (96, 128))
    assert seen.boxes.round(3).tolist() == ([box] if box else [])
    assert seen.quads.tolist() == ([(TRAPEZOID + np.array([shift, 0])).tolist()] if box else [])


def test_a_whole_that_fills_the_view_keeps_its_label():
    labels = Objects.from_quads([[[0, 0], [128, 0], [128, 96], [0, 96]]], [0])
    assert warp_labels(labels, np.array([[5.0, 0, -200], [0, 5, -200]]), (96, 128), (96, 128)).count == 1


def test_a_turned_box_stays_tight_on_a_round_object():
    labels, turn = Objects.from_quads([[[-10, -5], [10, -5], [10, 5], [-10, 5]]], [0]), np.radians(30)
    matrix = np.array([[np.cos(turn), -np.sin(turn), 60], [np.sin(turn), np.cos(turn), 40]])
    angles = np.linspace(0, 2 * np.pi, 999)
    outline = np.stack([10 * np.cos(angles), 5 * np.sin(angles), angles**0], 1) @ matrix.T
    seen = warp_labels(labels, matrix, (96, 128), (96, 128), boxes_only=True)
    np.testing.assert_allclose(seen.boxes, [[*outline.min(0), *outline.max(0)]], atol=1e-3)


def test_a_thin_object_asks_for_a_larger_canvas():
    strip = Objects.from_quads([[[0, 0], [8, -8], [432, 416], [424, 424]]], [0])
    assert choose_canvas([Record("a", (1080, 1920), strip, None)], object_side=24, max_side=640) == (384, 640)


def test_corners_outside_the_image_are_kept_as_given():
    quad = TRAPEZOID - (76, 0)
    _, labels = Samples([record([quad])], Framing((96, 128)), NONE, 0)[0]
    np.testing.assert_allclose(labels.unpadded().quads, [quad])


def test_no_label_is_lost_to_padding():
    crowd = [TRAPEZOID / 16 + (x, y) for x in range(0, 120, 6) for y in range(0, 90, 6)]
    samples = Samples([record(crowd), record([])], Framing((96, 128)), NONE, 0)
    assert sorted(samples[i][1].count for i in range(2)) == [0, 300]


def test_a_mosaic_labels_every_object_that_it_shows():
    crowd = [
        np.array([[0, 0], [5, 0], [5, 5], [0, 5]]) + np.array([x, y])
        for x in range(4, 120, 12)
        for y in range(4, 90, 12)
    ]
    samples = Samples([record(crowd)], Framing((96, 128)), dataclasses.replace(NONE, mosaic=3, zoom=1), 0)
    for index in range(20):
        image, labels = samples[index]
        unlabelled = image[..., 0] > 200
        shown = unlabelled.sum()
        for x0, y0, x1, y1 in labels.unpadded().boxes.round().astype(int):
            unlabelled[y0:y1, x0:x1] = False
        assert unlabelled.sum() < 0.08 * shown  # slivers at the cuts; a whole tile is a ninth or more
        assert labels.count > 0


def test_the_stream_depends_on_the_seed_and_not_on_threads():
    records = [record([TRAPEZOID + i]) for i in range(5)]

    def stream(seed, workers):
        return list(
            prefetch(Samples(records, Framing((64, 96)), AugmentConfig(), seed).__getitem__, range(12), workers)
        )

    chex.assert_trees_all_equal(stream(0, 1), stream(0, 4))
    assert not np.array_equal(stream(0, 1)[0][0], stream(1, 1)[0][0])


def test_an_epoch_starts_from_every_record_once():
    samples = Samples([record([TRAPEZOID + i]) for i in range(7)], Framing((96, 128)), NONE, 0)
    first, second = ([samples[i][1].quads[0, 0, 1] - 30 for i in epoch] for epoch in (range(7), range(7, 14)))
    assert sorted(first) == sorted(second) == list(range(7))
    assert first != second


def test_twelve_bits_keep_their_contrast_alike_in_training_and_prediction():
    source = record([TRAPEZOID], level=4095, dtype=np.uint16)
    image, _ = Samples([source], Framing((96, 128)), NONE, 0)[0]
    assert (image.min(), image.max()) == (0, 255)
    np.testing.assert_array_equal(image, letterbox(source.read(), (96, 128)))


@pytest.mark.parametrize(
    ("size", "side", "canvas"),
    [((240, 320), 10, (256, 320)), ((1080, 1920), 20, (384, 640)), ((1080, 1920), 500, (192, 320))],
)
def test_the_canvas_follows_the_images_and_their_objects(size, side, canvas):
    labels = Objects.from_quads([[[0, 0], [side, 0], [side, side], [0, side]]], [0])
    assert choose_canvas([Record("a", size, labels, None)], object_side=24, max_side=640) == canvas
