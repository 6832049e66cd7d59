import jax
import numpy as np
import pytest
import shapely

from jaxdet.geometry import monte_carlo_iou, paired_quad_intersection, paired_quad_iou, quad_area, quad_iou

PAIRS = 500
SQUARE = np.float32([[0, 0], [1, 0], [1, 1], [0, 1]])
DIAMOND = np.float32([[0, -1], [1, 0], [0, 1], [-1, 0]])

iou_gradients = jax.jit(jax.vmap(jax.grad(paired_quad_iou, (0, 1))))


def rectangles(x, y, width, height, angle):
    centre, turn = np.asarray(x + 1j * y)[..., None], np.exp(1j * np.asarray(angle))[..., None]
    along, across = np.multiply.outer(width, SQUARE[:, 0] - 0.5), np.multiply.outer(height, SQUARE[:, 1] - 0.5)
    corners = centre + turn * (along + 1j * across)
    return np.stack([corners.real, corners.imag], -1).astype(np.float32)


def batch(quads):
    """Repeats quads up to one batch size, so that tests share a compilation."""
    return np.resize(np.float32(quads), (PAIRS, 4, 2))


def test_pairwise_iou_and_areas_agree_with_shapely(simple_quads, shapely_iou):
    a, b = simple_quads(40), simple_quads(50)
    np.testing.assert_allclose(quad_iou(a, b), shapely_iou(a[:, None], b), atol=1e-5)
    np.testing.assert_allclose(quad_area(a), shapely.area(shapely.polygons(a)), atol=1e-2)
    shared = shapely.intersection(shapely.polygons(a[0]), shapely.polygons(b))
    np.testing.assert_allclose(paired_quad_intersection(a[0], b), shapely.area(shared), atol=1e-2)


@pytest.mark.parametrize(
    ("rectangle", "shift"),
    [((296.6, 458.7, 180.64, 136.36, 0.956), 0), ((2564, 1437, 2175, 214, np.radians(115)), 1e-4)],
)
def test_a_rectangle_against_its_copy_gives_one(rectangle, shift):
    quad = batch(rectangles(*rectangle))
    np.testing.assert_allclose(paired_quad_iou(quad, quad + np.float32(shift)), 1, atol=1e-5)


def test_squares_that_share_an_edge_or_a_corner_give_zero():
    for square, shifts in (SQUARE, [[1, 0], [0, 1], [1, 1], [-1, 1]]), (DIAMOND, [[1, 1], [1, -1], [2, 0], [0, 2]]):
        assert not paired_quad_iou(batch(square), batch(square + np.array(shifts)[:, None])).any()


def test_small_quads_far_above_each_other_give_zero(simple_quads):
    a, b = simple_quads(PAIRS) / 100, simple_quads(PAIRS) / 100
    assert not paired_quad_iou(a, b + np.float32([[[0, 1e4]]])).any()


@pytest.mark.parametrize(("scale", "offset"), [(1e-5, 0), (1e-2, -1), (1, -1000), (1, 1e5), (1e3, -1e4), (1e5, 0)])
def test_iou_holds_at_any_size_and_place(simple_quads, shapely_iou, scale, offset):
    a, b = (np.float32(simple_quads(PAIRS) * scale + offset) for _ in range(2))
    np.testing.assert_allclose(paired_quad_iou(a, b), shapely_iou(a, b), atol=1e-5)


@pytest.mark.parametrize("aspect", [1, 100, 500])
@pytest.mark.parametrize("tilt", [0, 1e-7, 1e-5, 1e-3, 1])
def test_iou_holds_for_thin_and_nearly_vertical_quads(rng, shapely_iou, aspect, tilt):
    width, angle = 1000 / aspect, rng.normal(0, tilt, PAIRS)
    a = rectangles(0, 0, width, 1000, angle)
    x, y, turn = rng.normal(0, 0.3, (3, PAIRS)) * 10.0 ** rng.integers(-5, 1, PAIRS)
    b = rectangles(x * width, y * width, width, 1000, angle + turn * min(tilt, 1 / aspect))[:, ::-1]
    np.testing.assert_allclose(paired_quad_iou(a, b), shapely_iou(a, b), atol=1e-4)


def test_iou_holds_on_a_grid_where_corners_and_edges_coincide(rng, shapely_iou):
    quads = rng.integers(0, 4, (10 * PAIRS, 4, 2))
    a, b = np.split(np.float32(quads[shapely.is_valid(shapely.polygons(quads))][: 2 * PAIRS]), 2)
    np.testing.assert_allclose(paired_quad_iou(a, b), shapely_iou(a, b), atol=1e-6)


@pytest.mark.parametrize("case", ["random", "upright", "nearly upright", "corner level with an edge"])
def test_gradients_agree_with_finite_differences(rng, simple_quads, shapely_iou, case):
    a, b = (batch(rectangles(*rng.uniform(20, 70, (4, 30)), 0)) for _ in range(2))
    if case == "random":
        a, b = batch(simple_quads(30)), batch(simple_quads(30))
    elif case == "nearly upright":
        a += rng.normal(0, 1e-5, a.shape)
    elif case == "corner level with an edge":
        a, b = batch(SQUARE * 40), batch(DIAMOND * 30 + [40, 25])
    gradients = np.stack(iou_gradients(a, b))[:, :30]
    pairs = np.stack([a, b]).astype(np.float64)[:, :30]
    for quad, corner, axis in np.ndindex(2, 4, 2):
        step = np.zeros_like(pairs)
        step[quad, :, corner, axis] = 1e-5
        expected = (shapely_iou(*(pairs + step)) - shapely_iou(*(pairs - step))) / 2e-5
        np.testing.assert_allclose(gradients[quad, :, corner, axis], expected, atol=1e-6, rtol=1e-3)


def test_the_gradient_vanishes_at_a_perfect_match():
    quads = batch([SQUARE, DIAMOND])
    np.testing.assert_allclose(iou_gradients(quads, quads), 0, atol=1e-6)


@pytest.mark.parametrize("scale", [0, 1e-20, 1e-9, 0.1, 1, 1e6])
def test_degenerate_and_self_crossing_quads_stay_finite(rng, scale):
    a, b = np.float32(rng.integers(0, 3, (2, PAIRS, 4, 2)) * scale)
    a[:20], b[10:30] = 0, 0
    iou = np.asarray(paired_quad_iou(a, b))
    assert ((iou >= 0) & (iou <= 1)).all()
    assert not iou[:30].any()
    assert np.isfinite(iou_gradients(a, b)).all()


@pytest.mark.parametrize("iou", [quad_iou, monte_carlo_iou])
def test_lists_empty_input_and_wrong_shapes(iou):
    np.testing.assert_allclose(iou([SQUARE.tolist()], [[[0, 0], [2, 0], [2, 1], [0, 1]]]), [[0.5]], atol=1e-3)
    assert iou([], [SQUARE]).shape == (0, 1)
    assert iou([SQUARE], np.zeros((0, 4, 2))).shape == (1, 0)
    with pytest.raises(ValueError, match=r"\[N, 4, 2\], got \[4, 2\]"):
        iou(SQUARE, SQUARE)


def test_monte_carlo_is_close_to_exact(simple_quads, shapely_iou):
    a, b = simple_quads(10), simple_quads(40)
    b[0], b[1] = a[0], 0
    estimate = monte_carlo_iou(a, b)
    np.testing.assert_allclose(estimate, shapely_iou(a[:, None], b), atol=0.01)
    np.testing.assert_array_equal(estimate, monte_carlo_iou(a, b))
