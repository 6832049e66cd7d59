"""Objects made of convex parts. A figure gives both its box and its pixels, so the two cannot disagree."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from jaxdet.data.synthetic.drawing import FRACTION_BITS, OVERSAMPLING, fixed_point, rectangles, shrink

LARGE_AREA_PX = 100 * 100  # beyond which a figure is oversampled by half as much

Part = tuple[str, ArrayLike]  # the name of an ink, and the points whose convex hull it fills
Palette = Mapping[str, ArrayLike]  # RGB levels by ink


class Figure(NamedTuple):
    """Parts in drawing order, as slices of one array so that they move in one product."""

    points: np.ndarray  # [N, 2], or [N, 3] for a solid that is yet to be projected
    parts: tuple[tuple[str, slice], ...]

    def moved(self, matrix: np.ndarray, offset: ArrayLike = 0) -> "Figure":
        """The figure at `points @ matrix + offset`."""
        return Figure((self.points @ matrix + offset).astype(np.float32), self.parts)

    def only(self, *inks: str) -> "Figure":
        """The parts in these inks."""
        return assemble((ink, self.points[span]) for ink, span in self.parts if ink in inks)

    def bounds(self) -> np.ndarray:
        """The box (x0, y0, x1, y1) of the whole figure."""
        axes = np.ascontiguousarray(self.points.T)
        return np.concatenate([axes.min(1), axes.max(1)])

    def box(self, size: tuple[int, int]) -> np.ndarray:
        """The box of what lies inside an image; of no area if nothing does."""
        x0, y0, x1, y1 = bounds = self.bounds()
        if min(x0, y0, size[1] - x1, size[0] - y1) >= 0:
            return bounds
        frame = rectangles(0, 0, size[1], size[0])[0].astype(np.float32)
        cuts = (cv2.intersectConvexConvex(cv2.convexHull(self.points[span]), frame) for _, span in self.parts)
        inside = [corners.reshape(-1, 2) for area, corners in cuts if area > 0]
        points = np.concatenate(inside).clip(0, size[::-1]) if inside else np.zeros((1, 2))
        return Figure(points, ()).bounds()


def assemble(parts: Iterable[Part]) -> Figure:
    """A figure of parts in drawing order."""
    arrays, spans, start = [], [], 0
    for ink, points in parts:
        arrays.append(np.asarray(points, np.float32))
        spans.append((ink, slice(start, start + len(arrays[-1]))))
        start += len(arrays[-1])
    return Figure(np.concatenate(arrays), tuple(spans))


def turn(angle_rad: float, scale: float = 1) -> np.ndarray:
    """The matrix that turns and scales points in rows."""
    sin, cos = scale * math.sin(angle_rad), scale * math.cos(angle_rad)
    return np.array([[cos, sin], [-sin, cos]])


def disc(x: float, y: float, radius: float, corners: int = 12) -> np.ndarray:
    """A regular polygon."""
    angles = np.arange(corners) * (2 * np.pi / corners)
    return np.stack([x + radius * np.cos(angles), y + radius * np.sin(angles)], -1)


def bar(x0: float, y0: float, x1: float, y1: float) -> np.ndarray:
    """An upright rectangle."""
    return rectangles(x0, y0, x1, y1)[0]


def fill_figure(canvas: np.ndarray, figure: Figure, levels: Mapping[str, tuple[float, ...]]) -> None:
    """Fill each part with its ink's levels, with no smoothing."""
    corners = fixed_point(figure.points)
    for ink, span in figure.parts:
        cv2.fillConvexPoly(canvas, cv2.convexHull(corners[span]), levels[ink], cv2.LINE_8, FRACTION_BITS)


def paint_figure(image: np.ndarray, figure: Figure, palette: Palette) -> None:
    """Blend a figure into a uint8 RGB image."""
    _blend(image, figure, {ink: (*np.asarray(colour, float).tolist(), 255) for ink, colour in palette.items()})


def paint_shadow(image: np.ndarray, figure: Figure, darkness: float) -> None:
    """Take a share of the light away under a figure."""
    _blend(image, figure, {ink: (0, 0, 0, 255 * darkness) for ink, _ in figure.parts})


def _blend(image: np.ndarray, figure: Figure, premultiplied: Mapping[str, tuple[float, ...]]) -> None:
    left, top, right, bottom = figure.bounds().tolist()
    x0, y0 = max(math.floor(left), 0), max(math.floor(top), 0)
    patch = image[y0 : max(math.ceil(bottom), 0), x0 : max(math.ceil(right), 0)]
    if not patch.size:
        return
    factor = OVERSAMPLING // (2 if (right - left) * (bottom - top) > LARGE_AREA_PX else 1)
    layer = np.zeros((factor * patch.shape[0], factor * patch.shape[1], 4), np.uint8)
    fill_figure(layer, figure.moved(factor * np.eye(2), (-factor * x0, -factor * y0)), premultiplied)
    layer = shrink(layer, patch.shape[:2])
    through = cv2.cvtColor(255 - layer[..., 3], cv2.COLOR_GRAY2RGB)
    patch[:] = cv2.add(cv2.multiply(patch, through, scale=1 / 255), cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB))
