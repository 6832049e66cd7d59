"""COCO: a JSON file for each split, with boxes, and perhaps masks as polygons or run lengths."""

import dataclasses
import math
import mmap
import re
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxdet.data.files import read_json
from jaxdet.data.formats import json_values, run_lengths, shapes
from jaxdet.data.formats.catalogue import find_catalogues, read_catalogues, written_path
from jaxdet.data.formats.labels import Label, Sheet, box_label, checked_corners, place, polygon_label, unusable
from jaxdet.data.formats.outlines import as_quads, has_four_corners
from jaxdet.data.formats.sizes import stated_size
from jaxdet.data.records import Dataset, Outline
from jaxdet.errors import JaxdetError, require

SUFFIXES = (".json",)

_OTHER_TASKS = ("captions", "person_keypoints", "panoptic", "stuff", "image_info")
_LISTS = re.compile(r'"(images|annotations)"\s*:\s*\[\s*\{[^{]*"(file_?name|coco_url|image_id|segmentation|bbox)"')
_PREAMBLE = re.compile(r'"(info|licenses|categories|images|annotations)"\s*:')


class _Annotation(NamedTuple):
    """What is kept of an annotation while the file is parsed: a million of them as dicts would take gigabytes."""

    id: Any
    image: Any
    category: Any
    box: Sequence[float]
    outline: Outline | None
    angle: float
    crowd: bool
    difficult: bool
    remark: str


def fits(file: Path, head: str) -> bool:
    if not head.startswith("{") or not _PREAMBLE.search(head) or '"shapes"' in head:
        return False
    if _LISTS.search(head):
        return True
    # A long list of categories may fill the head, and Label Studio puts one alone beside YOLO labels.
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return all(data.find(key) >= 0 for key in (b'"images"', b'"annotations"', b'"categories"'))


def read(path: Path) -> Dataset:
    """Index a COCO folder or file, given by its absolute path."""
    found = find_catalogues(path, SUFFIXES, fits)
    files = [file for file in found if not file.name.lower().startswith(_OTHER_TASKS)] or found
    notes = [f"{file}: skipped, as it is for another task" for file in found if file not in files]
    ids: dict[str, int] = {}
    dataset = read_catalogues(path, "coco", files, lambda file, names, _: _sheets(file, names, ids), notes)
    if all(name in ids for name in dataset.class_names) and len(set(ids.values())) == len(ids):
        dataset = dataclasses.replace(dataset, class_ids=tuple(ids[name] for name in dataset.class_names))
    return as_quads(dataset) if has_four_corners(dataset) else dataset


def _sheets(file: Path, names: list[str], ids: dict[str, int]) -> Iterator[Sheet]:
    content = read_json(file, _compact)
    require(isinstance(content, dict) and "images" in content, f"{file}: expected COCO's `images` and `annotations`")
    try:
        images, annotations, categories = (
            json_values.listed(content.pop(key, None), f"`{key}`") for key in ("images", "annotations", "categories")
        )
        classes = _classes(categories)
        by_name, groups = _groups(images)
    except ValueError as error:
        raise JaxdetError(f"{file}: {error}") from None
    names += classes.values()
    ids |= {name: int(key) for key, name in classes.items() if key.isdecimal() and len(key) < 19}
    numbered = all(type(x) is _Annotation and type(x.id) is int and abs(x.id) < 2**63 for x in annotations)
    unit = "annotation {}" if numbered else "annotations[{}]"
    for index, annotation in enumerate(annotations):
        if type(annotation) is not _Annotation:
            cause = annotation if isinstance(annotation, ValueError) else "expected an `image_id` and a `category_id`"
            raise JaxdetError(f"{place(file, unit, index)}: {cause}")
        if (group := groups.get(key := _id(annotation.image))) is None:  # files that were cut down leave these
            images.append({"file_name": f"image id {key[:40]}"})
            group = groups[key] = by_name.setdefault(_written(images[-1]), [])
        group.append(index)
    for position, image in enumerate(images):
        if (group := by_name.pop(str(_written(image)), None)) is None:
            continue
        labels = [_label(annotations[i], annotations[i].id if numbered else i, classes) for i in group]
        for index in group:
            annotations[index] = None
        try:
            yield _sheet(image, file, labels, unit)
        except ValueError as error:
            raise JaxdetError(f"{file}: images[{position}]: {error}") from None


def _groups(images: list[Any]) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
    """A list for each image's annotations, by name and by id. An image under two ids has the labels of both."""
    by_name: dict[str, list[int]] = {}
    by_id: dict[str, list[int]] = {}
    for image in images:
        group = by_name.setdefault(str(_written(json_values.mapping(image, "an image"))), [])
        if by_id.setdefault(key := _id(image.get("id")), group) is not group:
            raise ValueError(f"two images have the id {key[:40]}")
    return by_name, by_id


