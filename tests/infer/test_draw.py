import dataclasses

import numpy as np
import pytest

from jaxdet.geometry import Objects
from jaxdet.infer.draw import class_colour, draw

NAMES = ("runway", "piste d'été\n跑道")
WHITE = (255, 255, 255)
BLACK = np.zeros((120, 160, 3), np.uint8)
BLACK.setflags(write=False)


def rectangle(x0, y0, x1, y1, index=0):
    return Objects.from_quads([[x0, y0], [x1, y0], [x1, y1], [x0, y1]], [index])


def ink(objects, image=BLACK):
    return draw(image, objects, NAMES, colour=WHITE, captions=False)[..., 0].astype(float)


@pytest.mark.parametrize("side", [160, 1200, 1800])
@pytest.mark.parametrize("x", [40, 40.25, 40.5, 40.75])
def test_lines_lie_on_their_coordinates_to_a_fraction_of_a_pixel(x, side):
    drawn = ink(rectangle(x, x, 100, 100), np.zeros((side, side, 3), np.uint8))
    for profile in (drawn[70, :60], drawn[:60, 70]):
        assert np.average(np.arange(60) + 0.5, weights=profile) == pytest.approx(x, abs=0.2)


def test_lines_widen_with_the_image():
    small, large = (ink(rectangle(40, 40, 100, 100), np.zeros((side, side, 3), np.uint8)) for side in (200, 2000))
    assert large.sum() > 2 * small.sum()


def test_a_trapezoid_is_drawn_as_one_and_a_box_as_its_corners():
    trapezoid = Objects.from_quads([[70, 20], [90, 20], [140, 100], [20, 100]], [0])
    assert ink(trapezoid)[60, 45] and not ink(trapezoid)[20, 20]
    np.testing.assert_array_equal(ink(dataclasses.replace(trapezoid, quads=None)), ink(rectangle(20, 20, 140, 100)))


@pytest.mark.parametrize("x", [0, 70, 145])
@pytest.mark.parametrize("y", [0, 50, 105])
def test_captions_stay_whole_and_off_a_small_object(x, y):
    def caption(objects):
        return (draw(BLACK, objects, NAMES) != draw(BLACK, objects, NAMES, captions=False)).any(-1)

    covered = caption(rectangle(x, y, x + 15, y + 15))
    assert not covered[y : y + 15, x : x + 15].any()
    assert covered.sum() == pytest.approx(caption(rectangle(70, 50, 85, 65)).sum(), rel=0.02)
    assert covered.sum() > 500


def test_an_edge_to_a_far_corner_keeps_its_direction():
    drawn = ink(Objects.from_quads([[10, 10], [2e9, 1e9], [0, 1e9], [10, 50]], [0]))
    assert drawn[60, 110] and not drawn[110, 110]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "objects",
    [
        Objects.from_quads([], []),
        Objects.from_quads([], []).padded(3),
        dataclasses.replace(rectangle(10, 10, 50, 50), valid=np.array([False])),
        rectangle(1e12, 1e12, 2e12, 2e12),
        rectangle(-90, 10, -40, 50),
        rectangle(10, 10, np.nan, 50),
        rectangle(10, 10, np.inf, 50),
    ],
)
def test_nothing_is_drawn_for_padding_or_objects_out_of_view(objects):
    assert not draw(BLACK, objects, NAMES).any()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("objects", [rectangle(-1e30, -1e30, 1e30, 1e30), rectangle(2, 2, 2, 2, index=1)])
@pytest.mark.parametrize("image", [BLACK, BLACK[:4, :6], BLACK[::-1, :, ::-1]])
def test_extreme_objects_and_images_still_get_a_caption(objects, image):
    drawn = draw(image, objects, NAMES)
    assert drawn.shape == image.shape and drawn.dtype == np.uint8 and drawn.any()


def test_each_class_has_its_own_colour():
    assert len({class_colour(index) for index in range(80)}) == 80
    assert (draw(BLACK, rectangle(40, 40, 90, 90, index=1), NAMES) == class_colour(1)).all(-1).any()


def test_titles_take_the_place_of_class_names():
    objects = rectangle(40, 40, 90, 90)
    np.testing.assert_array_equal(draw(BLACK, objects, NAMES, titles=["jet #7"]), draw(BLACK, objects, ["jet #7"]))
