"""Labels' shapes as quads. In plain Python, which is quicker than NumPy on four points."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

Point = tuple[float, float]
Quad = Sequence[Point]


def box_corners(x0: float, y0: float, x1: float, y1: float) -> Quad:
    """A box's corners, clockwise from the top left."""
    return (x0, y0), (x1, y0), (x1, y1), (x0, y1)


def bounding_quad(points: np.ndarray) -> Quad:
    """The corners of the box around [N, 2] points."""
    return box_corners(*points.min(0).tolist(), *points.max(0).tolist())


def turned_corners(x: float, y: float, width: float, height: float, angle: float) -> Quad:
    """The corners of a box about its centre, turned clockwise on screen by an angle in radians."""
    cos, sin = math.cos(angle), math.sin(angle)
    corners = box_corners(-width / 2, -height / 2, width / 2, height / 2)
    return [(x + dx * cos - dy * sin, y + dx * sin + dy * cos) for dx, dy in corners]


def is_upright_box(quad: Quad) -> bool:
    """Whether every edge is level or plumb, but for rounding."""
    ax, ay = quad[-1]
    for bx, by in quad:
        if abs(ax - bx) > 1e-3 and abs(ay - by) > 1e-3:
            return False
        ax, ay = bx, by
    return True


def area(quad: Quad) -> float:
    """The area of a quad that does not cross itself."""
    (ax, ay), (bx, by), (cx, cy), (dx, dy) = quad
    return abs((cx - ax) * (dy - by) - (cy - ay) * (dx - bx)) / 2


def untangled(quad: Quad) -> Quad:
    """The same corners in an order whose edges do not cross. Any other quad, concave too, is unchanged."""
    a, b, c, d = quad
    abc, abd, acd, bcd = _side(a, b, c), _side(a, b, d), _side(a, c, d), _side(b, c, d)
    if abc * abd < 0 and acd * bcd < 0:  # each of ab and cd has the ends of the other on both its sides
        return a, c, b, d
    if bcd * abc < 0 and abd * acd < 0:
        return a, b, d, c
    return quad


def enclosing_quad(polygon: Sequence[Point] | np.ndarray) -> Quad:
    """A tight quad around a polygon. A triangle repeats a corner."""
    hull = cv2.convexHull(np.asarray(polygon, np.float32)).reshape(-1, 2)
    if len(hull) <= 4:
        return [(x, y) for x, y in hull[np.minimum(np.arange(4), len(hull) - 1)].tolist()]
    # OpenCV's search is greedy, and on a rounded outline the best rectangle can beat it.
    candidates = [cv2.approxPolyN(hull, 4).reshape(-1, 2), cv2.boxPoints(cv2.minAreaRect(hull))]
    return min(([(x, y) for x, y in corners.tolist()] for corners in candidates if len(corners) == 4), key=area)


def _side(a: Point, b: Point, point: Point) -> float:
    return (b[0] - a[0]) * (point[1] - a[1]) - (b[1] - a[1]) * (point[0] - a[0])
