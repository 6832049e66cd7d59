"""At what scale, and how much at a time, a network sees the training images."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from jaxdet.data.letterbox import SIDE_MULTIPLE, Size, fit, fitted_size, resize_objects, zoomed_size
from jaxdet.data.masks import label_patches
from jaxdet.data.records import Record
from jaxdet.geometry import Objects

_MIN_SIDE, _MIN_SHORT_SIDE = 320, 192
_TINY, _LOST = 6, 10  # pixels: too few to learn an object by, and so few that shrinking to them is not worth it
_LEAST_GAIN = 1.5  # in scale, for which tiles are worth their time
_CHUNK = 256  # records whose labels are measured in one array: NumPy's cost per call is spread, and memory is bounded


@dataclass(frozen=True)
class Framing:
    """Images are fitted to the canvas whole or, given a `zoom`, resized by it and seen a canvas at a time."""

    canvas: Size
    zoom: float | None = None
    crop: Size | None = None  # of a training sample, if that is not the canvas

    @property
    def sample_size(self) -> Size:
        return self.crop or self.canvas

    def size(self, record: Record) -> Size:
        """Of the resized image."""
        return fitted_size(record.size, self._bounds(record))

    def sizes(self, records: Sequence[Record]) -> np.ndarray:
        """[records, 2], of the resized images."""
        alike = {record.size: record for record in records}
        resized = {size: self.size(record) for size, record in alike.items()}
        return np.array([resized[record.size] for record in records])

    def image(self, record: Record) -> np.ndarray:
        return fit(record.read(), self._bounds(record))

    def labels(self, record: Record, masks: bool = False) -> Objects:
        labels = dataclasses.replace(record.labels, patches=label_patches(record)) if masks else record.labels
        return resize_objects(labels, record.size, self.size(record))

    def crowd(self, records: Sequence[Record], window: Size) -> int:
        """No window of this size holds the centres of more labels."""
        return max(
            (_most_in_window(labels.boxes, owners, window) for labels, owners in self._joined(records)), default=0
        )

    def large_object(self, records: Sequence[Record], share: float = 0.99) -> float:
        """The longer side that this share of the objects do not exceed."""
        boxes = np.concatenate([labels.boxes for labels, _ in self._joined(records)])
        return float(np.quantile((boxes[:, 2:] - boxes[:, :2]).max(1), share))

    def small_object(self, records: Sequence[Record]) -> float:
        """The size that nine objects in ten reach."""
        return float(np.quantile(self._apparent_sizes(records), 0.1))

    def tiny_share(self, records: Sequence[Record]) -> float:
        """The share of the objects that shrinking leaves too few pixels to be learned."""
        before, after = Framing(self.canvas, 1.0)._apparent_sizes(records), self._apparent_sizes(records)
        return float(((after < _TINY) & (before >= _LEAST_GAIN * after)).mean())

    def cropped(self, records: Sequence[Record], side: int) -> Self:
        """With samples of this side, or larger where they would cut large objects."""
        side = max(side, _round_up(1.25 * self.large_object(records)))
        return dataclasses.replace(self, crop=(min(side, self.canvas[0]), min(side, self.canvas[1])))

    def _bounds(self, record: Record) -> Size:
        return self.canvas if self.zoom is None else zoomed_size(record.size, self.zoom)

    def _apparent_sizes(self, records: Sequence[Record]) -> np.ndarray:
        return np.concatenate([apparent_sizes(labels) for labels, _ in self._joined(records)])

    def _joined(self, records: Sequence[Record]) -> Iterator[tuple[Objects, np.ndarray]]:
        """The resized labels of a chunk of records at a time, and each label's record in its chunk."""
        for chunk, labels, owners in _chunks(records):
            old, new = np.array([record.size for record in chunk])[owners], self.sizes(chunk)[owners]
            yield resize_objects(labels, old, new), owners


