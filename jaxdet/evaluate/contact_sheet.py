"""Many images with their labels drawn, on one picture."""

import dataclasses
from collections.abc import Sequence

import cv2
import numpy as np

from jaxdet.data.images import to_8_bit
from jaxdet.data.masks import label_patches
from jaxdet.data.records import Dataset, Record
from jaxdet.errors import JaxdetError
from jaxdet.geometry import Objects
from jaxdet.infer.draw import caption, class_colour, draw

TILES, COLUMNS = 24, 6
SIDE, STRIP = 320, 18  # of a tile, and of the line of text below it
_LEGIBLE = 8  # pixels of the tile for the median object; if it would have fewer, the tile shows a part of the image
_GROUND = (40, 40, 40)


def contact_sheet(dataset: Dataset) -> tuple[np.ndarray, list[JaxdetError]]:
    """An RGB picture, with the classes' colours at its foot; and the errors of images that could not be drawn."""
    errors: list[JaxdetError] = []
    tiles = [_tile(split, record, dataset.class_names, errors) for split, record in choose(dataset)]
    columns = min(COLUMNS, len(tiles))
    tiles += [np.full_like(tiles[0], _GROUND)] * (-len(tiles) % columns)
    rows = [np.hstack(tiles[start : start + columns]) for start in range(0, len(tiles), columns)]
    return np.vstack([*rows, *_legend(dataset, rows[0].shape[1])]), errors


def choose(dataset: Dataset) -> list[tuple[str, Record]]:
    """An image of each split and of each class, as far as half the sheet goes, and the rest evenly spread."""
    members = [(split, record) for split, records in dataset.splits.items() for record in records]
    members = [member for member in members if member[1].labels.count] or members
    firsts: dict[str | int, int] = {}
    for index, (split, record) in enumerate(members):
        for key in split, *record.labels.classes.tolist():
            firsts.setdefault(key, index)
    chosen = list(dict.fromkeys(firsts.values()))[: TILES // 2]
    rest = np.setdiff1d(np.arange(len(members)), chosen)
    parts = np.array_split(rest, TILES - len(chosen))
    return [members[index] for index in sorted([*chosen, *(part[len(part) // 2] for part in parts if len(part))])]


def _tile(split: str, record: Record, names: Sequence[str], errors: list[JaxdetError]) -> np.ndarray:
    labels, size = record.labels, np.array(record.size[::-1])
    if not size.all():
        size = np.ceil(1.05 * labels.boxes[:, 2:].max(0, initial=1)).astype(int)
    start, extent = _window(labels, size)
    pixels = np.maximum(np.round(extent * SIDE / extent.max()), 1).astype(int)
    picture = np.full((*pixels[::-1], 3), 90, np.uint8)
    try:
        if record.has_image:
            part = to_8_bit(record.read())[start[1] : start[1] + extent[1], start[0] : start[0] + extent[0]]
            picture = cv2.resize(part, pixels.tolist(), interpolation=cv2.INTER_AREA)
    except JaxdetError as error:
        errors.append(error)
    moved = Objects.from_quads((labels.quads - start) * pixels / extent, labels.classes)
    if record.outlines:
        moved = dataclasses.replace(moved, patches=label_patches(record))
    tile = np.full((SIDE + STRIP, SIDE + 4, 3), _GROUND, np.uint8)
    tile[SIDE - pixels[1] : SIDE, 2 : 2 + pixels[0]] = draw(picture, moved, names, captions=False)
    title = _tag(f"{split}{' (part)' * bool((extent < size).any())}: {record.name.rpartition('/')[2][-36:]}", _GROUND)
    tile[SIDE : SIDE + len(title), : title.shape[1]] = title
    return tile


def _window(labels: Objects, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first pixel and the extent of as much of the image as leaves its median object legible."""
    if not labels.count:
        return np.zeros(2, int), size
    sides = (labels.boxes[:, 2:] - labels.boxes[:, :2]).max(1)
    middle = np.argsort(sides)[len(sides) // 2]
    extent = np.minimum(max(SIDE, round(float(sides[middle]) * SIDE / _LEGIBLE)), size)
    return np.round(labels.quads[middle].mean(0) - extent / 2).astype(int).clip(0, size - extent), extent


def _legend(dataset: Dataset, width: int) -> list[np.ndarray]:
    shown = sorted({index for _, record in choose(dataset) for index in record.labels.classes.tolist()})
    lines, x = [], width
    for tag in (_tag(dataset.class_names[index][:40], class_colour(index)) for index in shown):
        if x + tag.shape[1] > width:
            lines.append(np.full((STRIP, width, 3), _GROUND, np.uint8))
            x = 0
        lines[-1][: len(tag), x : x + tag.shape[1]] = tag
        x += tag.shape[1] + 4
    return lines


def _tag(text: str, colour: tuple[int, int, int]) -> np.ndarray:
    return caption(text.encode(errors="replace").decode(), colour, 12)[:STRIP, :SIDE]
