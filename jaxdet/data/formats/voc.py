"""Pascal VOC: an XML file for each image, as LabelImg writes it, or roLabelImg with its rotated boxes."""

import re
from pathlib import Path

from jaxdet.data.formats import shapes
from jaxdet.data.formats.labels import Label, Sheet, polygon_label
from jaxdet.data.formats.markup import Element, read_xml
from jaxdet.data.formats.pairing import LabelPlaces
from jaxdet.data.formats.per_image import read_folder
from jaxdet.data.formats.sizes import check_size, stated_size
from jaxdet.data.formats.text import class_name, finite_numbers
from jaxdet.data.records import Dataset
from jaxdet.errors import JaxdetError

SUFFIXES = (".xml",)

_PLACES = LabelPlaces(".xml", ("annotations?", "annots?", "xmls?", "labels?"))
_CORNERS = ("left_top", "right_top", "right_bottom", "left_bottom")
_FLAGS = dict.fromkeys(["", "0", "false", "no", "unspecified"], False) | dict.fromkeys(["1", "true", "yes"], True)


class _ElementError(Exception):
    def __init__(self, element: Element, cause: str) -> None:
        super().__init__(f"{element.line}: {cause}")


def fits(file: Path, head: str) -> bool:
    return bool(re.search(r"<annotation[\s>/]", head, re.IGNORECASE))


def read(path: Path) -> Dataset:
    """Index a Pascal VOC folder, given by its absolute path."""
    return read_folder(path, "voc", _PLACES, fits, _read_labels)


def _read_labels(sheet: Sheet, file: Path, notes: list[str]) -> Sheet:
    annotation = read_xml(file)
    try:
        if annotation.tag != "annotation":
            raise _ElementError(annotation, f"expected Pascal VOC's <annotation>, found <{annotation.tag[:40]}>")
        for stated in annotation.all("size"):
            sheet = _sized(sheet, stated)
        objects = _objects(annotation)
        parts = [part for element in objects for part in element.all("part") if part.children]
        notes += [f"{file}:{part.line}: skipped a <part> of an object" for part in parts]
        return sheet._replace(labels=list(map(_label, objects)))
    except _ElementError as error:
        raise JaxdetError(f"{file}:{error}") from None


def _objects(parent: Element) -> list[Element]:
    """At any depth, since some tools wrap them in a list. Others write an empty one for a background image."""
    found = []
    for child in parent.children:
        if child.tag == "object" and (child.children or child.text):
            found.append(child)
        if child.tag in ("bndbox", "robndbox") and child.children and parent.tag not in ("object", "part"):
            raise _ElementError(child, f"a <{child.tag}> must be in an <object>, not in <{parent.tag[:40]}>")
        found += _objects(child)
    return found


def _sized(sheet: Sheet, stated: Element) -> Sheet:
    height, width = (_number(stated, tag) if _text(stated, tag) else 0 for tag in ("height", "width"))
    if sheet.has_image:
        check_size((height, width), sheet.size, f"{sheet.source}:{stated.line}")
        return sheet
    try:
        return sheet._replace(size=stated_size(height, width))
    except ValueError as error:
        raise _ElementError(stated, str(error)) from None


def _label(element: Element) -> Label:
    name, flag = class_name(_text(element, "name")), _text(element, "difficult")
    if not name:
        raise _ElementError(element, "the object has no <name>")
    if flag.lower() not in _FLAGS:
        raise _ElementError(element.all("difficult")[0], f"<difficult> must be 0 or 1, not {flag[:40]!r}")
    box = _child(element, "robndbox")
    if box and box.all("x_left_top"):  # DIOR-R
        corners = [(_number(box, f"x_{corner}"), _number(box, f"y_{corner}")) for corner in _CORNERS]
        return polygon_label(element.line, name, corners)._replace(difficult=_FLAGS[flag.lower()])
    if box:
        x, y, width, height, angle = (_number(box, tag) for tag in ("cx", "cy", "w", "h", "angle"))
        if width < 0 or height < 0:
            raise _ElementError(box, "a box's width and height cannot be negative")
        quad = shapes.turned_corners(x, y, width, height, angle)
    elif box := _child(element, "bndbox"):
        x0, y0, x1, y1 = (_number(box, tag) for tag in ("xmin", "ymin", "xmax", "ymax"))
        quad = shapes.box_corners(min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1))  # it may be dragged any way
    else:
        raise _ElementError(element, "the object has no <bndbox> or <robndbox>")
    return Label(element.line, name, quad, shapes.is_upright_box(quad), _FLAGS[flag.lower()])


def _child(parent: Element, tag: str) -> Element | None:
    children = parent.all(tag)
    if len(children) > 1:
        raise _ElementError(children[1], f"a second <{tag}> in one <{parent.tag}>")
    return children[0] if children else None


def _text(parent: Element, tag: str) -> str:
    child = _child(parent, tag)
    return child.text if child else ""


def _number(parent: Element, tag: str) -> float:
    child = _child(parent, tag)
    if child is None:
        raise _ElementError(parent, f"<{parent.tag}> has no <{tag}>")
    try:
        return finite_numbers([child.text.replace(",", ".")])[0]
    except ValueError as error:
        raise _ElementError(child, f"in <{tag}>, {error}") from None