def apparent_sizes(labels: Objects) -> np.ndarray:
    """How many pixels a network has to see each object by: its box's mean side, or less if it is thin."""
    quads = labels.quads
    (x0, y0), (x1, y1) = (quads[:, 2] - quads[:, 0]).T, (quads[:, 3] - quads[:, 1]).T
    length = np.linalg.norm(quads - np.roll(quads, 1, 1), axis=-1).max(1)
    thickness = np.abs(x0 * y1 - x1 * y0) / 2 / np.maximum(length, 1e-6)
    return np.minimum(np.sqrt(np.ptp(quads, axis=1).prod(1)), 4 * thickness)


def choose_canvas(records: Sequence[Record], object_side: float, max_side: int) -> Size:
    """The smallest canvas that leaves nine objects in ten at least `object_side` pixels large.

    It has the images' usual aspect ratio, and is no larger than they usually are, or than `max_side`. But a small one
    is no narrower than a frame of video, which would otherwise shrink further.
    """
    sizes = np.array([record.size for record in records])
    shape = np.median(sizes / sizes.max(1, keepdims=True), 0)
    shares = [
        apparent_sizes(labels) / np.array([max(record.size) for record in chunk], np.float32)[owners]
        for chunk, labels, owners in _chunks(records)
    ]
    needed = object_side / max(np.quantile(np.concatenate(shares), 0.1), 1e-6)
    long_side = _round_up(min(max(needed, _MIN_SIDE), np.median(sizes.max(1)), max_side))
    least = np.clip(9 / 16 * long_side, 2 * SIDE_MULTIPLE, _MIN_SHORT_SIDE)
    height, width = (_round_up(max(side, least)) for side in long_side * shape / shape.max())
    return height, width


def choose_tiles(records: Sequence[Record], object_side: float, max_side: int, canvas: Size | None = None) -> Framing:
    """Tiles in which small objects keep `object_side` pixels, unless large ones would then overfill them.

    Without a `canvas`, they are as square as the images have room for.
    """
    sizes = np.median([record.size for record in records], 0)
    height, width = canvas or (max(_round_up(min(side, max_side)), 2 * SIDE_MULTIPLE) for side in sizes)
    native = Framing((height, width), 1.0)
    for_small = object_side / max(native.small_object(records), 1e-6)
    for_large = min(height, width) / 2 / native.large_object(records, 0.9)
    whole = min(height / sizes[0], width / sizes[1])
    return Framing((height, width), round(float(min(1.0, max(min(for_small, for_large), whole))), 4))


def needs_tiles(records: Sequence[Record], whole: Framing, tiled: Framing) -> bool:
    """Whether fitting whole images to the canvas would lose small objects that tiles keep."""
    small = whole.small_object(records)
    return small < _LOST and tiled.small_object(records) >= _LEAST_GAIN * small


def _round_up(side: float) -> int:
    return int(np.ceil(side / SIDE_MULTIPLE - 1e-6)) * SIDE_MULTIPLE


def _chunks(records: Sequence[Record]) -> Iterator[tuple[list[Record], Objects, np.ndarray]]:
    """Some records at a time, their labels as if of one image, and each label's record among them."""
    remaining = iter(records)
    while chunk := list(itertools.islice(remaining, _CHUNK)):
        names = ("boxes", "scores", "classes", "valid", "quads")
        labels = Objects(*(np.concatenate([getattr(record.labels, name) for record in chunk]) for name in names))
        yield chunk, labels, np.arange(len(chunk)).repeat([len(record.labels.valid) for record in chunk])


def _most_in_window(boxes: np.ndarray, owners: np.ndarray, window: Size) -> int:
    """Any window lies within five by five cells of a quarter of its size, so a label counts in 25 such blocks."""
    x, y = (2 * (boxes[:, :2] + boxes[:, 2:]) // window[::-1]).astype(np.int64).T
    columns, rows, steps = x.max(initial=0) + 5, y.max(initial=0) + 5, np.arange(5)
    blocks = ((owners * rows + y) * columns + x)[:, None, None] + columns * steps[:, None] + steps
    return int(np.unique(blocks, return_counts=True)[1].max(initial=0))
