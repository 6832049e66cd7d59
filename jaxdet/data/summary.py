"""A data set in a few numbers."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxdet.data.records import Dataset, Record


def summarise(dataset: Dataset) -> dict[str, Any]:
    """Counts and sizes, ready for JSON.

    `objects` counts the labels in the files, `skipped` ones too. An image in two splits counts once in the totals.
    """
    records = list({record.name: record for split in dataset.splits.values() for record in split}.values())
    counts = _class_counts(dataset, records)
    classes = dict.fromkeys(dataset.class_names, 0)
    for class_id, count in counts.items():
        classes[dataset.class_names[class_id]] += count
    sizes = np.array([record.size for record in records]).reshape(-1, 2)
    boxes = np.concatenate([np.zeros((0, 4)), *(record.labels.boxes for record in records)])
    return {
        "format": dataset.format,
        "shape": dataset.shape,
        "images": len(records),
        "objects": counts.total(),
        "skipped": counts.total() - len(boxes),
        "difficult": sum(int(record.difficult.sum()) for record in records if record.difficult is not None),
        "background_images": sum(not record.labels.count for record in records),
        "classes": classes,
        "splits": {
            name: {"images": len(split), "objects": _class_counts(dataset, split).total()}
            for name, split in dataset.splits.items()
        },
        "image_size": _size_range(sizes[:, ::-1]),
        "object_size": _size_range(boxes[:, 2:] - boxes[:, :2]),
        "notes": list(dataset.notes),
    }


def _class_counts(dataset: Dataset, records: Iterable[Record]) -> Counter[int]:
    counts: Counter[int] = Counter()
    for record in records:
        counts.update([*record.labels.classes.tolist(), *dataset.skipped.get(record.name, ())])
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
