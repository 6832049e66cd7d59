"""Labels that have outlines, in the shape that a model learns."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np

from jaxdet.data.formats import run_lengths, shapes
from jaxdet.data.records import Dataset, Outline, Record
from jaxdet.geometry import Objects


def for_shape(dataset: Dataset, shape: str) -> Dataset:
    """The data for a model of "quad", "box" or "mask". With "auto", or with no outlines, it is unchanged."""
    if shape == "auto" or (shape == "quad") == (dataset.shape == "quad") or not any(_outlines(dataset)):
        return dataset
    return as_quads(dataset) if shape == "quad" else _changed(dataset, _boxed, shape="box")


def as_quads(dataset: Dataset) -> Dataset:
    """Each label that has an outline takes the best quad around it."""
    return _changed(dataset, _enclosed, shape="quad")


def has_four_corners(dataset: Dataset) -> bool:
    """Whether there are outlines, and each is one polygon of four corners."""
    return any(_outlines(dataset)) and all(_is_quad(outline) for outline in _outlines(dataset) if outline)


def _outlines(dataset: Dataset) -> Iterator[Outline | None]:
    return (outline for split in dataset.splits.values() for record in split for outline in record.outlines or ())


def _changed(dataset: Dataset, change: Callable[[Record], Record], shape: Literal["box", "quad"]) -> Dataset:
    splits = {name: tuple(map(change, records)) for name, records in dataset.splits.items()}
    return dataclasses.replace(dataset, shape=shape, splits=splits)


def _enclosed(record: Record) -> Record:
    quads = record.labels.quads.copy()
    for index, outline in enumerate(record.outlines or ()):
        if outline and len(points := _points(outline)):
            quad = points.tolist() if _is_quad(outline) else shapes.enclosing_quad(points)
            quads[index] = quad if shapes.area(quad) else quads[index]
    return dataclasses.replace(record, labels=Objects.from_quads(quads, record.labels.classes))


def _boxed(record: Record) -> Record:
    """The box around an outline is tighter than the one around its quad. A quad lives on as an outline."""
    quads = record.labels.quads
    outlines = [outline or (quad,) for outline, quad in zip(record.outlines or [None] * len(quads), quads, strict=True)]
    every = [_points(outline) for outline in outlines]
    boxes = [shapes.bounding_quad(points if len(points) else quad) for points, quad in zip(every, quads, strict=True)]
    labels = Objects.from_quads(boxes, record.labels.classes)
    return dataclasses.replace(record, labels=labels, outlines=tuple(outlines) or None)


def _points(outline: Outline) -> np.ndarray:
    return run_lengths.extreme_points(outline) if isinstance(outline, dict) else np.vstack(outline)


def _is_quad(outline: Outline) -> bool:
    return isinstance(outline, tuple) and len(outline) == 1 and len(outline[0]) == 4
