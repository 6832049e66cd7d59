"""CVAT 1.1: one XML file, with the shapes of each image, or with tracks through the frames of a video."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jaxdet.data.files import MAX_CATALOGUE_BYTES
from jaxdet.data.formats import labels
from jaxdet.data.formats.catalogue import find_catalogues, read_catalogues, written_path
from jaxdet.data.formats.folders import split_named
from jaxdet.data.formats.labels import Label, Sheet
from jaxdet.data.formats.markup import Element, read_xml
from jaxdet.data.formats.sizes import stated_size
from jaxdet.data.formats.text import class_name, finite_numbers
from jaxdet.data.images import MAX_PIXELS
from jaxdet.data.records import Dataset
from jaxdet.errors import require

SUFFIXES = (".xml",)

MAX_FRAMES = 1_000_000


def fits(file: Path, head: str) -> bool:
    return bool(re.search(r"<annotations[\s>]", head) and re.search(r"<(version>|meta>|image\s|track\s)", head))


def read(path: Path) -> Dataset:
    """Index a CVAT folder or file, given by its absolute path."""
    return read_catalogues(path, "cvat", find_catalogues(path, SUFFIXES, fits), _sheets, [])


def _sheets(file: Path, names: list[str], notes: list[str]) -> Iterator[Sheet]:
    root = read_xml(file, MAX_CATALOGUE_BYTES)
    require(root.tag == "annotations", f"{file}:{root.line}: expected CVAT's <annotations>, found <{root.tag[:40]}>")
    for label in _below(root, "meta", "*", "labels", "label"):
        if _text(label, "name") and _text(label, "type") != "tag" and not _text(label, "parent"):
            names.append(class_name(_text(label, "name")))
    if tags := _below(root, "image", "tag"):
        notes.append(f"{file}:{tags[0].line}: passed over {len(tags)} tags of whole images, which are not objects")
    tasks = {_text(task, "id"): task for task in _below(root, "meta", "project", "tasks", "task")}
    for image in root.all("image"):
        with image.blamed(file):
            size = stated_size(image.attributes.get("height"), image.attributes.get("width"))
            written = written_path(image.attributes.get("name", ""))
        shapes = [shape for shape in image.children if shape.tag not in ("tag", "attribute")]
        found = [_label(shape, shape, size, file) for shape in shapes if shape.attributes.get("outside") != "1"]
        task = tasks.get(image.attributes.get("task_id", ""))
        video = _text(task, "name") if task and _text(task, "mode") == "interpolation" else None
        yield Sheet(written, size, file, found, _splits(image), sequence=video, line=image.line)
    videos: dict[str, list[Element]] = {}
    for track in root.all("track"):
        videos.setdefault(track.attributes.get("task_id", "") if tasks else "", []).append(track)
    for key, tracks in videos.items():
        yield from _frames(tracks, root, tasks.get(key), file)


def _frames(tracks: list[Element], root: Element, task: Element | None, file: Path) -> Iterator[Sheet]:
    """The frames of one video. CVAT writes a track's shape in every frame, so nothing is interpolated here."""
    whole = next(iter(_below(root, "meta", "job") + _below(root, "meta", "task")), root)
    sizes = task.all("original_size") if task else whole.all("original_size") + _below(root, "meta", "original_size")
    with (task or whole).blamed(file):
        size = stated_size(_text(sizes[0], "height"), _text(sizes[0], "width")) if sizes else (0, 0)
        first, last, step = (_text(whole, tag) for tag in ("start_frame", "stop_frame", "frame_filter"))
        every = range(_frame(first), _frame(last) + 1, _frame(step.removeprefix("step=") or "1") or 1) if last else ()
    frames: dict[int, list[Label]] = {frame: [] for frame in every}
    for track in tracks:
        for shape in (shape for shape in track.children if shape.tag not in ("attribute", "track")):
            with shape.blamed(file):
                own = frames.setdefault(_frame(shape.attributes.get("frame", "")), [])
            parts = shape.all("points") or [shape]  # a skeleton's points are inside it, or in tracks of their own
            if any(part.attributes.get("outside") != "1" for part in parts):
                own.append(_label(shape, track, size, file))
    video = _text(task or whole, "name") or f"{file.parent.name}/{file.stem}"
    with (task or whole).blamed(file):
        folder = written_path(video) if task else Path()
    for frame, own in sorted(frames.items()):
        yield Sheet(folder / f"frame_{frame:06}.png", size, file, own, _splits(tracks[0]), sequence=video)


def _label(shape: Element, owner: Element, size: tuple[int, int], file: Path) -> Label:
    name, line, attributes = class_name(owner.attributes.get("label", "")), shape.line, shape.attributes
    name = name or labels.UNNAMED

    def numbers(*keys: str) -> list[float]:
        if missing := [key for key in keys if key not in attributes]:
            raise ValueError(f"the <{shape.tag}> has no `{missing[0]}`")
        return finite_numbers([attributes[key].replace(",", ".") for key in keys])

    with shape.blamed(file):
        angle = math.radians(numbers("rotation")[0]) if attributes.get("rotation") else 0
        if shape.tag == "box":
            return labels.box_label(line, name, *numbers("xtl", "ytl", "xbr", "ybr"), angle)  # type: ignore[call-arg]
        if shape.tag == "ellipse":
            return labels.ellipse_label(line, name, *numbers("cx", "cy", "rx", "ry"), angle)  # type: ignore[call-arg]
        if shape.tag in ("polygon", "polyline"):
            pairs = [finite_numbers(pair.split(",")) for pair in attributes.get("points", "").split(";") if pair]
            if any(len(pair) != 2 for pair in pairs):
                raise ValueError("`points` must be pairs such as 10.5,20;30,40")
            make = labels.polygon_label if shape.tag == "polygon" else labels.line_label
            return make(line, name, [(x, y) for x, y in pairs])
        if shape.tag == "mask":
            left, top, width, height = numbers("left", "top", "width", "height")
            return labels.mask_label(line, name, _bitmap(attributes.get("rle", ""), width, height), left, top, size)
    return labels.unusable(line, name, f"a <{shape.tag[:40]}>")


def _bitmap(rle: str, width: float, height: float) -> np.ndarray:
    """The runs go along the rows of the mask's own box, and begin with the empty pixels."""
    runs = finite_numbers(rle.split(","))
    if min(*runs, width - 1, height - 1) < 0 or not sum(map(int, runs)) == int(width) * int(height) <= MAX_PIXELS:
        raise ValueError(f"the run lengths do not add up to {width:g}×{height:g} pixels")
    return np.repeat(np.arange(len(runs)) % 2 == 1, list(map(int, runs))).reshape(int(height), int(width))


def _frame(text: str) -> int:
    if not (text.isdecimal() and float(text) < MAX_FRAMES):
        raise ValueError(f"a frame must be a whole number below the limit of {MAX_FRAMES:,}, not {text[:40]!r}")
    return int(text)


def _splits(element: Element) -> tuple[str, ...]:
    split = split_named(element.attributes.get("subset", ""))
    return (split,) if split else ()


def _below(element: Element, *tags: str) -> list[Element]:
    found = [element]
    for tag in tags:
        found = [child for parent in found for child in parent.children if tag in (child.tag, "*")]
    return found


def _text(element: Element, tag: str) -> str:
    return next((child.text for child in element.all(tag)), "")
