import itertools

import numpy as np
import pytest
import shapely

from jaxdet.geometry import align_corners, clockwise, paper_order, signed_quad_area

ORDERS = np.array(list(itertools.permutations(range(4))))
CANONICAL = {
    "rectangle": [[0, 0], [4, 0], [4, 2], [0, 2]],
    "trapezoid": [[4, 0], [6, 0], [10, 8], [0, 8]],
    "diamond": [[2, 0], [4, 2], [2, 4], [0, 2]],
    "vertical diagonal": [[2, 0], [7, 1], [2, 9], [0, 5]],
    "triangle with a corner on a side": [[2, 0], [4, 0], [3, 5], [0, 0]],
}


def paper_steps(quad):
    def from_first(first):
        def side(towards, point):
            (dx, dy), (x, y) = quad[towards] - quad[first], quad[point] - quad[first]
            return dy * x - dx * y

        others = [index for index in range(4) if index != first]
        return next(
            [first, second, third, fourth]
            for second, third, fourth in itertools.permutations(others)
            if side(third, second) > 0 > side(third, fourth)
        )

    order = from_first(min(range(4), key=lambda index: tuple(quad[index])))
    diagonal = max(order[::2], order[1::2], key=lambda ends: np.divide(*(quad[ends[0]] - quad[ends[1]])[::-1]))
    return quad[from_first(min(diagonal, key=lambda index: quad[index, 0]))]


@pytest.mark.parametrize("name", CANONICAL)
def test_all_24_orders_give_one_quad_also_after_a_flip(name):
    quad = np.array(CANONICAL[name])
    np.testing.assert_array_equal(paper_order(quad[ORDERS]), [quad] * 24)
    for flip in [-1, 1], [1, -1]:
        flipped = np.asarray(paper_order(quad[ORDERS] * flip))
        np.testing.assert_array_equal(flipped, [flipped[0]] * 24)
        np.testing.assert_array_equal(paper_order(flipped * flip), [quad] * 24)


def test_paper_order_follows_the_papers_steps(simple_quads):
    quads = simple_quads(100)
    polygons = shapely.polygons(quads)
    convex = quads[shapely.equals(polygons, shapely.convex_hull(polygons))]
    np.testing.assert_array_equal(paper_order(convex[:, ORDERS]), [[paper_steps(quad)] * 24 for quad in convex])


@pytest.mark.parametrize("order", [clockwise, paper_order])
def test_simple_quads_keep_their_outline_and_others_are_untangled(rng, order):
    quads = rng.uniform(0, 100, (200, 4, 2)).astype(np.float32)
    ordered = np.asarray(order(quads))
    before, after = shapely.polygons(quads), shapely.polygons(ordered)
    assert shapely.equals(after, np.where(shapely.is_valid(before), before, shapely.convex_hull(before))).all()
    assert (signed_quad_area(ordered) > 0).all()
    np.testing.assert_array_equal(order(ordered), ordered)


def test_align_corners_undoes_a_shift(rng):
    quad = np.array(CANONICAL["trapezoid"])
    shifted = np.stack([np.roll(quad, shift, 0) for shift in range(4)])
    references = shifted + rng.normal(0, 0.2, shifted.shape)
    np.testing.assert_array_equal(align_corners(shifted[:, None], references), [shifted] * 4)


@pytest.mark.parametrize("count", [0, 24])
def test_padding_and_no_quads(count):
    quads = np.zeros((count, 4, 2))
    for result in clockwise(quads), paper_order(quads), align_corners(quads, quads):
        np.testing.assert_array_equal(result, quads)
