import numpy as np
import pytest
import shapely


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def simple_quads(rng):
    """Draws convex and concave quads of both windings in [0, 100]²."""

    def draw(count):
        quads = rng.uniform(0, 100, (4 * count + 20, 4, 2)).astype(np.float32)
        return quads[shapely.is_valid(shapely.polygons(quads))][:count]

    return draw


@pytest.fixture
def shapely_iou():
    """The float64 IoU of broadcast pairs."""

    def iou(a, b):
        a, b = shapely.polygons(np.asarray(a, np.float64)), shapely.polygons(np.asarray(b, np.float64))
        shared = shapely.area(shapely.intersection(a, b))
        return shared / (shapely.area(a) + shapely.area(b) - shared)

    return iou
