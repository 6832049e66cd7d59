"""The objects of many images in one list, as the shapes that they are compared by."""

import dataclasses
from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from pycocotools import mask as coco

from jaxdet.data.masks import RunLengths, label_run_lengths, run_lengths
from jaxdet.data.records import Record
from jaxdet.geometry import Objects
from jaxdet.infer.masks import Masks

Shape = Literal["box", "quad", "mask"]

_NOTHING = Objects.from_quads([], [])


@dataclasses.dataclass(frozen=True)
class Table:
    images: np.ndarray
    rows: np.ndarray  # indices into that image's objects
    classes: np.ndarray
    scores: np.ndarray
    shapes: np.ndarray  # boxes [N, 4], quads [N, 4, 2] or run lengths [N]
    areas: np.ndarray  # that decide their sizes
    ordinary: np.ndarray  # neither difficult nor a crowd
    crowd: np.ndarray

    def take(self, index: np.ndarray) -> Self:
        return type(self)(*(field[index] for field in vars(self).values()))

    def flagged(self, difficult: Sequence[np.ndarray | None]) -> Self:
        """With each image's `Record.difficult`."""
        counts = np.bincount(self.images, minlength=len(difficult))
        rows = [np.broadcast_to(False if row is None else row, n) for row, n in zip(difficult, counts, strict=True)]
        return dataclasses.replace(self, ordinary=~np.concatenate([np.zeros(0, bool), *rows]))


def flatten(images: Sequence[Objects], shape: Shape, masks: Sequence[RunLengths] = ()) -> Table:
    """Of each image's unpadded objects. `masks` are those of all the images, one after another."""
    parts = [_NOTHING, *images]  # the empty one gives shapes and types to an empty set
    if shape == "mask":
        shapes = np.array(masks, object)
    else:
        shapes = np.concatenate([x.quads if shape == "quad" else x.boxes for x in parts], dtype=np.float32)
    return Table(
        np.repeat(np.arange(len(images)), np.array([len(objects.scores) for objects in images], int)),
        np.concatenate([np.arange(len(objects.scores)) for objects in parts]),
        np.concatenate([objects.classes for objects in parts]),
        np.concatenate([objects.scores for objects in parts], dtype=np.float64),
        shapes,
        _areas(shapes),
        ordinary=np.ones(len(shapes), bool),
        crowd=np.zeros(len(shapes), bool),
    )


def detection_table(records: Sequence[Record], detections: Sequence[Objects], shape: Shape) -> Table:
    """Masks are pasted into the records' images."""
    pairs = zip(records, detections, strict=True) if shape == "mask" else ()
    masks = [mask for record, found in pairs for mask in Masks(found.patches, found.boxes, record.size).run_lengths()]
    return flatten(detections, shape, masks)


def label_table(records: Sequence[Record], shape: Shape, beside_masks: bool = False) -> Table:
    """Labels, then crowds. As in COCO, a box has its mask's size, if the data has outlines or masks are scored."""
    by_masks = shape == "mask" or (shape == "box" and (beside_masks or any(record.outlines for record in records)))
    masks = [mask for record in records for mask in label_run_lengths(record)] if by_masks else []
    labels = flatten([record.labels for record in records], shape, masks).flagged([r.difficult for r in records])
    if by_masks:
        labels = dataclasses.replace(labels, areas=_areas(np.array(masks, object)))
    masks = [mask for record in records for mask in _crowd_masks(record)] if shape == "mask" else []
    crowds = flatten([record.crowds.regions if record.crowds else _NOTHING for record in records], shape, masks)
    crowds = dataclasses.replace(crowds, ordinary=~crowds.ordinary, crowd=~crowds.crowd)
    return Table(*map(np.concatenate, zip(vars(labels).values(), vars(crowds).values(), strict=True)))


def _crowd_masks(record: Record) -> list[RunLengths]:
    if record.crowds is None:
        return []
    regions, outlines = record.crowds
    return [run_lengths(outline or (quad,), record.size) for outline, quad in zip(outlines, regions.quads, strict=True)]


def _areas(shapes: np.ndarray) -> np.ndarray:
    if shapes.ndim == 1:
        return np.array([coco.area(mask) for mask in shapes], np.float64)
    if shapes.ndim == 2:
        areas = (shapes[:, 2:] - shapes[:, :2].astype(np.float64)).prod(1)
    else:
        (ax, ay), (bx, by) = (shapes[:, 2:] - shapes[:, :2].astype(np.float64)).transpose(1, 2, 0)  # the diagonals
        areas = (ax * by - ay * bx) / 2
    return np.nan_to_num(abs(areas))
