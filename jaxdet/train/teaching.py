"""Matching a student, and its data, to a teacher."""

import dataclasses

from jaxdet.compress.objectives import DistilConfig, Distilled
from jaxdet.data.combine import with_classes
from jaxdet.data.records import Dataset
from jaxdet.detectors.protocol import Detector
from jaxdet.detectors.yolo import Yolo
from jaxdet.errors import JaxdetError, require
from jaxdet.infer.model import Model
from jaxdet.nets.network import Variables


def in_classes_of(model: Model, dataset: Dataset) -> Dataset:
    """The data with its classes numbered as the model's are, which must include all that it labels."""
    names = model.class_names
    dataset = with_classes(dataset, tuple(dict.fromkeys(names + dataset.class_names)))
    used = {index for records in dataset.splits.values() for x in records for index in x.labels.classes.tolist()}
    unknown = [dataset.class_names[index] for index in sorted(used) if index >= len(names)]
    require(
        not unknown,
        f"the data has classes ({', '.join(unknown)}) that the model lacks (it has {', '.join(names)}); "
        "first train it on this data with --init",
    )
    return dataclasses.replace(dataset, class_names=names)


def as_student(detector: Detector, teacher: Model, trained: bool) -> Yolo:
    """With the teacher's anchors, so that each slot means the same to both. A `trained` one must have them already."""
    student, guide = _as_yolo(detector), _as_yolo(teacher.detector)

    def heads(yolo: Yolo) -> str:
        levels, anchors = yolo.anchor_quads.shape[:2]
        return f"{yolo.shape} heads on {levels} levels with {anchors} anchors each"

    require(heads(student) == heads(guide), f"the teacher has {heads(guide)}, but the student {heads(student)}")
    require(not trained or student.anchors == guide.anchors, "the teacher's anchors are not those of the student")
    return dataclasses.replace(student, anchors=guide.anchors)


def distilled(student: Detector, teacher: Model, config: DistilConfig) -> tuple[Distilled, Variables]:
    """The objective, and the teacher's variables for it."""
    student = as_student(student, teacher, trained=True)
    guide, variables = _as_yolo(teacher.detector).folded(teacher.variables)
    # It is judged at the student's slots, and its second stage teaches nothing.
    return Distilled(student, dataclasses.replace(guide, losses=student.losses, refiner=None), config), variables


def _as_yolo(detector: Detector) -> Yolo:
    if not isinstance(detector, Yolo):
        raise JaxdetError("a Mask R-CNN can be neither a teacher nor a student")
    return detector
