"""From each image's labels to a `Dataset`: the steps that all formats share."""

import functools
import os
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxdet.data.formats import shapes
from jaxdet.data.images import image_size, read_image
from jaxdet.data.records import Dataset, Record
from jaxdet.geometry import Objects

MIN_AREA = 1e-3  # square pixels
MAX_REACH = 10  # a corner may lie this many image widths or heights away


class Label(NamedTuple):
    line: int
    category: int | str  # a class id or a class name, whichever the format has
    quad: shapes.Quad  # in pixels
    is_box: bool
    difficult: bool = False


ReadLabels = Callable[[Path, tuple[int, int], list[str]], list[Label]]
"""From a label file, and its image's height and width, to its labels. It may add to the list of notes."""


def assemble(
    format_name: str,
    root: Path,
    splits: Mapping[str, Sequence[Path]],
    files: Mapping[Path, Path],
    read_labels: ReadLabels,
    notes: list[str],
    names_by_id: Mapping[int, str] | None = None,
) -> Dataset:
    """Index the images of the splits. Class names are sorted, unless the format has ids, which are kept."""
    records, skipped, all_boxes = {}, {}, True
    categories: dict[Path, list[int | str]] = {}
    for image in dict.fromkeys(image for split in splits.values() for image in split):
        name, size = Path(os.path.relpath(image, root)).as_posix(), image_size(image)
        labels = read_labels(files[image], size, notes) if image in files else []
        if flat := [label for label in labels if not _has_area(label)]:
            notes += [f"{files[image]}:{label.line}: skipped a label with no area" for label in flat]
            skipped[name] = [label.category for label in flat]
            labels = list(filter(_has_area, labels))
        all_boxes = all_boxes and all(label.is_box for label in labels)
        categories[image] = [_shared(label.category) for label in labels]
        objects = Objects.from_quads([label.quad for label in labels], np.zeros(len(labels)))
        difficult = np.array([label.difficult for label in labels]) if any(x.difficult for x in labels) else None
        records[image] = Record(name, size, objects, functools.partial(read_image, image), difficult)

    used = {category for group in (*categories.values(), *skipped.values()) for category in group}
    names = _names(used, names_by_id)
    ids = {category: index for index, category in enumerate(names)}
    for image, record in records.items():  # the ids are known only now that every name has been seen
        record.labels.classes[:] = [ids[category] for category in categories[image]]
    return Dataset(
        format=format_name,
        class_names=tuple(names.values()) if used else (),
        shape="box" if all_boxes else "quad",
        splits={split: tuple(records[image] for image in members) for split, members in splits.items()},
        notes=tuple(notes),
        skipped={name: tuple(ids[category] for category in group) for name, group in skipped.items()},
    )


def _names(used: Collection[int | str], names_by_id: Mapping[int, str] | None) -> dict[int | str, str]:
    """Each class's name, in the order of the ids."""
    if names_by_id is None:
        return {name: name for name in sorted(map(str, used))}
    count = 1 + max(names_by_id or map(int, used), default=-1)
    return {class_id: names_by_id.get(class_id) or str(class_id) for class_id in range(count)}


def _shared(category: int | str) -> int | str:
    """One string for a class, not one for each of a million labels."""
    return sys.intern(category) if isinstance(category, str) else category


def _has_area(label: Label) -> bool:
    return shapes.area(label.quad) >= MIN_AREA
