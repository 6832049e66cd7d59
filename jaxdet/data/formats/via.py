"""The VGG Image Annotator, versions 1 and 2: a CSV file, a JSON export or a saved project."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from jaxdet.data.files import read_json
from jaxdet.data.formats import json_values, labels
from jaxdet.data.formats.catalogue import find_catalogues, read_catalogues, written_path
from jaxdet.data.formats.labels import Label, Sheet
from jaxdet.data.formats.tables import read_table
from jaxdet.data.records import Dataset
from jaxdet.errors import JaxdetError

SUFFIXES = (".csv", ".json")

_COLUMNS = ["filename", "size", "attributes", "count", "id", "region_shape_attributes", "region_attributes"]
_CLASS_WORDS = ("class", "label", "categor", "type", "object", "name")  # of the attribute's name, the likeliest first
_SIGNS = re.compile(
    r'"_via_(settings|img_metadata|attributes)"|shape_attributes|"(base64_img_data|file_attributes)"\s*:'
    r'|\.\w+"?([,;\t])\d+\3"?\{.*\}"?\3\d+\3\d+\3"?\{'  # a CSV row, since the header may be missing
)


class _Region(NamedTuple):
    number: int  # its line, or its index in its image
    shape: dict[str, Any]
    attributes: dict[str, Any]


def fits(file: Path, head: str) -> bool:
    return bool(_SIGNS.search(head))


def read(path: Path) -> Dataset:
    """Index a VIA folder or file, given by its absolute path."""
    return read_catalogues(path, "via", find_catalogues(path, SUFFIXES, fits), _sheets, [])


def _sheets(file: Path, names: list[str], notes: list[str]) -> Iterator[Sheet]:
    is_table = file.suffix.lower() == ".csv"
    images, options = (_from_csv(file, notes), {}) if is_table else _from_json(file)
    key = _class_attribute([region for regions in images.values() for region in regions], file, notes)
    for image, regions in images.items():
        unit, found = "" if is_table else f"regions[{{}}] of {image.name}", []
        for region in regions:
            try:
                name = _class(region.attributes.get(key), options.get(key))
                found.append(_label(region.number, name, region.shape))
            except ValueError as error:
                raise JaxdetError(f"{labels.place(file, unit, region.number)}: {error}") from None
        yield Sheet(image, (0, 0), file, found, unit=unit, line=regions[0].number if is_table and regions else 0)


def _from_csv(file: Path, notes: list[str]) -> dict[Path, list[_Region]]:
    images: dict[Path, list[_Region]] = {}
    header = _COLUMNS
    for line, cells in read_table(file, lambda row: _COLUMNS[5] in row or (len(row) == 7 and "{" in row[5]), notes):
        if _COLUMNS[5] in cells:
            header = [cell.lstrip("#") for cell in cells]
            continue
        try:
            if len(cells) < len(header) or any(cells[len(header) :]):
                raise ValueError(f"expected {len(header)} columns, found {len(cells)}")
            row = dict(zip(header, cells, strict=False))
            regions = images.setdefault(written_path(row.get("filename", "")), [])
            shape, attributes = (_cell(row.get(column, ""), column) for column in _COLUMNS[5:])
        except ValueError as error:
            raise JaxdetError(f"{file}:{line}: {error}") from None
        regions += [_Region(line, shape, attributes)] if shape else []
    return images


def _cell(text: str, column: str) -> dict[str, Any]:
    try:
        return json_values.mapping(json.loads(text or "{}") or {}, column)
    except (ValueError, RecursionError):
        raise ValueError(f"`{column}` is not a JSON object: {text[:40]!r}") from None


def _from_json(file: Path) -> tuple[dict[Path, list[_Region]], dict[str, Any]]:
    """The regions of each image, and a project's definitions of their attributes."""
    content, where = read_json(file), str(file)
    project = content if isinstance(content, dict) else {}
    images: dict[Path, list[_Region]] = {}
    try:
        definitions = json_values.mapping(project.get("_via_attributes", {}), "`_via_attributes`").get("region") or {}
        definitions = json_values.mapping(definitions, "`region`")
        for position, entry in enumerate(_members(project.get("_via_img_metadata", content), "the images")):
            where = f"{file}: image {position + 1}"
            name = json_values.text(json_values.mapping(entry, "an image").get("filename"), "`filename`")
            regions = images.setdefault(written_path(name), [])
            for index, region in enumerate(_members(entry.get("regions"), "`regions`")):
                parts = json_values.mapping(region or {}, "a region")
                keys = ("shape_attributes", "region_attributes")
                shape, attributes = (json_values.mapping(parts.get(key) or {}, f"`{key}`") for key in keys)
                regions += [_Region(index, shape, attributes)] if region else []
    except ValueError as error:
        raise JaxdetError(f"{where}: {error}") from None
    return images, definitions


def _members(value: Any, what: str) -> list[Any]:
    """Version 1 numbers the members of an object, where version 2 has a list."""
    return list(value.values()) if isinstance(value, dict) else json_values.listed(value, what)


def _class_attribute(regions: list[_Region], file: Path, notes: list[str]) -> str:
    """VIA has no classes, only attributes that its user names."""
    keys = list({key: None for region in regions for key, value in region.attributes.items() if value or value == 0})
    likely = [key for word in _CLASS_WORDS for key in sorted(keys, key=len) if word in key.lower()]
    key = next(iter(likely or keys), "")
    if len(keys) > 1:
        advice = "to choose another, name it `class`"
        notes.append(f"{file}: of {len(keys)} region attributes, {key[:40]!r} is taken as the class; {advice}")
    return key


def _class(value: Any, definition: Any) -> str:
    if isinstance(value, dict):  # check boxes
        value = "+".join(sorted(option for option, is_ticked in value.items() if is_ticked))
    name = json_values.name(value, "the class")
    if name.isdecimal() and isinstance(definition, dict) and isinstance(definition.get("options"), dict):
        name = json_values.name(definition["options"].get(name), "an option") or name
    return name or labels.UNNAMED


def _label(number: int, name: str, shape: dict[str, Any]) -> Label:
    def values(*keys: str) -> list[float]:
        return [json_values.numbers([shape.get(key)], f"`{key}`")[0] for key in keys]

    kind = shape.get("name")
    if kind == "rect":
        x, y, width, height = values("x", "y", "width", "height")
        return labels.box_label(number, name, x, y, x + width, y + height)
    if kind in ("circle", "ellipse"):
        x, y, rx, ry = values("cx", "cy", *(("r", "r") if kind == "circle" else ("rx", "ry")))
        return labels.ellipse_label(number, name, x, y, rx, ry, values("theta")[0] if shape.get("theta") else 0)
    if kind in ("polygon", "polyline"):
        xs, ys = (json_values.numbers(shape.get(key), f"`{key}`") for key in ("all_points_x", "all_points_y"))
        if len(xs) != len(ys):
            raise ValueError(f"the polygon has {len(xs)} x and {len(ys)} y")
        make = labels.polygon_label if kind == "polygon" else labels.line_label
        return make(number, name, list(zip(xs, ys, strict=True)))
    return labels.unusable(number, name, f"a region of the kind {str(kind)[:40]!r}")