def _sheet(image: dict[str, Any], file: Path, labels: list[Label], unit: str) -> Sheet:
    size = stated_size(image.get("height"), image.get("width"))
    for mask in (label.outline for label in labels if isinstance(label.outline, dict)):
        size = size if all(size) else tuple(mask["size"])
        if tuple(mask["size"]) != size:
            raise ValueError(f"is {size[1]}×{size[0]}, but has a mask of {mask['size'][1]}×{mask['size'][0]}")
    video = None if image.get("video_id") is None else f"{file.stem}/{_id(image['video_id'])}"
    return Sheet(written_path(json_values.text(_written(image), "`file_name`")), size, file, labels, (), unit, video)


def _written(image: dict[str, Any]) -> Any:
    return image.get("file_name") or image.get("filename") or image.get("coco_url")


def _classes(categories: list[Any]) -> dict[str, str]:
    """Names by id, in the order of the ids."""
    classes: dict[str, str] = {}
    for category in categories:
        key = _id(json_values.mapping(category, "a category").get("id"))
        name = json_values.name(category.get("name"), "a category's name") or key
        if classes.setdefault(key, name) != name:
            raise ValueError(f"the categories {classes[key][:40]!r} and {name[:40]!r} have the same id")
    return dict(sorted(classes.items(), key=lambda item: (not item[0].startswith("-"), len(item[0]), item[0])))


def _id(value: Any) -> str:
    """One key for 7, 7.0 and "7", which tools mix."""
    return str(value) if type(value) is int else ascii(value).strip("'").removesuffix(".0")


def _compact(fields: dict[str, Any]) -> Any:
    if "image_id" not in fields or "category_id" not in fields:
        return fields
    try:
        box = array("d", json_values.numbers(fields.get("bbox"), "`bbox`"))
        if len(box) not in (0, 4):
            raise ValueError(f"`bbox` must be x, y, width and height, but has {len(box)} numbers")
        outline, remark = _outline(segmentation) if (segmentation := fields.get("segmentation")) else (None, "")
        turn = isinstance(attributes := fields.get("attributes"), dict) and attributes.get("rotation")  # from CVAT
        angle = math.radians(json_values.numbers([turn], "`rotation`")[0]) if turn else 0
        crowd = fields.get("iscrowd") in (1, "1")
        if crowd and box:
            checked_corners(np.reshape(box, (2, 2)))
    except ValueError as error:
        return error.with_traceback(None)
    ids = fields.get("id"), fields["image_id"], fields["category_id"]
    return _Annotation(*ids, box, outline, angle, crowd, fields.get("ignore") in (1, "1"), remark)


def _outline(segmentation: Any) -> tuple[Outline | None, str]:
    if isinstance(segmentation, dict):
        return run_lengths.checked_run_lengths(segmentation), ""
    parts = json_values.listed(segmentation, "`segmentation`")
    polygons, remark = [], ""
    for part in parts if isinstance(parts[0], list) else [parts]:
        if isinstance(part, list) and part and all(isinstance(point, list) for point in part):
            part = [value for point in part for value in point]
        values = json_values.numbers(part, "`segmentation`")
        if len(values) % 2:
            raise ValueError("a polygon has an odd count of numbers")
        if len(values) >= 6:
            polygons.append(checked_corners(np.array(values)))
        elif values:
            remark = "left out a polygon of fewer than 3 points"
    return tuple(polygons) or None, remark


def _label(annotation: _Annotation, number: int, classes: dict[str, str]) -> Label:
    _, _, category, box, outline, angle, crowd, difficult, remark = annotation
    name = classes.get(key := _id(category), key)
    if box and box[2] and box[3]:
        x, y, width, height = box
        quad, is_box = shapes.box_corners(x, y, x + width, y + height), True
        if angle or width < 0 or height < 0:
            _, _, quad, is_box, *_ = box_label(number, name, x, y, x + width, y + height, angle)
    elif outline:
        is_box = True
        quad = run_lengths.bounds(outline) if isinstance(outline, dict) else shapes.bounding_quad(np.vstack(outline))
    else:
        return unusable(number, name, "a box of no width or height" if box else "neither a box nor a mask")
    if isinstance(outline, tuple) and len(outline) == 1 and len(outline[0]) in (4, 5):
        drawn = polygon_label(number, name, [(x, y) for x, y in outline[0].tolist()])
        if drawn.outline is None:  # converters write a box as its own polygon, which tells nothing more
            outline, remark = None if drawn.is_box else (np.array(drawn.quad, np.float32),), remark or drawn.remark
    return Label(number, name, quad, is_box, difficult, outline, crowd, remark)
