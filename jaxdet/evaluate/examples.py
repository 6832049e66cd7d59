"""The best and worst predictions: which images to show, and their pictures."""

import dataclasses
import io

import cv2
import numpy as np
from PIL import Image

from jaxdet.data.images import to_8_bit
from jaxdet.data.masks import label_patches
from jaxdet.data.records import Record
from jaxdet.evaluate.matching import Matches
from jaxdet.evaluate.metrics import counted, image_quality
from jaxdet.geometry import Objects
from jaxdet.infer.draw import draw, outlines

LABEL_COLOUR, DIFFICULT_COLOUR, FRAME_COLOUR = (0, 255, 255), (160, 160, 160), (255, 255, 255)
WIDTH, HEIGHT = 400, 300
SMALLEST_CROP = 24
LEGIBLE_SIDE = 6  # pixels of the picture; below that an outline hides its object
MAX_ZOOM = 2
MAX_CAPTIONS = 8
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


def pictures(
    record: Record, detections: Objects, matches: Matches, index: int, min_score: float
) -> tuple[list[bytes], tuple[int, int]]:
    """Image `index` as two JPEGs, a wide and a close view of the object that fared worst, and the wide one's extent.

    The wide view is the whole image, unless its objects would then be too small to see. An infrared partner adds
    two more, of the same views.
    """
    images = [to_8_bit(read()) for read in (record.read, record.read_infrared) if read]
    size = np.array(images[0].shape[1::-1])
    labels = record.labels if detections.quads is not None else dataclasses.replace(record.labels, quads=None)
    if matches.shape == "mask":
        labels = dataclasses.replace(labels, patches=label_patches(record))
    difficult = np.zeros(len(labels.scores), bool) if record.difficult is None else record.difficult
    shown = detections.take(np.asarray(detections.scores, np.float64) >= min_score)
    weakest = np.nan_to_num(_weakest_object(labels, difficult, detections, matches, index, min_score)).clip(0, size)
    centre, side = (weakest.min(0) + weakest.max(0)) / 2, np.ptp(weakest, axis=0).max()
    # A tiny object is told from its background only with some of that around it.
    close = _window(centre, np.full(2, min(max(1.4 * side, min(4 * side, 64), SMALLEST_CROP), size.min())), size)
    wide = _window(centre, _legible_extent(labels if len(labels.scores) else shown, side, size), size)

    def view(image: np.ndarray, start: np.ndarray, end: np.ndarray, is_wide: bool) -> bytes:
        canvas = _resized(image[start[1] : end[1], start[0] : end[0]])
        zoom = canvas.shape[1::-1] / (end - start)
        layers = [(labels.take(difficult), DIFFICULT_COLOUR), (labels.take(~difficult), LABEL_COLOUR)]
        if record.crowds:
            layers.insert(0, (record.crowds.regions, DIFFICULT_COLOUR))
        if is_wide and (close[1] - close[0] < (end - start) / 2).all():
            frame = Objects.from_quads(np.ravel(close)[[0, 1, 2, 1, 2, 3, 0, 3]], [0])
            layers.insert(0, (frame, FRAME_COLOUR))
        # Drawing after resizing keeps the lines thin enough to judge a corner by.
        for objects, colour in layers:
            canvas = draw(canvas, _moved(objects, start, end, zoom), matches.class_names, colour=colour, captions=False)
        found = _moved(shown, start, end, zoom)
        return _jpeg(draw(canvas, found, matches.class_names, captions=is_wide and len(found.scores) <= MAX_CAPTIONS))

    width, height = (wide[1] - wide[0]).tolist()
    return [view(image, *window, is_wide=window is wide) for image in images for window in (wide, close)], (
        width,
        height,
    )


def _weakest_object(
    labels: Objects, difficult: np.ndarray, detections: Objects, matches: Matches, index: int, min_score: float
) -> np.ndarray:
    """The corners of a missed label, or else of a false alarm, or else of the loosest hit."""
    own = np.flatnonzero((matches.images == index) & counted(matches, min_score))
    missed = np.setdiff1d(np.flatnonzero(~difficult), matches.label_rows[own])
    if len(missed):
        return outlines(labels)[missed[0]]
    return outlines(detections)[matches.rows[own[matches.ious[own].argmin()]]]


def _legible_extent(objects: Objects, at_least: float, size: np.ndarray) -> np.ndarray:
    """The width and height of as much of the image as can be shown with its median object still legible."""
    side = np.median(np.nan_to_num(np.ptp(outlines(objects), axis=1)).max(1))
    whole = min((WIDTH, HEIGHT) / size)
    if whole >= 1 or side * whole >= LEGIBLE_SIDE:
        return size
    zoom = min(2 * LEGIBLE_SIDE / max(side, 1), HEIGHT / max(at_least, 1), MAX_ZOOM)
    return np.array([WIDTH, HEIGHT]) / zoom


def _window(centre: np.ndarray, extent: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first pixel and the end of a part of the image, as near to this centre and extent as its edges allow."""
    extent = np.ceil(np.minimum(extent, size)).astype(int)
    start = np.round(centre - extent / 2).astype(int).clip(0, size - extent)
    return start, start + extent


def _resized(image: np.ndarray) -> np.ndarray:
    extent = np.array(image.shape[1::-1])
    zoom = min((WIDTH, HEIGHT) / extent)
    pixels = np.maximum(np.round(extent * zoom), 1).astype(int).tolist()
    return cv2.resize(image, pixels, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC)


def _moved(objects: Objects, start: np.ndarray, end: np.ndarray, zoom: np.ndarray) -> Objects:
    """The objects that reach into a window, in the pixels of its picture."""
    corners = outlines(objects)
    inside = (corners.min(1) < end).all(1) & (corners.max(1) > start).all(1)
    boxes = (objects.boxes - np.tile(start, 2)) * np.tile(zoom, 2)
    return dataclasses.replace(objects, boxes=boxes, quads=(corners - start) * zoom).take(inside)


def _jpeg(picture: np.ndarray) -> bytes:
    """With colour at full resolution, for thin lines, and at a lower quality if noise would swell the file."""
    for quality in (88, 70, 45, 20):
        file = io.BytesIO()
        Image.fromarray(picture).save(file, "JPEG", quality=quality, subsampling=0)
        if file.tell() <= JPEG_BYTES:
            break
    return file.getvalue()
