"""What a run settles at its first start and keeps, whatever the hardware of a later one."""

import dataclasses
import hashlib
from dataclasses import dataclass
from typing import Any, Self

import jax

from jaxdet.data.letterbox import Size, choose_canvas, fitted_labels
from jaxdet.data.records import Dataset
from jaxdet.detectors.yolo import Yolo, build_yolo
from jaxdet.detectors.yolo.finetune import adapt
from jaxdet.infer.saved import load
from jaxdet.nets.network import Variables
from jaxdet.train.config import TrainConfig

_CPU_CANVAS = {"object_side": 24, "max_side": 640}
_ACCELERATOR_CANVAS = {"object_side": 32, "max_side": 1280}


@dataclass(frozen=True)
class Plan:
    detector: Yolo
    canvas: Size
    bits: int

    def to_json(self) -> dict[str, Any]:
        return {"canvas": self.canvas, "bits": self.bits, "detector": self.detector.to_json()}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        height, width = fields["canvas"]
        return cls(Yolo.from_json(fields["detector"]), (height, width), fields["bits"])


def make_plan(config: TrainConfig, dataset: Dataset) -> Plan:
    records = dataset.splits["train"]
    limits = _CPU_CANVAS if jax.default_backend() == "cpu" else _ACCELERATOR_CANVAS
    canvas = config.size or choose_canvas(records, **limits)
    labels = [fitted_labels(record, canvas) for record in records]
    model = dataclasses.replace(config.model, shape=dataset.shape) if config.model.shape == "auto" else config.model
    detector = build_yolo(len(dataset.class_names), labels, model, config.loss, config.decode)
    if config.init is not None:
        detector, _ = _adapted(config, detector, dataset)
    return Plan(detector, canvas, 8 * records[0].read().itemsize)


def initial_variables(config: TrainConfig, plan: Plan, dataset: Dataset) -> Variables:
    if config.init is not None:
        return _adapted(config, plan.detector, dataset)[1]
    # This generator compiles several times faster than the default one.
    return jax.jit(plan.detector.init)(jax.random.key(config.seed, impl="unsafe_rbg"))


def fingerprint(dataset: Dataset) -> str:
    """Changes with the classes, and with the names and labels of the training images."""
    digest = hashlib.sha256(ascii(dataset.class_names).encode())
    for record in dataset.splits["train"]:
        # Whole pixels, since simulated corners differ in their last digits between machines.
        corners = record.labels.quads.round().astype(int).tolist()
        digest.update(ascii((record.name, record.labels.classes.tolist(), corners)).encode())
    return digest.hexdigest()


def _adapted(config: TrainConfig, fresh: Yolo, dataset: Dataset) -> tuple[Yolo, Variables]:
    assert config.init is not None
    source = load(config.init)
    assert isinstance(source.detector, Yolo)
    known = [source.class_names.index(name) if name in source.class_names else None for name in dataset.class_names]
    trained, variables = adapt(source.detector, source.variables, known)
    return dataclasses.replace(
        fresh, graph=trained.graph, refiner=trained.refiner, shape=trained.shape, anchors=trained.anchors
    ), variables
