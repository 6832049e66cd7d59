"""From each image's labels to a `Dataset`: the steps that all formats share.

The labels of all images lie in a few long arrays, and a record holds slices of them, which keeps indexing quick.
"""

import functools
import itertools
import os
from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxdet.data.formats import shapes
from jaxdet.data.formats.folders import SPLITS
from jaxdet.data.formats.labels import MAX_COORDINATE, MAX_REACH, Label, Sheet, numbered, place
from jaxdet.data.formats.partners import infrared_partners
from jaxdet.data.images import read_image
from jaxdet.data.records import Crowds, Dataset, Record
from jaxdet.errors import JaxdetError
from jaxdet.geometry import Objects

MIN_AREA = 1e-3  # square pixels
MAX_OBJECTS = 100_000  # in one image

Names = Mapping[int, str] | Sequence[str]
"""Class names by the ids that the labels have, or the first names in order, where labels name their classes."""


class _Numbered(Sequence[str]):
    """Such as "annotation 17" for each label, without a string for each of a million."""

    def __init__(self, unit: str, numbers: np.ndarray) -> None:
        self.unit, self.numbers = unit, numbers

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Any) -> Any:
        return numbered(self.unit, self.numbers[index])


class _Table:
    """Every label so far. Classes are numbered as they appear, since their ids are known only at the end."""

    def __init__(self) -> None:
        self.corners, self.lines, self.codes = array("f"), array("q"), array("i")
        self.seen: dict[int | str, int] = {}
        self.all_boxes = True

    def add(self, labels: Sequence[Label]) -> dict[str, Any]:
        """Append one image's labels. Returns the fields of its record that are not in the arrays."""
        if not labels:
            return {}
        lines, categories, quads, is_box, difficult, outlines, *_ = zip(*labels, strict=True)
        self.corners.fromlist([value for quad in quads for corner in quad for value in corner])
        self.lines.extend(lines)
        self.codes.extend([self.seen.setdefault(category, len(self.seen)) for category in categories])
        self.all_boxes = self.all_boxes and all(is_box)
        fields: dict[str, Any] = {"difficult": np.array(difficult)} if any(difficult) else {}
        return fields | {"outlines": outlines} if any(outlines) else fields


def assemble(format_name: str, root: Path, sheets: Iterable[Sheet], notes: list[str], names: Names = ()) -> Dataset:
    """Index the images. Class ids are kept if the labels have them; names that are not given in order are sorted."""
    table, extras, ends = _Table(), [], [0]
    kept: list[Sheet] = []
    skipped: dict[str, list[Label]] = {}
    crowds: dict[int, list[Label]] = {}
    for sheet in sheets:
        if len(sheet.labels) > MAX_OBJECTS:
            raise JaxdetError(f"{sheet.source}: more objects in one image than the limit of {MAX_OBJECTS:,}")
        labels = sheet.labels
        if any(label.remark or label.crowd or shapes.area(label.quad) < MIN_AREA for label in labels):
            labels, crowds[len(kept)], flat = _sort_out(sheet, notes)
            skipped |= {_name(sheet.image, root): flat} if flat else {}
        extras.append(table.add(labels))
        kept.append(sheet._replace(labels=()))
        ends.append(len(table.lines))

    apart = {label.category for group in (*skipped.values(), *crowds.values()) for label in group}
    class_names = _names({*table.seen, *apart}, names)
    ids = {category: index for index, category in enumerate(class_names)}
    quads, lines = np.frombuffer(table.corners, np.float32).reshape(-1, 4, 2), np.frombuffer(table.lines, np.int64)
    every = Objects.from_quads(quads, np.array([ids[x] for x in table.seen], np.int32)[np.asarray(table.codes)])
    _check_pixels(every.boxes, lines, kept, ends, fractions=format_name == "yolo")
    try:
        partners, fault = infrared_partners(kept, root), ""
    except JaxdetError as error:
        partners, fault = {}, str(error)
        notes.append(f"{fault}; so no image is paired with an infrared one")

    splits: dict[str, list[Record]] = {split: [] for split in SPLITS}
    imageless: list[Record] = []
    has_images = any(sheet.has_image for sheet in kept)
    for index, (sheet, fields) in enumerate(zip(kept, extras, strict=True)):
        own = slice(ends[index], ends[index + 1])
        fields |= {"ids": _Numbered(sheet.unit, lines[own])} if sheet.unit else {"lines": lines[own]}
        if regions := crowds.get(index):
            objects = Objects.from_quads([x.quad for x in regions], [ids[x.category] for x in regions])
            fields["crowds"] = Crowds(objects, [x.outline for x in regions])
        if partners and sheet.has_image:
            fields["read_infrared"] = functools.partial(read_image, partners[sheet.image])
        objects = Objects(every.boxes[own], every.scores[own], every.classes[own], every.valid[own], quads[own])
        record = _record(sheet, root, objects, fields)
        for members in [splits[split] for split in sheet.splits] if sheet.has_image == has_images else [imageless]:
            members.append(record)
    return Dataset(
        format=format_name,
        class_names=tuple(class_names.values()) if table.seen or apart else (),
        shape="box" if table.all_boxes else "quad",
        splits={split: tuple(records) for split, records in splits.items() if records},
        notes=tuple(notes),
        skipped={name: tuple(ids[label.category] for label in group) for name, group in skipped.items()},
        imageless=tuple(imageless),
        other_labels=dict(Counter(name for sheet in kept for name in sheet.parts)),
        pairing_fault=fault,
    )


