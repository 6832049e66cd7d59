"""A label as a reader gives it, whatever its format."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxdet.data.formats import run_lengths, shapes
from jaxdet.data.records import Outline

MAX_REACH = 10  # a corner may lie this many image widths or heights away
MAX_COORDINATE = 1e7  # where the image's size is unknown
_CLOSING_GAP = 2  # pixels
UNNAMED = "object"  # the class of labels that have none


class Label(NamedTuple):
    line: int  # or its id or index, in a format without lines
    category: int | str  # a class id or a class name, whichever the format has
    quad: shapes.Quad  # in pixels
    is_box: bool
    difficult: bool = False
    outline: Outline | None = None
    crowd: bool = False
    remark: str = ""  # what was mended, or why a label with no area is skipped


class Sheet(NamedTuple):
    """One image and its labels."""

    image: Path  # where it is, or would be
    size: tuple[int, int]  # height and width; 0 where unknown
    source: Path | None
    labels: Sequence[Label]
    splits: tuple[str, ...] = ()
    unit: str = ""  # what a label's number stands for if not a line, such as "annotation {}"
    sequence: str | None = None
    has_image: bool = True
    embedded: Callable[[], np.ndarray] | None = None  # reads an image that is inside the label file
    line: int = 0  # where the image is named in a file that lists many
    parts: Sequence[str] = ()  # the class of each shape that was joined to another


def box_label(line: int, category: int | str, x0: float, y0: float, x1: float, y1: float, angle: float = 0) -> Label:
    """A box by any two opposite corners, perhaps turned about its centre, clockwise in radians."""
    if angle:
        quad = shapes.turned_corners((x0 + x1) / 2, (y0 + y1) / 2, abs(x1 - x0), abs(y1 - y0), angle)
        return Label(line, category, quad, shapes.is_upright_box(quad))
    return Label(line, category, shapes.box_corners(min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)), True)


def polygon_label(line: int, category: int | str, points: Sequence[shapes.Point], may_be_box: bool = True) -> Label:
    """Four corners are a quad. Any other polygon is the outline of a tight quad around it."""
    if len(points) > 4 and points[0] == points[-1]:  # some tools close a polygon by repeating its first corner
        points = points[:-1]
    if len(points) == 4:
        quad = shapes.untangled(points)
        remark = "" if quad is points else "the quad is self-crossing; its corners were put in order"
        return Label(line, category, quad, may_be_box and shapes.is_upright_box(quad), False, None, False, remark)
    if len(points) < 3:
        return unusable(line, category, f"a polygon of {len(points)} points")
    corners = checked_corners(points)
    return Label(line, category, shapes.enclosing_quad(corners), False, outline=(corners,))


def line_label(line: int, category: str, points: Sequence[shapes.Point]) -> Label:
    """A line that ends where it began outlines an object. An open one does not."""
    if len(points) > 3 and math.dist(points[0], points[-1]) <= _CLOSING_GAP:
        return polygon_label(line, category, points[:-1])
    return unusable(line, category, "an open line")


def mask_label(line: int, category: str, bitmap: np.ndarray, left: float, top: float, size: tuple[int, int]) -> Label:
    """A painted mask, given with the top left corner of its bitmap in an image of this height and width."""
    checked_corners([(left, top)])
    mask = run_lengths.from_bitmap(bitmap, int(left), int(top), size)
    return Label(line, category, run_lengths.bounds(mask), True, outline=mask)


def ellipse_label(line: int, category: str, x: float, y: float, rx: float, ry: float, angle: float = 0) -> Label:
    """An ellipse, turned clockwise in radians, as the outline of its upright box."""
    checked_corners([(x, y), (rx, ry)])
    turns = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    points = (rx * np.cos(turns) + 1j * ry * np.sin(turns)) * np.exp(1j * angle) + complex(x, y)
    corners = np.stack([points.real, points.imag], 1).astype(np.float32)
    label = Label(line, category, shapes.bounding_quad(corners), True, outline=(corners,))
    return label if rx and ry else unusable(line, category, "an ellipse")


def unusable(line: int, category: int | str, what: str) -> Label:
    """A label that is counted and reported, but gives no region to learn."""
    return Label(line, category, shapes.box_corners(0, 0, 0, 0), True, remark=f"skipped a label with no area: {what}")


def checked_corners(points: Sequence[shapes.Point] | np.ndarray) -> np.ndarray:
    """Points as [N, 2] float32, or a ValueError for values that no image can have."""
    corners = np.asarray(points, np.float64).reshape(-1, 2)
    if not abs(corners).max(initial=0) <= MAX_COORDINATE:
        raise ValueError("a corner lies far outside the image")
    return corners.astype(np.float32)


def place(source: Path | str | None, unit: str, number: int) -> str:
    """Where a label is written, to begin a message."""
    return f"{source}: {numbered(unit, number)}" if unit else f"{source}:{number}"


def numbered(unit: str, number: int) -> str:
    """What a file without lines calls a label. The unit may hold a file's name, so it is no format string."""
    return unit.replace("{}", str(number), 1)
