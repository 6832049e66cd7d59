"""LabelMe: a JSON file for each image, which may hold the image too. X-AnyLabeling writes the same."""

import base64
import functools
import io
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from jaxdet.data.files import read_json
from jaxdet.data.formats import json_values, labels, shapes
from jaxdet.data.formats.assemble import MIN_AREA
from jaxdet.data.formats.labels import Label, Sheet
from jaxdet.data.formats.pairing import LabelPlaces
from jaxdet.data.formats.per_image import read_folder
from jaxdet.data.formats.sizes import check_size, stated_size
from jaxdet.data.images import decode_image, stream_size
from jaxdet.data.records import Dataset
from jaxdet.errors import JaxdetError

SUFFIXES = (".json",)

_PLACES = LabelPlaces(".json", ("annotations?", "annots?", "jsons?", "labels?"), embeds=True)
_UNIT = "shapes[{}]"
_POLYGONS = ("polygon", "rotation", "oriented_rectangle", "quadrilateral")


def fits(file: Path, head: str) -> bool:
    keys = r'"image(Data|Path)"\s*:|"shapes"\s*:\s*\[\s*(\]|\{[^{]*"(label|points|flags)")'
    return head.startswith("{") and bool(re.search(keys, head))


def read(path: Path) -> Dataset:
    """Index a LabelMe folder or file, given by its absolute path."""
    return read_folder(path, "labelme", _PLACES, fits, _read_labels)


def _read_labels(sheet: Sheet, file: Path, notes: list[str]) -> Sheet:
    content, where = read_json(file), str(file)
    try:
        if "shapes" not in json_values.mapping(content, "the file"):
            raise ValueError("expected LabelMe's `shapes`")
        if not sheet.has_image and content.get("imageData"):
            size = stream_size(_decoded(content["imageData"]), file)
            sheet = sheet._replace(size=size, has_image=True, embedded=functools.partial(_read_embedded, file))
        stated = stated_size(content.get("imageHeight"), content.get("imageWidth"))
        size = sheet.size if sheet.has_image else stated
        check_size(stated, size, where)
        found = []
        for index, shape in enumerate(json_values.listed(content["shapes"], "`shapes`")):
            where = labels.place(file, _UNIT, index)
            label = _label(index, json_values.mapping(shape, "a shape"), size, where)
            found.append(label._replace(difficult=shape.get("difficult") in (True, "true")))
        objects, parts = _joined(found, content["shapes"] or [])
    except ValueError as error:
        raise JaxdetError(f"{where}: {error}") from None
    return sheet._replace(size=size, labels=objects, unit=_UNIT, parts=parts)


def _joined(found: list[Label], written: list[dict[str, Any]]) -> tuple[list[Label], list[str]]:
    """Polygons of one label and `group_id` are the visible parts of one object, as in LabelMe's own COCO export."""
    groups: dict[object, list[Label]] = {}
    for label, shape in zip(found, written, strict=True):
        is_part = shape.get("shape_type") in (None, "polygon") and shapes.area(label.quad) >= MIN_AREA
        group = shape.get("group_id") if is_part else None
        groups.setdefault(label.line if group is None else (label.category, str(group)), []).append(label)
    objects = [group[0] if len(group) == 1 else _union(group) for group in groups.values()]
    return objects, [str(label.category) for group in groups.values() for label in group[1:]]


def _union(parts: list[Label]) -> Label:
    outline = tuple(x.outline[0] if isinstance(x.outline, tuple) else labels.checked_corners(x.quad) for x in parts)
    remark = f"{len(parts)} polygons of one `group_id` are one object"
    return parts[0]._replace(
        quad=shapes.enclosing_quad(np.vstack(outline)), is_box=False, outline=outline, remark=remark
    )


def _label(index: int, shape: dict[str, Any], size: tuple[int, int], where: str) -> Label:
    name, kind = json_values.name(shape.get("label"), "`label`") or labels.UNNAMED, shape.get("shape_type") or "polygon"
    pairs = [json_values.numbers(point, "`points`") for point in json_values.listed(shape.get("points"), "`points`")]
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError("each of `points` must be an x and a y")
    points = [(x, y) for x, y in pairs]
    if kind in _POLYGONS or (kind == "rectangle" and len(points) == 4):
        return labels.polygon_label(index, name, points)
    if kind == "linestrip":
        return labels.line_label(index, name, points)
    if kind == "rectangle" and len(points) == 2:
        return labels.box_label(index, name, *points[0], *points[1])
    if kind == "circle" and len(points) == 2:
        return labels.ellipse_label(index, name, *points[0], math.dist(*points), math.dist(*points))
    if kind == "mask" and len(points) == 2:
        bitmap = decode_image(_decoded(shape.get("mask")), where)[..., 0] > 0
        return labels.mask_label(index, name, bitmap, *points[0], size)
    return labels.unusable(index, name, f"a shape of the kind {str(kind)[:40]!r} with {len(points)} points")


def _decoded(data: Any) -> io.BytesIO:
    try:
        return io.BytesIO(base64.b64decode(data.rpartition(",")[2]))  # web tools write a data URL
    except (AttributeError, ValueError):
        raise ValueError("the image inside is not valid base64") from None


def _read_embedded(file: Path) -> np.ndarray:
    return decode_image(_decoded(read_json(file)["imageData"]), file)
