"""A `detections.jsonl` as a data set whose labels have scores."""

import dataclasses
import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxdet.data.convert.files import own_stem
from jaxdet.data.convert.reference import Reference
from jaxdet.data.formats import json_values, shapes
from jaxdet.data.formats.labels import checked_corners
from jaxdet.data.formats.run_lengths import checked_run_lengths
from jaxdet.data.formats.sizes import stated_size
from jaxdet.data.images import read_image
from jaxdet.data.records import Dataset, Record
from jaxdet.errors import JaxdetError, require
from jaxdet.geometry import Objects

FILE_NAME = "detections.jsonl"


class Predictions(NamedTuple):
    dataset: Dataset  # with one split, whose name is empty
    image_ids: dict[str, Any]  # COCO's, by record name


def predictions_file(source: Path) -> Path | None:
    file = source / FILE_NAME if source.is_dir() else source
    return file if file.suffix.lower() == ".jsonl" and file.is_file() else None


def read_predictions(file: Path, reference: Reference) -> Predictions:
    """Classes are those of the reference, or else in the order of their names."""
    records, classes, ids, quads = [], [], {}, False
    for number, text in _lines(file):
        try:
            line = json_values.mapping(json.loads(text), "a line")
            require("detections" in line, f"{file}:{number}: expected `image` and `detections`")
            found = [
                json_values.mapping(x, "a detection") for x in json_values.listed(line["detections"], "`detections`")
            ]
            record = _record(line, found, reference)
            classes.append([json_values.name(row.get("class"), "`class`") for row in found])
            if not all(classes[-1]):
                raise ValueError("a detection has no `class`")
        except json.JSONDecodeError as error:
            raise JaxdetError(f"{file}:{number}: not valid JSON at column {error.colno}: {error.msg}") from None
        except (ValueError, RecursionError) as error:
            raise JaxdetError(f"{file}:{number}: {error}") from None
        require(record.name not in ids, f"{file}:{number}: {record.name!r} has a line already")
        ids[record.name] = reference.image_id(record.name)
        quads = quads or any("quad" in row for row in found)
        records.append(record)
    require(records, f"{file}: is empty")
    used = sorted({name for names in classes for name in names})
    names = tuple(reference.categories or used)
    if unknown := [name for name in used if name not in names]:
        raise JaxdetError(f"{reference.path}: has no category {', '.join(map(repr, unknown))}, which was detected")
    for record, own in zip(records, classes, strict=True):
        record.labels.classes[:] = list(map(names.index, own))
    class_ids = tuple(reference.categories.values()) or None
    dataset = Dataset("predictions", names, "quad" if quads else "box", {"": records}, class_ids=class_ids)
    return Predictions(dataset, ids if reference.categories else _own_ids(records))


def _lines(file: Path) -> Iterator[tuple[int, bytes]]:
    """One at a time: a long video's file may be of any size."""
    with file.open("rb") as lines:
        yield from ((number, line) for number, line in enumerate(lines, 1) if line.strip())


def _record(line: dict[str, Any], found: list[dict[str, Any]], reference: Reference) -> Record:
    written = json_values.text(line.get("image"), "`image`")
    video = written if "frame" in line else None
    name = f"{Path(written).with_suffix('')}_{json_values.text(line['frame'], '`frame`'):0>6}" if video else written
    masks = [
        checked_run_lengths(json_values.mapping(row["mask"], "`mask`")) if "mask" in row else None for row in found
    ]
    stated = json_values.listed(line.get("size"), "`size`") or next((mask["size"] for mask in masks if mask), [0, 0])
    if len(stated) != 2:
        raise ValueError("`size` must be a height and a width")
    image = None if video else reference.image(written)
    labels = Objects.from_quads(list(map(_corners, found)), np.zeros(len(found)))
    scores = np.array(json_values.numbers([row.get("score", 1) for row in found], "`score`"), float)
    if ((scores < 0) | (scores > 1)).any():
        raise ValueError("a `score` must be from 0 to 1")
    return Record(
        name=name,
        size=reference.size(written, bool(video)) or stated_size(*stated),
        labels=dataclasses.replace(labels, scores=scores),
        read=functools.partial(read_image, image or written),
        outlines=masks if any(masks) else None,
        sequence=video,
        has_image=image is not None,
    )


def _corners(row: dict[str, Any]) -> np.ndarray:
    if "quad" in row:
        values = [
            x for corner in json_values.listed(row["quad"], "`quad`") for x in json_values.numbers(corner, "`quad`")
        ]
    else:
        box = json_values.numbers(row.get("box"), "`box`")
        values = np.ravel(shapes.box_corners(*box)).tolist() if len(box) == 4 else []
    if len(values) != 8:
        raise ValueError("a detection needs a `box` of 4 numbers, or a `quad` of 4 corners")
    return checked_corners(np.array(values))


def _own_ids(records: list[Record]) -> dict[str, Any]:
    """COCO names its images by their ids. Other images are counted from 1."""
    ids = [int(stem) for stem in map(own_stem, records) if stem.isdecimal() and len(stem) < 19]
    numbers = ids if len(set(ids)) == len(records) else range(1, len(records) + 1)
    return {record.name: number for record, number in zip(records, numbers, strict=True)}
