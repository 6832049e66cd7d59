"""What a run settles at its first start and keeps, whatever the hardware of a later one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import jax

from jaxdet.data.formats import for_shape
from jaxdet.data.framing import Framing, choose_canvas, choose_tiles, needs_tiles
from jaxdet.data.loader import Samples
from jaxdet.data.pairs import with_infrared
from jaxdet.data.records import Dataset, Record
from jaxdet.detectors.kinds import detector_from_json
from jaxdet.detectors.protocol import Detector
from jaxdet.detectors.rcnn import Rcnn
from jaxdet.detectors.yolo import Yolo
from jaxdet.errors import require
from jaxdet.infer.model import Model
from jaxdet.infer.tiles import Tiling
from jaxdet.nets.network import Variables
from jaxdet.nets.pretrained import read_pretrained
from jaxdet.train.building import adapted, new_detector
from jaxdet.train.config import RcnnTrainConfig, TrainConfig
from jaxdet.train.teaching import as_student

_CPU_CANVAS, _ACCELERATOR_CANVAS = (24, 640), (32, 1280)  # pixels for a small object, and for the longer side at most
_CPU_MASK_CANVAS = 32, 800  # a mask has thin parts, such as wings
_LEAST_OVERLAP = 64  # an object needs its surroundings too


@dataclass(frozen=True)
class Plan:
    detector: Yolo | Rcnn
    framing: Framing
    overlap: int  # of tiles, if the framing has a zoom
    bits: int
    infrared_bits: int = 8

    @property
    def tiling(self) -> Tiling | None:
        return None if self.framing.zoom is None else Tiling(self.framing.zoom, self.overlap)

    def to_json(self) -> dict[str, Any]:
        inputs = {"overlap": self.overlap, "bits": self.bits, "infrared_bits": self.infrared_bits}
        return vars(self.framing) | inputs | {"detector": self.detector.to_json()}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        framing = Framing(tuple(fields["canvas"]), fields.get("zoom"), fields.get("crop") and tuple(fields["crop"]))
        inputs = fields.get("overlap", 0), fields["bits"], fields.get("infrared_bits", 8)
        return cls(detector_from_json(fields["detector"]), framing, *inputs)

    def model(self, variables: Variables, dataset: Dataset, config: TrainConfig) -> Model:
        inputs: dict[str, Any] = {"bits": self.bits, "infrared_bits": self.infrared_bits, "tiling": self.tiling}
        return Model(
            self.detector, variables, dataset.class_names, self.framing.canvas, config=config.to_json(), **inputs
        )

    def samples(self, dataset: Dataset, config: TrainConfig) -> Samples:
        pairs, masks = self.detector.channels == 4, self.detector.shape == "mask"
        dataset = for_shape(dataset, self.detector.shape)
        records = (with_infrared(dataset) if pairs else dataset).splits["train"]
        return Samples(records, self.framing, config.augment, config.seed, dataset.shape == "box", masks)


def make_plan(config: TrainConfig, dataset: Dataset, teacher: Model | None = None) -> Plan:
    records = dataset.splits["train"]
    free = config.size is None and config.tiles == "auto"
    framing = plan_of(teacher, config, dataset).framing if teacher and free else _framing(config, records)
    detector = new_detector(config, dataset, framing)
    if config.init is not None:
        detector, _ = adapted(config, detector, dataset)
    if teacher is not None:
        detector = as_student(detector, teacher, trained=config.inherits_weights)
    overlap = min(max(round(1.25 * framing.large_object(records)), _LEAST_OVERLAP), min(framing.canvas) // 2)
    require_fit(detector, dataset)
    readers = filter(None, (records[0].read, records[0].read_infrared))
    return Plan(detector, framing, overlap, *(8 * read().itemsize for read in readers))


def require_fit(detector: Detector, dataset: Dataset) -> None:
    """A detector that was made for other data may want what this lacks."""
    unpaired = dataset.pairing_fault or "the model takes pairs, but the data has no infrared images"
    require(dataset.paired or detector.channels == 3, unpaired)
    require(dataset.has_masks or detector.shape != "mask", "the model predicts masks, but the data has only boxes")


def plan_of(model: Model, config: TrainConfig, dataset: Dataset) -> Plan:
    """To train a model further, seeing images just as it has."""
    framing = Framing(model.canvas, model.tiling.zoom if model.tiling else None)
    framing = framing.cropped(dataset.splits["train"], config.crop) if config.crop else framing
    assert isinstance(model.detector, Yolo | Rcnn)
    return Plan(model.detector, framing, model.tiling.overlap if model.tiling else 0, model.bits, model.infrared_bits)


def initial_variables(config: TrainConfig, plan: Plan, dataset: Dataset) -> Variables:
    if config.inherits_weights:
        return adapted(config, plan.detector, dataset)[1]
    # This generator compiles several times faster than the default one.
    variables = jax.jit(plan.detector.init)(jax.random.key(config.seed, impl="unsafe_rbg"))
    if config.pretrained is None:
        return variables
    return read_pretrained(config.pretrained).into(plan.detector.graph, variables)


def _framing(config: TrainConfig, records: Sequence[Record]) -> Framing:
    on_cpu = _CPU_MASK_CANVAS if isinstance(config, RcnnTrainConfig) else _CPU_CANVAS
    object_side, max_side = on_cpu if jax.default_backend() == "cpu" else _ACCELERATOR_CANVAS
    whole = Framing(config.size or choose_canvas(records, object_side, max_side))
    tiled = choose_tiles(records, object_side, max_side, config.size)
    tiles = needs_tiles(records, whole, tiled) if config.tiles == "auto" else config.tiles == "on"
    framing = tiled if tiles else whole
    return framing.cropped(records, config.crop) if config.crop else framing
