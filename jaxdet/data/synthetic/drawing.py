"""Drawing in label coordinates, whose origin is the top left corner of the first pixel."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

OVERSAMPLING = 4
FRACTION_BITS = 4


def rectangles(x0: ArrayLike, y0: ArrayLike, x1: ArrayLike, y1: ArrayLike) -> np.ndarray:
    """The corners [N, 4, 2] of upright rectangles, from bounds that broadcast."""
    bounds = np.empty((*np.broadcast(x0, y0, x1, y1).shape, 4))
    bounds[..., 0], bounds[..., 1], bounds[..., 2], bounds[..., 3] = x0, y0, x1, y1
    return bounds.take([0, 1, 2, 1, 2, 3, 0, 3], -1).reshape(-1, 4, 2)


def overlaps_image(shapes: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Which shapes [N, points, 2] have bounds that reach into the image. Those with a NaN do not."""
    x, y = np.ascontiguousarray(shapes.T)
    return (x.max(0) > 0) & (x.min(0) < size[1]) & (y.max(0) > 0) & (y.min(0) < size[0])


def paint_quads(image: np.ndarray, quads: np.ndarray, tones: np.ndarray) -> None:
    """Blend convex quads [N, 4, 2] into a float32 grey image, by the share of each pixel that they cover.

    OpenCV's own fills grow a polygon by about half a pixel, which would put labels off their edges.
    """
    shown = overlaps_image(quads, image.shape)
    quads, tones = quads[shown], tones[shown]
    starts = np.maximum(np.floor(quads.min(1)), 0).astype(int).tolist()
    stops = np.minimum(np.ceil(quads.max(1)), image.shape[::-1]).astype(int).tolist()
    a, b, c = np.moveaxis(_inward_lines(quads), -1, 0)[..., None, None].astype(np.float32)
    centres = np.arange(max(image.shape), dtype=np.float32) + 0.5
    for i, ((x0, y0), (x1, y1), tone) in enumerate(zip(starts, stops, tones.tolist(), strict=True)):
        inside = a[i] * centres[x0:x1] + (b[i] * centres[y0:y1, None] + c[i] + 0.5)
        inside.clip(0, 1, out=inside)
        # Opposite sides add, where a product would overstate a quad that is thinner than a pixel.
        between = np.maximum(inside[:2] + inside[2:] - 1, 0)
        patch = image[y0:y1, x0:x1]
        patch += between[0] * between[1] * (tone - patch)


def _inward_lines(quads: np.ndarray) -> np.ndarray:
    """Each side as (a, b, c), such that a·x + b·y + c is the distance inside it."""
    sides = np.roll(quads, -1, 1) - quads
    normals = sides[..., ::-1] * (1, -1) / np.linalg.norm(sides, axis=-1, keepdims=True)
    normals *= np.sign((normals * (quads.mean(1, keepdims=True) - quads)).sum(-1, keepdims=True))
    return np.concatenate([normals, -(normals * quads).sum(-1, keepdims=True)], -1)


def sketch_polygons(
    size: tuple[int, int], background: float, layers: list[tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """A float32 grey image of layers of (convex polygons, tones from 0 to 1).

    Far cheaper per shape than `paint_quads`, but true only to a quarter of a pixel: for unlabelled scenery.
    """
    canvas: np.ndarray = np.full((size[0] * OVERSAMPLING, size[1] * OVERSAMPLING), round(255 * background), np.uint8)
    for polygons, tones in layers:
        shown = overlaps_image(polygons, size)
        corners = fixed_point(polygons[shown] * OVERSAMPLING)
        for polygon, level in zip(corners, (255 * tones[shown]).tolist(), strict=True):
            cv2.fillConvexPoly(canvas, polygon, level, cv2.LINE_8, FRACTION_BITS)
    return shrink(canvas, size) * np.float32(1 / 255)


def fixed_point(points: np.ndarray) -> np.ndarray:
    """Points as OpenCV draws them: from the first pixel's centre, with `FRACTION_BITS` of fraction."""
    return np.rint((points - 0.5) * 2**FRACTION_BITS).astype(np.int32)


def shrink(canvas: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Average a canvas that is oversampled by a power of two."""
    while canvas.shape[:2] != size:  # halving is OpenCV's fast case
        canvas = cv2.resize(canvas, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return canvas


def blank(size: tuple[int, int], colour: ArrayLike) -> np.ndarray:
    """A uint8 RGB image of one colour."""
    row = np.full((1, size[1], 3), np.clip(colour, 0, 255)).astype(np.uint8)
    return row.repeat(size[0], 0)


def fill(image: np.ndarray, polygons: np.ndarray, colours: ArrayLike) -> None:
    """Draw unlabelled convex polygons [N, points, 2] on a uint8 image, in one colour or in one each."""
    shown = overlaps_image(polygons, image.shape)
    levels = np.broadcast_to(colours, (len(polygons), np.shape(colours)[-1]))[shown].tolist()
    for polygon, level in zip(fixed_point(polygons[shown]), levels, strict=True):
        cv2.fillConvexPoly(image, polygon, level, cv2.LINE_AA, FRACTION_BITS)


def stroke(image: np.ndarray, paths: np.ndarray, colour: ArrayLike, width_px: int = 1) -> None:
    """Draw unlabelled open paths [N, points, 2] on a uint8 image."""
    level = np.asarray(colour, float).tolist()
    cv2.polylines(image, list(fixed_point(paths)), False, level, width_px, cv2.LINE_AA, FRACTION_BITS)


def blobs(centres: np.ndarray, radii: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Uneven rounded outlines [N, 9, 2] about centres [N, 2]."""
    angles = (np.arange(9) + rng.uniform(-0.3, 0.3, (len(centres), 9))) * (2 * np.pi / 9)
    reach = (
        radii[:, None, None]
        * rng.uniform(0.6, 1.2, (len(centres), 1, 2))
        * rng.uniform(0.85, 1.1, (len(centres), 9, 1))
    )
    return centres[:, None] + reach * np.stack([np.cos(angles), np.sin(angles)], -1)
