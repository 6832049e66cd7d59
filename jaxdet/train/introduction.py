"""What a run says before its first step."""

import logging

from jaxdet.data.records import Dataset
from jaxdet.train.config import RcnnTrainConfig, TrainConfig
from jaxdet.train.plan import Plan

_NOTES_SHOWN = 10
_TINY_SHARE_NOTED = 0.1
_log = logging.getLogger(__name__)


def introduce_data(config: TrainConfig, dataset: Dataset) -> None:
    for note in dataset.notes[-_NOTES_SHOWN:]:
        _log.warning("%s", note)
    if len(dataset.notes) > _NOTES_SHOWN:
        _log.warning("%s lists %d more such notes", config.out / "run.json", len(dataset.notes) - _NOTES_SHOWN)
    images = " and ".join(f"{len(dataset.splits[split]):,} {split}" for split in ("train", "val"))
    _log.info("Data: %s images (%s)", images, dataset.format)


def introduce_plan(config: TrainConfig, dataset: Dataset, plan: Plan, parameters: int) -> None:
    detector, (height, width) = plan.detector, plan.framing.canvas
    size = f"{parameters:,} parameters, {detector.flops(height, width) / 1e9:.2f} GFLOPs at {width}×{height}"
    source = config.init or config.pretrained
    _log.info("Model: %s detector, %s%s", detector.shape, size, f", from {source}" if source else "")
    if dataset.paired and detector.channels == 3:
        _log.info("Infrared: this model sees the visible images alone")
    if isinstance(config, RcnnTrainConfig):
        if not dataset.paired:
            _log.info("The data has no infrared images, so there is no fusion")
        if not dataset.has_masks:
            _log.info("The data has no masks, so there is no mask head")
    elif config.decode.topology:
        for part, whole in detector.part_of:
            names = dataset.class_names[part], dataset.class_names[whole]
            _log.info("Rule: %s counts only inside %s, as in the labels (--decode.no-topology turns this off)", *names)
    if tiling := plan.tiling:
        _log.info("Tiles: images are seen at %.0f%% of their size, a part at a time (--tiles)", 100 * tiling.zoom)
    if (share := plan.framing.tiny_share(dataset.splits["train"])) > _TINY_SHARE_NOTED:
        _log.warning("%.0f%% of the objects are too small to learn at this scale; raise --size", 100 * share)
