"""One training image from views of several."""

import dataclasses
import itertools
from collections.abc import Iterator

import jax
import numpy as np
from numpy.random import Generator

from jaxdet.data.augment.config import AugmentConfig
from jaxdet.data.augment.distance import MAX_DISTANCE, farther
from jaxdet.data.augment.light import expose
from jaxdet.data.augment.patches import warp_masked_labels
from jaxdet.data.augment.warp import clutter_view, random_view, warp_image, warp_labels
from jaxdet.data.letterbox import Size
from jaxdet.geometry import Objects

Sample = tuple[np.ndarray, Objects]


def compose(
    samples: Iterator[Sample], canvas: Size, capacity: int, config: AugmentConfig, rng: Generator, boxes_only: bool
) -> Sample:
    """Fill the canvas with a grid of views, each of the next sample. The labels are shuffled and padded.

    Small objects leave most of an image empty, so a grid of views aimed at them teaches several times as much for the
    same arithmetic. A view whose labels would not fit is left blank: no object is shown without its label.
    """
    if config.distant and rng.random() < config.distant:
        times = MAX_DISTANCE ** rng.random()
        samples = (farther(*sample, times, rng) for sample in samples)
    image, labels = next(samples)
    largest = (labels.boxes[:, 2:] - labels.boxes[:, :2]).max(0, initial=1)
    wanted = int(config.mosaic * rng.random() ** 0.75) + 1  # fine grids more often, but whole views too
    rows, columns = (_cuts(side, extent, wanted, rng) for side, extent in zip(canvas, largest[::-1], strict=True))
    tiles = itertools.product(itertools.pairwise(rows), itertools.pairwise(columns))

    result = np.full((*canvas, image.shape[2]), 128, np.uint8)
    shown: list[Objects] = []
    for (top, bottom), (left, right) in tiles:
        if shown:
            image, labels = next(samples)
        size, view = image.shape[:2], (bottom - top, right - left)
        matrix = clutter_view(labels, size, view, rng) if shown and rng.random() < config.clutter else None
        if matrix is None:
            matrix = random_view(labels, size, view, config, rng)
        if labels.patches is None:
            seen = warp_labels(labels, matrix, size, view, boxes_only)
        else:
            seen = warp_masked_labels(labels, matrix, view, boxes_only)
        if sum(len(part.valid) for part in [*shown, seen]) <= capacity:
            result[top:bottom, left:right] = expose(warp_image(image, matrix, view), config, rng)
            origin = np.array([left, top], np.float32)
            shown.append(dataclasses.replace(seen, boxes=seen.boxes + np.tile(origin, 2), quads=seen.quads + origin))
    joined = jax.tree.map(lambda *fields: np.concatenate(fields), labels.take(slice(0)), *shown)
    return result, joined.take(rng.permutation(len(joined.valid))).padded(capacity)


def _cuts(side: int, object_side: float, wanted: int, rng: Generator) -> list[int]:
    """Where a side is cut into the wanted number of tiles, or fewer if they would have no room for an object."""
    count = max(1, min(wanted, int(side / (1.5 * object_side)), side // 32))
    inner = (np.arange(1, count) + rng.uniform(-0.25, 0.25, count - 1)) * side / count
    return [0, *inner.astype(int).tolist(), side]
