"""The best and worst predictions: which images to show, and their pictures."""

import dataclasses
import io

import numpy as np
from PIL import Image

from jaxdet.data.images import to_8_bit
from jaxdet.data.records import Record
from jaxdet.evaluate.matching import Matches
from jaxdet.evaluate.metrics import image_quality
from jaxdet.geometry import Objects
from jaxdet.infer.draw import draw, outlines

LABEL_COLOUR = (0, 255, 255)
WIDTH, HEIGHT = 400, 300
SMALLEST_CROP = 24
JPEG_BYTES = 50_000


def best_and_worst(matches: Matches, min_score: float, count: int = 6) -> tuple[list[int], list[int]]:
    """Indices of up to `count` images of each kind, spread out, since neighbours are often frames of one clip."""
    quality = image_quality(matches, min_score)
    # An image rightly left empty is perfect, but has nothing to show.
    candidates = np.flatnonzero(matches.label_counts.any(1) | (quality < 1))
    worst_first = candidates[np.argsort(quality[candidates], kind="stable")]
    gap = len(candidates) // (3 * count)
    worst = _spread(worst_first[: (len(candidates) + 1) // 2], count, gap)
    # Good images are plentiful, so each stretch of the set gives its own: else the easiest clip would give them all.
    good = (quality > 0) & (quality >= quality[worst].max(initial=0))
    good[worst] = False
    best: list[int] = []
    for stretch in np.array_split(candidates, count):
        eligible = stretch[good[stretch] & (stretch > (best[-1] + gap if best else -1))]
        if len(eligible):
            best.append(int(eligible[quality[eligible].argmax()]))
    return sorted(best, key=lambda index: -quality[index]), worst


def _spread(candidates: np.ndarray, count: int, gap: int) -> list[int]:
    chosen: list[int] = []
    while len(candidates) and len(chosen) < count:
        chosen.append(int(candidates[0]))
        candidates = candidates[abs(candidates - candidates[0]) > gap]
    return chosen


def pictures(record: Record, detections: Objects, matches: Matches, index: int, min_score: float) -> list[bytes]:
    """Image `index` as two JPEGs: the whole of it, and a close view of the object that fared worst."""
    image = Image.fromarray(to_8_bit(record.read()))
    labels = record.labels if detections.quads is not None else dataclasses.replace(record.labels, quads=None)
    shown = detections.take(np.asarray(detections.scores, np.float64) >= min_score)
    size = np.array(image.size, np.float64)
    crop = _square_around(_weakest_object(labels, detections, matches, index, min_score), size)

    def view(start: np.ndarray, extent: np.ndarray, captions: bool) -> bytes:
        pixels = np.maximum(np.round(extent * min((WIDTH, HEIGHT) / extent)), 1).astype(int)
        (x0, y0), (x1, y1), zoom = start, np.minimum(start + extent, size), pixels / extent
        # Drawing after resizing keeps the lines thin enough to judge a corner by.
        canvas = np.asarray(image.resize(tuple(pixels), Image.Resampling.BICUBIC, (x0, y0, x1, y1)))
        canvas = draw(canvas, _moved(labels, start, zoom), matches.class_names, colour=LABEL_COLOUR, captions=False)
        return _jpeg(draw(canvas, _moved(shown, start, zoom), matches.class_names, captions=captions))

    return [view(np.zeros(2), size, captions=len(shown.scores) <= 8), view(*crop, captions=False)]


def _weakest_object(labels: Objects, detections: Objects, matches: Matches, index: int, min_score: float) -> np.ndarray:
    """The corners of a missed label, or else of a false alarm, or else of the loosest hit."""
    counted = np.flatnonzero((matches.images == index) & (matches.scores >= min_score))
    missed = np.setdiff1d(np.arange(len(labels.scores)), matches.label_rows[counted])
    if len(missed):
        return outlines(labels)[missed[0]]
    return outlines(detections)[matches.rows[counted[matches.ious[counted].argmin()]]]


def _square_around(corners: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The start and extent of a square in the image that holds the corners, with a margin, as far as it can."""
    corners = np.nan_to_num(corners).clip(0, size)
    low, high = corners.min(0), corners.max(0)
    side = min(max(1.4 * (high - low).max(), SMALLEST_CROP), size.min())
    return ((low + high - side) / 2).clip(0, size - side), np.full(2, side)


def _moved(objects: Objects, origin: np.ndarray, zoom: np.ndarray) -> Objects:
    return dataclasses.replace(objects, quads=(outlines(objects) - origin) * zoom)


def _jpeg(picture: np.ndarray) -> bytes:
    """With colour at full resolution, for thin lines, and at a lower quality if noise would swell the file."""
    for quality in (88, 70, 45, 20):
        file = io.BytesIO()
        Image.fromarray(picture).save(file, "JPEG", quality=quality, subsampling=0)
        if file.tell() <= JPEG_BYTES:
            break
    return file.getvalue()
