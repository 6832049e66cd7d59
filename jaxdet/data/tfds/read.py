"""A prepared detection data set as records. One pass makes the index, and pixels are fetched again on demand."""

import dataclasses
import functools
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxdet.data.formats.assemble import MIN_AREA
from jaxdet.data.formats.folders import SPLITS, split_named
from jaxdet.data.formats.shapes import area
from jaxdet.data.names import distinct
from jaxdet.data.originals import Original, packed
from jaxdet.data.records import Crowds, Dataset, Outline, Record
from jaxdet.data.tfds.shards import ENTRIES, Entry, example_type, library
from jaxdet.errors import JaxdetError, require
from jaxdet.geometry import Objects

CORNERS = {"quad": "quad", "box": "box_corners"}  # our own feature, in pixels, by the data's shape


def read_tfds(folder: Path) -> Dataset:
    """Index the folder of one version of a data set whose features are those of `voc` or `coco`."""
    info = _info(folder)
    objects = info.features["objects"]
    corners = next((name for name in CORNERS.values() if name in objects.feature), None)
    names = tuple(objects["label"].names)
    splits: dict[str, list[Record]] = {}
    notes: list[str] = []
    skipped: dict[str, tuple[int, ...]] = {}
    for written, split_info in info.splits.items():
        if not (split := split_named(written)):
            notes.append(f"{folder}: left out the split {written!r}, which is not train, validation or test")
            continue
        found = [_record(*entry, corners, len(names)) for entry in _entries(folder, split_info, info.file_format)]
        # Our own names tell images apart, in all splits. Others' may repeat.
        titles = (record.name if corners else f"{written}/{record.name}" for record, _ in found)
        for name, (record, flat) in zip(distinct(titles, fold=False), found, strict=True):
            splits.setdefault(split, []).append(dataclasses.replace(record, name=name))
            notes += [f"{record.source}: label {row + 1}: skipped a label with no area" for row in flat]
            skipped |= {name: tuple(flat.values())} if flat else {}
    require(splits, f"{folder}: has no examples in a train, validation or test split")
    ordered = {split: tuple(splits[split]) for split in SPLITS if split in splits}
    return Dataset("tfds", names, "quad" if corners == "quad" else "box", ordered, tuple(notes), skipped)


def _info(folder: Path) -> Any:
    tfds = library()
    try:
        info = tfds.builder_from_directory(str(folder)).info
    except Exception as error:  # its parsers raise many kinds
        cause = " ".join(str(error).split())[:200]
        raise JaxdetError(f"{folder}: dataset_info.json or features.json cannot be read: {cause}") from error
    try:
        image, objects = info.features["image"], info.features["objects"]
        layout, classes = objects["bbox"].bbox_format, objects["label"].num_classes
    except (KeyError, TypeError, AttributeError):
        image = classes = None
    wanted = "`image`, and `objects` with `bbox` and `label`, as voc and coco have"
    require(isinstance(image, tfds.features.Image) and classes, f"{folder}: the features must include {wanted}")
    require(not layout or layout.name == "REL_YXYX", f"{folder}: has {layout} boxes; only REL_YXYX is read")
    return info


def _entries(folder: Path, split_info: Any, file_format: Any) -> Iterator[tuple[Entry, str, int]]:
    """Each example, where it is for a message, and its number in the split."""
    kind = file_format.value if file_format else "tfrecord"
    require(kind in ENTRIES, f"{folder}: is stored as {kind}; prepare it with --file_format=array_record")
    count = 0
    for name, length in zip(split_info.filenames, split_info.shard_lengths, strict=True):
        path, first = folder / Path(name).name, count
        require(path.is_file(), f"{path}: no such file")
        for entry in ENTRIES[kind](path):
            yield entry, f"{path}: example {count - first}", count
            count += 1
        require(count - first == length, f"{path}: has {count - first} examples, and should have {length}")


def _record(entry: Entry, where: str, number: int, corners: str | None, classes: int) -> tuple[Record, dict[int, int]]:
    """The record, and by row the classes of the labels that have no area."""
    data, again = entry
    features = _features(data, where)

    def texts(key: str) -> Sequence[bytes]:
        return features[key].bytes_list.value

    def image(key: str) -> tuple[Original, tuple[int, int]]:
        return packed(b"".join(texts(key)), where, functools.partial(_fetch, again, key, where))

    read, size = image("image")
    ids = np.array(features["objects/label"].int64_list.value, np.int64)
    try:
        values = np.array(features[f"objects/{corners or 'bbox'}"].float_list.value)
        quads = values if corners else values.reshape(-1, 4)[:, [[1, 0], [3, 0], [3, 2], [1, 2]]] * size[::-1]
        quads = quads.reshape(len(ids), 4, 2)
        difficult, crowd = (
            np.array(features[f"objects/{key}"].int64_list.value or [0] * len(ids), bool).reshape(len(ids))
            for key in ("is_difficult", "is_crowd")
        )
        outlines = list(map(_outline, texts("objects/outline"))) if corners else [None] * len(ids)
    except ValueError as error:
        raise JaxdetError(f"{where}: its objects' features are damaged or differ in length") from error
    require(np.isfinite(quads).all(), f"{where}: has a corner that is not a finite number")
    require(((ids >= 0) & (ids < classes)).all(), f"{where}: has a class id outside 0 to {classes - 1}")
    flat = np.array([area(quad) < MIN_AREA for quad in quads.tolist()], bool) & ~crowd
    rows, crowded = np.flatnonzero(~crowd & ~flat), np.flatnonzero(crowd)
    own, of_crowds = ([outlines[row] for row in part] for part in (rows, crowded))
    record = Record(
        name=b"".join(texts("image/filename")).decode(errors="surrogateescape") or str(number),
        size=size,
        labels=Objects.from_quads(quads[rows], ids[rows]),
        read=read,
        difficult=difficult[rows] if difficult[rows].any() else None,
        outlines=own if any(own) else None,
        crowds=Crowds(Objects.from_quads(quads[crowded], ids[crowded]), of_crowds) if of_crowds else None,
        read_infrared=image("infrared")[0] if texts("infrared") else None,
        source=where,
        ids=[f"label {row + 1}" for row in rows] if len(rows) < len(ids) else None,
        sequence=b"".join(texts("image/sequence")).decode(errors="surrogateescape") or None,
    )
    return record, {int(row): int(ids[row]) for row in np.flatnonzero(flat)}


def _features(data: bytes, where: str) -> Any:
    try:
        return example_type().FromString(data).features.feature
    except library("google.protobuf.message").DecodeError as error:
        raise JaxdetError(f"{where}: is damaged") from error


def _fetch(again: Callable[[], bytes], key: str, where: str) -> bytes:
    return b"".join(_features(again(), where)[key].bytes_list.value)


def _outline(text: bytes) -> Outline | None:
    value = json.loads(text)
    return (
        tuple(np.array(polygon, np.float32).reshape(-1, 2) for polygon in value) if isinstance(value, list) else value
    )
