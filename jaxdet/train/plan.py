"""What a run settles at its first start and keeps, whatever the hardware of a later one."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import jax

from jaxdet.data.framing import Framing, choose_canvas, choose_tiles, needs_tiles
from jaxdet.data.records import Dataset, Record
from jaxdet.detectors.yolo import Yolo, build_yolo
from jaxdet.detectors.yolo.finetune import adapt
from jaxdet.infer.model import Model
from jaxdet.infer.saved import load
from jaxdet.infer.tiles import Tiling
from jaxdet.nets.network import Variables
from jaxdet.nets.pretrained import read_pretrained
from jaxdet.train.config import TrainConfig
from jaxdet.train.teaching import as_student

_CPU_CANVAS, _ACCELERATOR_CANVAS = (24, 640), (32, 1280)  # pixels for a small object, and for the longer side at most
_LEAST_OVERLAP = 64  # an object needs its surroundings too


@dataclass(frozen=True)
class Plan:
    detector: Yolo
    framing: Framing
    overlap: int  # of tiles, if the framing has a zoom
    bits: int

    @property
    def tiling(self) -> Tiling | None:
        return None if self.framing.zoom is None else Tiling(self.framing.zoom, self.overlap)

    def to_json(self) -> dict[str, Any]:
        return vars(self.framing) | {"overlap": self.overlap, "bits": self.bits, "detector": self.detector.to_json()}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        framing = Framing(tuple(fields["canvas"]), fields.get("zoom"), fields.get("crop") and tuple(fields["crop"]))
        return cls(Yolo.from_json(fields["detector"]), framing, fields.get("overlap", 0), fields["bits"])


def make_plan(config: TrainConfig, dataset: Dataset, teacher: Model | None = None) -> Plan:
    records = dataset.splits["train"]
    free = config.size is None and config.tiles == "auto"
    framing = plan_of(teacher, config, dataset).framing if teacher and free else _framing(config, records)
    model = dataclasses.replace(config.model, shape=dataset.shape) if config.model.shape == "auto" else config.model
    if config.pretrained is not None:
        backbone: Any = read_pretrained(config.pretrained).backbone
        model = dataclasses.replace(model, backbone=backbone)
    labels = [framing.labels(record) for record in records]
    crowd = framing.crowd(records, framing.canvas)
    detector = build_yolo(len(dataset.class_names), labels, model, config.loss, config.decode, crowd=crowd)
    if config.init is not None:
        detector, _ = _adapted(config, detector, dataset)
    if teacher is not None:
        detector = as_student(detector, teacher, trained=config.init is not None)
    overlap = min(max(round(1.25 * framing.large_object(records)), _LEAST_OVERLAP), min(framing.canvas) // 2)
    return Plan(detector, framing, overlap, 8 * records[0].read().itemsize)


def plan_of(model: Model, config: TrainConfig, dataset: Dataset) -> Plan:
    """To train a model further, seeing images just as it has."""
    framing = Framing(model.canvas, model.tiling.zoom if model.tiling else None)
    framing = framing.cropped(dataset.splits["train"], config.crop) if config.crop else framing
    return Plan(model.detector, framing, model.tiling.overlap if model.tiling else 0, model.bits)


def initial_variables(config: TrainConfig, plan: Plan, dataset: Dataset) -> Variables:
    if config.init is not None:
        return _adapted(config, plan.detector, dataset)[1]
    # This generator compiles several times faster than the default one.
    variables = jax.jit(plan.detector.init)(jax.random.key(config.seed, impl="unsafe_rbg"))
    if config.pretrained is None:
        return variables
    return read_pretrained(config.pretrained).into(plan.detector.graph, variables)


def _adapted(config: TrainConfig, fresh: Yolo, dataset: Dataset) -> tuple[Yolo, Variables]:
    assert config.init is not None
    source = load(config.init)
    assert isinstance(source.detector, Yolo)
    known = [source.class_names.index(name) if name in source.class_names else None for name in dataset.class_names]
    trained, variables = adapt(source.detector, source.variables, known)
    kept = {name: getattr(trained, name) for name in ("graph", "refiner", "shape", "anchors", "backbone_end")}
    return dataclasses.replace(fresh, **kept), variables


def _framing(config: TrainConfig, records: Sequence[Record]) -> Framing:
    object_side, max_side = _CPU_CANVAS if jax.default_backend() == "cpu" else _ACCELERATOR_CANVAS
    whole = Framing(config.size or choose_canvas(records, object_side, max_side))
    tiled = choose_tiles(records, object_side, max_side, config.size)
    tiles = needs_tiles(records, whole, tiled) if config.tiles == "auto" else config.tiles == "on"
    framing = tiled if tiles else whole
    return framing.cropped(records, config.crop) if config.crop else framing
