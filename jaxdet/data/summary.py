"""A data set in a few numbers."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxdet.data.records import Dataset, Record
from jaxdet.data.splits import unique_records
from jaxdet.geometry import anchor_fit, cluster_anchors

_SCALES = {"tiny": 0, "small": 16, "medium": 32, "large": 96}  # the least side of a square of the box's area
_ANCHOR_COUNTS = 1, 3, 6, 9
_FITTED_SIZES = 2000


def summarise(dataset: Dataset) -> dict[str, Any]:
    """Counts and sizes, ready for JSON.

    `objects` counts the labels in the files, crowds and `skipped` ones too. An image in two splits counts once.
    """
    records = unique_records(dataset)
    classes = Counter(dict.fromkeys(dataset.class_names, 0))
    classes.update(_named_counts(dataset, records) + labels_apart(dataset))
    sizes = np.array([record.size for record in records if all(record.size)]).reshape(-1, 2)
    boxes = _object_sizes(records)
    crowds = sum(len(record.crowds.outlines) for record in records if record.crowds)
    return {
        "format": dataset.format,
        "shape": dataset.shape,
        "images": len(records),
        "objects": classes.total(),
        "skipped": _class_counts(dataset, records).total() - len(boxes) - crowds,
        "difficult": sum(int(record.difficult.sum()) for record in records if record.difficult is not None),
        "masks": sum(bool(outline) for record in records for outline in record.outlines or ()),
        "crowds": crowds,
        "infrared": dataset.paired,
        "background_images": sum(not record.labels.count for record in records),
        "classes": dict(classes),
        "splits": {
            name: {"images": len(split), "objects": _class_counts(dataset, split).total()}
            for name, split in dataset.splits.items()
        },
        "image_size": _size_range(sizes[:, ::-1]),
        "object_size": _size_range(boxes),
        "notes": list(dataset.notes),
    }


def labels_apart(dataset: Dataset) -> Counter[str]:
    """How many labels of each class are in the files, but not in a split."""
    return _named_counts(dataset, dataset.imageless) + Counter(dataset.other_labels)


def object_scales(dataset: Dataset) -> dict[str, int]:
    """How many boxes are below 16, 32 and 96 pixels, and how many above."""
    sides = np.sqrt(_object_sizes(unique_records(dataset)).prod(1))
    return dict(zip(_SCALES, np.histogram(sides, [*_SCALES.values(), np.inf])[0].tolist(), strict=True))


def anchor_summary(dataset: Dataset) -> dict[str, Any] | None:
    """The boxes' mean IoU with the best of a few clustered anchors, and the most numerous anchors, in image pixels."""
    sizes = _object_sizes(dataset.splits.get("train") or unique_records(dataset))
    sizes = np.random.default_rng(0).permutation(sizes[(sizes > 0).all(1)])[:_FITTED_SIZES]
    if not len(sizes):
        return None
    anchors = [cluster_anchors(sizes, count) for count in _ANCHOR_COUNTS]
    fits = {str(len(found)): round(anchor_fit(sizes, found), 3) for found in anchors}
    return {"mean_iou": fits, "sizes": anchors[-1].astype(float).round(1).tolist()}


def _object_sizes(records: Iterable[Record]) -> np.ndarray:
    boxes = np.concatenate([np.zeros((0, 4)), *(record.labels.boxes for record in records)])
    return boxes[:, 2:] - boxes[:, :2]


def _named_counts(dataset: Dataset, records: Iterable[Record]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for class_id, count in _class_counts(dataset, records).items():
        counts[dataset.class_names[class_id]] += count
    return counts


def _class_counts(dataset: Dataset, records: Iterable[Record]) -> Counter[int]:
    counts: Counter[int] = Counter()
    for record in records:
        counts.update([*record.labels.classes.tolist(), *dataset.skipped.get(record.name, ())])
        counts.update(record.crowds.regions.classes.tolist() if record.crowds else ())
    return counts


def _size_range(sizes: np.ndarray) -> dict[str, dict[str, float]] | None:
    """The least, median and greatest of [N, 2] widths and heights, in pixels."""
    if not len(sizes):
        return None
    statistics = np.percentile(sizes, [0, 50, 100], axis=0).round(1).T.tolist()
    return {
        side: dict(zip(("min", "median", "max"), values, strict=True))
        for side, values in zip(("width", "height"), statistics, strict=True)
    }
