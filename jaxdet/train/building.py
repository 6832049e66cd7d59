"""The detector that a config asks for: a new one, or that of `init` with the data's classes."""

import dataclasses
from typing import Any

from jaxdet.data.framing import Framing
from jaxdet.data.records import Dataset
from jaxdet.detectors import rcnn
from jaxdet.detectors.rcnn import Rcnn, build_rcnn
from jaxdet.detectors.yolo import Yolo, build_yolo, finetune
from jaxdet.errors import JaxdetError, require
from jaxdet.infer.saved import load
from jaxdet.nets.network import Variables
from jaxdet.nets.pretrained import read_pretrained
from jaxdet.train.config import RcnnTrainConfig, TrainConfig


def new_detector(config: TrainConfig, dataset: Dataset, framing: Framing) -> Yolo | Rcnn:
    records, classes = dataset.splits["train"], len(dataset.class_names)
    model: Any = config.model
    if config.pretrained is not None:
        model = dataclasses.replace(model, backbone=read_pretrained(config.pretrained).backbone)
    crowd = framing.crowd(records, framing.canvas)
    if isinstance(config, RcnnTrainConfig):
        require(not dataset.pairing_fault or model.pair == "visible", str(dataset.pairing_fault))
        return build_rcnn(classes, (), model, config.loss, config.decode, crowd, dataset.paired, dataset.has_masks)
    model = dataclasses.replace(model, shape=dataset.shape) if model.shape == "auto" else model
    labels = [framing.labels(record) for record in records]
    return build_yolo(classes, labels, model, config.loss, config.decode, crowd=crowd)


def adapted(config: TrainConfig, new: Yolo | Rcnn, dataset: Dataset) -> tuple[Yolo | Rcnn, Variables]:
    """The networks and weights of `config.init`, with the switches and the capacity of the new detector."""
    assert config.init is not None
    source = load(config.init)
    known = [source.class_names.index(name) if name in source.class_names else None for name in dataset.class_names]
    switches: dict[str, Any] = {
        name: getattr(new, name) for name in ("losses", "decoding", "max_detections", "part_of")
    }
    match source.detector, new:
        case Yolo() as old, Yolo():
            yolo, variables = finetune.adapt(old, source.variables, known)
            # Slots that learn from further away must reach that far.
            reach = old.reach if old.losses.radius >= new.losses.radius else new.reach
            return dataclasses.replace(yolo, reach=reach, **switches), variables
        case Rcnn() as old, Rcnn():
            detector, variables = rcnn.adapt(old, source.variables, known)
            return dataclasses.replace(detector, **switches), variables
    raise JaxdetError(f"{config.init}: a YOLO and a Mask R-CNN cannot start from each other")