def _sort_out(sheet: Sheet, notes: list[str]) -> tuple[list[Label], list[Label], list[Label]]:
    """The objects, the crowds and the labels with no area."""
    objects: list[Label] = []
    crowds: list[Label] = []
    flat: list[Label] = []
    for label in sheet.labels:
        is_flat = shapes.area(label.quad) < MIN_AREA
        (flat if is_flat else crowds if label.crowd else objects).append(label)
        remark = "skipped a label with no area" if is_flat and "skipped" not in label.remark else label.remark
        if remark:
            notes.append(f"{place(sheet.source, sheet.unit, label.line)}: {remark}")
    return objects, crowds, flat


def _record(sheet: Sheet, root: Path, labels: Objects, fields: dict[str, Any]) -> Record:
    read = sheet.embedded or functools.partial(read_image if sheet.has_image else _refuse, str(sheet.image))
    origin = {"source": str(sheet.source or ""), "sequence": sheet.sequence, "has_image": sheet.has_image}
    return Record(_name(sheet.image, root), sheet.size, labels, read, **origin, **fields)  # type: ignore[arg-type]


def _refuse(image: str) -> np.ndarray:
    raise JaxdetError(f"{image}: no such image; give the folder that holds both the images and the labels")


def _name(image: Path, root: Path) -> str:
    path, start = str(image), f"{root}{os.sep}"
    return (path.removeprefix(start) if path.startswith(start) else os.path.relpath(path, root)).replace(os.sep, "/")


def _check_pixels(boxes: np.ndarray, lines: np.ndarray, sheets: list[Sheet], ends: list[int], fractions: bool) -> None:
    """Refuse corners far from their image and, unless the format has `fractions`, images whose labels all seem so."""
    owners = np.repeat(np.arange(len(sheets)), np.diff(ends))
    reach = MAX_REACH * np.array([sheet.size[::-1] * 2 for sheet in sheets], np.float32).reshape(-1, 4)
    reach[reach == 0] = MAX_COORDINATE
    far = ~(abs(boxes) <= reach[owners]).all(1)
    if far.any():
        sheet = sheets[owners[far.argmax()]]
        size = f", which is {sheet.size[1]}×{sheet.size[0]}" if all(sheet.size) else ""
        where = place(sheet.source, sheet.unit, lines[far.argmax()])
        raise JaxdetError(f"{where}: a corner lies far outside the image{size}")
    small = np.flatnonzero(~np.isin(owners, owners[(abs(boxes) > 1).any(1)]))
    for index in () if fractions else small[(boxes[small] % 1).any(1)]:
        where = place(sheets[owners[index]].source, sheets[owners[index]].unit, lines[index])
        raise JaxdetError(f"{where}: the corners look like fractions; this format has pixels")


def _names(used: Collection[int | str], names: Names) -> dict[int | str, str]:
    """Each class's name, in the order of the ids."""
    if not isinstance(names, Mapping):
        return {name: name for name in itertools.chain(names, sorted(map(str, used)))}
    count = 1 + max([*names, *map(int, used)], default=-1)
    return {class_id: names.get(class_id) or str(class_id) for class_id in range(count)}
