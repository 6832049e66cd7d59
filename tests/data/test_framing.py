import dataclasses

import numpy as np
import pytest

from jaxdet.data.augment import AugmentConfig
from jaxdet.data.formats.shapes import box_corners
from jaxdet.data.framing import Framing, choose_canvas, choose_tiles, needs_tiles
from jaxdet.data.loader import Samples
from jaxdet.data.records import Record
from jaxdet.geometry import Objects


def squares(size, sides, corners=None):
    corners = [(0, 0)] * len(sides) if corners is None else corners
    quads = [box_corners(x, y, x + side, y + side) for (x, y), side in zip(corners, sides, strict=True)]

    def read():
        image = np.zeros((*size, 3), np.uint8)
        for (x, y), side in zip(corners, sides, strict=True):
            image[y : y + side, x : x + side] = 255
        return image

    return Record("a", size, Objects.from_quads(quads, [0] * len(sides)), read)


@pytest.mark.parametrize(
    ("size", "sides", "zoom"),
    [
        ((4000, 4000), [12, 20], 1),
        ((4000, 4000), [48, 48], 0.5),
        ((1080, 1920), [15], 1),
        ((3000, 4000), [24] * 49 + [1400], 1),
        ((512, 8192), [12, 120], 1),
        ((4000, 4000), [200], None),
        ((640, 640), [5], None),  # small, but shrinking is not to blame
        ((2400, 2400), [20] * 5 + [2000] * 5, None),  # tiles would cut the large ones
    ],
)
def test_tiles_are_chosen_where_shrinking_would_lose_objects(size, sides, zoom):
    records = [squares(size, sides)]
    whole, tiled = Framing(choose_canvas(records, 24, 640)), choose_tiles(records, 24, 640)
    assert (tiled.zoom if needs_tiles(records, whole, tiled) else None) == zoom


@pytest.mark.parametrize(("side", "crop"), [(20, (256, 256)), (330, (384, 416))])
def test_a_crop_has_room_for_large_objects(side, crop):
    assert Framing((384, 640)).cropped([squares((384, 640), [side])], 256).sample_size == crop


def test_a_canvas_for_wide_pictures_has_room_for_a_frame_of_video():
    assert choose_canvas([squares((150, 400), [140])], 24, 640) == (192, 320)


@pytest.mark.parametrize(("side", "least"), [(100, 24), (20, 20)])
def test_distant_views_shrink_only_large_objects(side, least):
    augment = dataclasses.replace(AugmentConfig.none(), distant=1, aim=1)
    samples, sides = Samples([squares((128, 128), [side], [(10, 10)])], Framing((128, 128)), augment, 0, True), []
    for image, labels in map(samples.__getitem__, range(60)):
        ((x0, y0, x1, y1),) = labels.unpadded().boxes
        assert image[int(y0) + 2 : int(y1) - 1, int(x0) + 2 : int(x1) - 1].min() == 255
        assert (image[..., 0] > 127).sum() == pytest.approx((x1 - x0) * (y1 - y0), rel=0.15)
        sides.append(x1 - x0)
    assert (min(sides), max(sides)) == pytest.approx((least, side), rel=0.1)


def test_no_window_holds_more_than_the_crowd():
    rng = np.random.default_rng(0)
    corners = rng.integers(0, 1990, (3000, 2))
    crowd = Framing((64, 64), 1.0).crowd([squares((2000, 2000), [4] * 3000, corners)], (100, 200))
    starts = rng.uniform(0, 1900, (2000, 1, 2))
    most = ((corners + 2 >= starts) & (corners + 2 < starts + np.array([200, 100]))).all(-1).sum(1).max()
    assert most <= crowd < 2 * most


def test_crops_of_a_large_image_keep_its_scale_and_read_it_once():
    source, reads = squares((1500, 2000), [20, 20, 20], [(100, 100), (1000, 700), (1900, 1400)]), []
    record = dataclasses.replace(source, read=lambda: (reads.append(1), source.read())[1])
    samples = Samples([record], Framing((128, 128), 0.5), dataclasses.replace(AugmentConfig.none(), aim=1), 0, True)
    for index in range(20):
        image, labels = samples[index]
        ((x0, y0, x1, y1),) = labels.unpadded().boxes
        assert image.shape == (128, 128, 3)
        assert (x1 - x0, y1 - y0) == pytest.approx((10, 10), abs=1e-3)
        assert image[int(y0) + 2 : int(y1) - 1, int(x0) + 2 : int(x1) - 1].min() == 255
    assert len(reads) == 1
