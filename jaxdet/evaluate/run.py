"""A model against labelled images."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxdet.data.formats import for_shape
from jaxdet.data.records import Dataset, Record
from jaxdet.errors import JaxdetError, require
from jaxdet.evaluate import proposals
from jaxdet.evaluate.matching import Matches, match_records
from jaxdet.evaluate.metrics import breakdown, centre_errors, summarise
from jaxdet.evaluate.tables import Shape
from jaxdet.geometry import Objects
from jaxdet.infer.masks import Detections
from jaxdet.infer.model import Model
from jaxdet.nets.network import count_parameters

_LEAST_SCORE = 0.001  # average precision needs the weak detections too
_TIMED_FRAMES, _TIMED_SECONDS = 50, 2.0


class Evaluation(NamedTuple):
    """It holds no pixels: records read theirs on demand."""

    records: Sequence[Record]
    detections: list[Objects]
    matches: Matches


def evaluate(model: Model, dataset: Dataset, split: str = "val") -> Evaluation:
    """Detect in a split, shared among all processes and devices, and match with its labels. Classes pair by name.

    Masks are compared if both the model and the data have them, else quads likewise, else boxes.
    """
    dataset = for_shape(dataset, getattr(model.detector, "shape", "auto"))  # a detector of your own need not say
    records = dataset.splits.get(split, ())
    require(records, f"the data has no {split} split; it has {', '.join(dataset.splits)}")
    unpaired = dataset.pairing_fault or "the model takes visible and infrared pairs, and the data has no infrared"
    require(dataset.paired or not model.paired, unpaired)
    names = tuple(dict.fromkeys(model.class_names + dataset.class_names))
    require(
        set(model.class_names) & set(dataset.class_names),
        f"the model's classes ({', '.join(model.class_names)}) are not the data's ({', '.join(dataset.class_names)})",
    )
    from_data, from_model = (np.array([names.index(n) for n in source.class_names]) for source in (dataset, model))
    detections = [dataclasses.replace(found, classes=from_model[found.classes]) for found in _detect(model, records)]
    if dataset.shape == "box":  # there are no corners to judge quads by
        detections = [dataclasses.replace(found, quads=None) for found in detections]
    records = [_renamed(record, from_data) for record in records]
    shape: Shape = "box" if detections[0].quads is None else "quad"
    if detections[0].patches is not None and dataset.has_masks:
        shape = "mask"
    return Evaluation(records, detections, match_records(records, detections, names, shape))


def figures(model: Model, evaluation: Evaluation) -> dict[str, Any]:
    """The metrics at a score of 0.5 and at the model's own threshold, with its size and speed.

    Every process must call this, since they share the search for a two-stage detector's proposals.
    """
    at_own = summarise(evaluation.matches, model.min_score)
    return summarise(evaluation.matches) | {
        **breakdown(evaluation.matches),
        **(_proposal_recall(model, evaluation) if hasattr(model.detector, "proposals") else {}),
        "centre_error_px_by_class": centre_errors(evaluation.matches),
        "min_score": model.min_score,
        "detection_probability_at_min_score": at_own["detection_probability"],
        "precision_at_min_score": at_own["precision"],
        "images": len(evaluation.records),
        "difficult_labels": sum(int(r.difficult.sum()) for r in evaluation.records if r.difficult is not None),
        "parameters": count_parameters(model.variables),
        "frames_per_second": round(_frames_per_second(model, *images_for(model, evaluation.records[0])), 1),
    }


@contextlib.contextmanager
def failing_together() -> Iterator[None]:
    """Every process enters this. If one meets bad input or a bad disk, the others stop too and do not wait for it."""
    try:
        yield
    except (JaxdetError, OSError):
        _any_process(True)
        raise
    require(not _any_process(False), "another process has stopped with an error; see its message")


def _any_process(flag: bool) -> bool:
    return flag if jax.process_count() == 1 else bool(multihost_utils.process_allgather(np.int32(flag)).any())


def _renamed(record: Record, classes: np.ndarray) -> Record:
    def rename(objects: Objects) -> Objects:
        return dataclasses.replace(objects, classes=classes[objects.classes])

    crowds = record.crowds._replace(regions=rename(record.crowds.regions)) if record.crowds else None
    return dataclasses.replace(record, labels=rename(record.labels), crowds=crowds)


def _proposal_recall(model: Model, evaluation: Evaluation) -> dict[str, Any]:
    proposer: Any = proposals.Proposer(model.detector)
    found = _detect(dataclasses.replace(model, detector=proposer), evaluation.records, 0)
    return proposals.recall(evaluation.records, found, evaluation.matches.shape == "mask")


def images_for(model: Model, record: Record) -> tuple[np.ndarray, np.ndarray | None]:
    return record.read(), record.read_infrared() if model.paired and record.read_infrared else None


def _detect(model: Model, records: Sequence[Record], min_score: float = _LEAST_SCORE) -> list[Objects]:
    def read(record: Record) -> np.ndarray:
        return model.as_input(*images_for(model, record), name=record.name)

    # A process with no share still needs a row to pad with.
    share = records[jax.process_index() :: jax.process_count()] or records[:1]
    with failing_together():
        detections: list[Objects] = [found for _, found in model.stream(read, share, min_score=min_score)]
    return _gather(detections, records) if jax.process_count() > 1 else detections


def _frames_per_second(model: Model, image: np.ndarray, infrared: np.ndarray | None) -> float:
    """One frame at a time, from its array to its detections."""
    model(image, infrared)
    ends = [time.perf_counter()]
    while len(ends) <= _TIMED_FRAMES and ends[-1] - ends[0] < _TIMED_SECONDS:
        model(image, infrared)
        ends.append(time.perf_counter())
    return float(1 / np.median(np.diff(ends)))


def _gather(share: list[Objects], records: Sequence[Record]) -> list[Objects]:
    """Every process's detections, in the order of the images, of which process p has p, p + P, and so on."""
    processes, images = jax.process_count(), len(records)
    most = int(multihost_utils.process_allgather(max(len(found.valid) for found in share)).max()) + 1
    filled = share + share[:1] * (-(-images // processes) - len(share))
    # As plain `Objects`, since `Detections` of images of different sizes do not stack.
    padded = (Objects(x.boxes, x.scores, x.classes, x.valid, x.quads, x.patches).padded(most) for x in filled)
    stacked = jax.tree.map(lambda *rows: np.stack(rows), *padded)
    everything = multihost_utils.process_allgather(stacked)
    return [
        Detections.of(everything.take((i % processes, i // processes)).unpadded(), record.size)
        for i, record in enumerate(records)
    ]
