"""YOLO's label files, in the layout of Ultralytics."""

from pathlib import Path

import numpy as np
import yaml

from jaxdet.data.convert.files import Splits, create, create_lines
from jaxdet.data.convert.rows import Row, rows, text
from jaxdet.data.records import Dataset, Outline

IMAGES = "images/{split}"


def write_labels(dataset: Dataset, splits: Splits, out: Path) -> None:
    outlines = (outline for items in splits.values() for item in items for outline in item.record.outlines or ())
    corners = dataset.shape == "quad" or any(map(holds, outlines))  # Ultralytics misreads a box among polygons
    for split, items in splits.items():
        for item in items:
            lines = (_line(row, item.record.size, corners) for row in rows(item.record) if not row.crowd)
            create_lines(out / "labels" / split / f"{item.stem}.txt", lines)
    folders = {split or "train": IMAGES.format(split=split).rstrip("/") for split in splits}
    content = {**folders, "names": dict(enumerate(dataset.class_names))}
    create(out / "data.yaml", yaml.safe_dump(content, allow_unicode=True, sort_keys=False))
    create_lines(out / "classes.txt", dataset.class_names)


def holds(outline: Outline | None) -> bool:
    """Whether an outline is one polygon."""
    return isinstance(outline, tuple) and len(outline) == 1


def _line(row: Row, size: tuple[int, int], corners: bool) -> str:
    if row.outline and holds(row.outline):
        points = row.outline[0]  # type: ignore[index]
        points = points[[0, 1, 2, 2]] if len(points) == 3 else points
    elif corners:
        points = row.quad
    else:
        start, end = np.reshape(row.box, (2, 2))
        points = np.stack([(start + end) / 2, end - start])
    return f"{row.class_id} {text((points / np.array(size[::-1], float)).ravel())}"
