"""A whole run: from a config and data to a model, its metrics and its report."""

import contextlib
import functools
import logging
import time
from typing import Any, NamedTuple

import jax

from jaxdet.data.formats import read_dataset
from jaxdet.data.loader import Samples
from jaxdet.data.records import Dataset
from jaxdet.data.splits import with_validation
from jaxdet.errors import JaxdetError, require
from jaxdet.evaluate.run import failing_together
from jaxdet.infer.cache import use_compilation_cache
from jaxdet.nets.network import count_parameters
from jaxdet.train import checkpoints, devices, folder, results
from jaxdet.train.checkpoints import Checkpoint
from jaxdet.train.cluster import is_leader, join_cluster, on_leader
from jaxdet.train.config import TrainConfig
from jaxdet.train.devices import BatchShape
from jaxdet.train.feed import Feed
from jaxdet.train.log import Log
from jaxdet.train.loop import Loop
from jaxdet.train.plan import Plan, fingerprint, initial_variables, make_plan
from jaxdet.train.position import Position
from jaxdet.train.step import TrainState, initial_state, make_step

_NOTES_SHOWN = 10
_TINY_SHARE_NOTED = 0.1
_log = logging.getLogger(__name__)


class _Start(NamedTuple):
    plan: Plan
    batch: BatchShape
    state: TrainState
    position: Position
    record: dict[str, Any]  # for `run.json`
    checkpoint: Checkpoint | None = None


def train(config: TrainConfig, dataset: Dataset | None = None) -> dict[str, Any]:
    """Train on `dataset`, or else on `config.data`, going on from any checkpoint. Returns `metrics.json`."""
    started = time.monotonic()
    join_cluster(config.cluster)
    use_compilation_cache()
    devices.batch_shape(config, jax.device_count())  # refuses a batch before the data is read
    with failing_together():
        dataset = _training_data(config, dataset)
    with folder.naming_errors(config.out), contextlib.ExitStack() as stack:
        on_leader(stack.enter_context, folder.claim(config.out))
        loop = _make_loop(config, dataset, started)
        resumed_at = loop.position.step
        with contextlib.closing(loop.feed):
            loop.run()
        if loop.out_of_patience and is_leader():
            _log.info("Stopped early at step %d: --patience %d ran out", loop.position.step, config.patience)
        return results.conclude(config, dataset, loop.position, resumed_at)


def _training_data(config: TrainConfig, dataset: Dataset | None) -> Dataset:
    if dataset is None:
        if config.data is None:
            raise JaxdetError("there is nothing to train on: give `data`")
        dataset = read_dataset(config.data)
    dataset = with_validation(dataset)
    require(any(record.labels.count for record in dataset.splits["val"]), "no validation image has a label")
    return dataset


def _make_loop(config: TrainConfig, dataset: Dataset, started: float) -> Loop:
    with failing_together():
        start = _find_start(config, dataset)
    log, mesh = Log(config.out), devices.all_devices()
    on_leader(_record, config, dataset, start, log)
    samples = Samples(dataset.splits["train"], start.plan.framing, config.augment, config.seed, dataset.shape == "box")
    step = functools.partial(make_step, start.plan.detector, config.optimiser, mesh, devices.precision(config))
    return Loop(
        config,
        lambda progress: step(config.backbone_rate(progress)),
        devices.to_devices(start.state, devices.replicated(mesh)),
        start.position,
        Feed(samples, start.batch, start.position.samples, config.workers),
        functools.partial(results.validate, config, start.plan, dataset),
        log.write,
        started,
    )


def _find_start(config: TrainConfig, dataset: Dataset) -> _Start:
    """From the folder's checkpoint, or else from nothing. Writes nothing."""
    record: dict[str, Any] = {"config": config.to_json(), "data": fingerprint(dataset), "notes": dataset.notes}
    earlier = folder.earlier_run(config.out, record["config"], record["data"])
    checkpoint = checkpoints.restore(config.out / "checkpoints", config.optimiser)
    has_model = (config.out / "model").exists()
    if earlier and checkpoint:
        batch = devices.batch_shape(config, jax.device_count(), earlier["starts"][0]["batch"])
        position = checkpoint.position if has_model else checkpoint.position.without_validations()
        return _Start(Plan.from_json(earlier["plan"]), batch, checkpoint.state, position, earlier | record, checkpoint)
    require(not has_model, f"{config.out}: has a model but no checkpoint; choose another --out, with --init")
    plan = make_plan(config, dataset)
    state = initial_state(initial_variables(config, plan, dataset), config.optimiser)
    batch = devices.batch_shape(config, jax.device_count())
    return _Start(plan, batch, state, Position(), record | {"plan": plan.to_json()})


def _record(config: TrainConfig, dataset: Dataset, start: _Start, log: Log) -> None:
    if start.checkpoint:
        checkpoints.set_aside_after(start.checkpoint)
    details = {"step": start.position.step, "batch": start.batch.images, "precision": devices.precision(config)}
    folder.record_start(config.out, start.record, details)
    log.start(start.position.step)
    _introduce(config, dataset, start)


def _introduce(config: TrainConfig, dataset: Dataset, start: _Start) -> None:
    for note in dataset.notes[-_NOTES_SHOWN:]:
        _log.warning("%s", note)
    if len(dataset.notes) > _NOTES_SHOWN:
        _log.warning("%s lists %d more such notes", config.out / "run.json", len(dataset.notes) - _NOTES_SHOWN)
    images = " and ".join(f"{len(dataset.splits[split]):,} {split}" for split in ("train", "val"))
    _log.info("Data: %s images (%s)", images, dataset.format)
    _log.info(
        "Model: %s detector, %s parameters, %.2f GFLOPs at %d×%d%s",
        start.plan.detector.shape,
        f"{count_parameters(start.state.variables):,}",
        start.plan.detector.graph.flops(*start.plan.framing.canvas) / 1e9,
        *start.plan.framing.canvas[::-1],
        f", from {source}" if (source := config.init or config.pretrained) else "",
    )
    if tiling := start.plan.tiling:
        _log.info("Tiles: images are seen at %.0f%% of their size, a part at a time (--tiles)", 100 * tiling.zoom)
    for part, whole in start.plan.detector.part_of if config.decode.topology else ():
        names = dataset.class_names[part], dataset.class_names[whole]
        _log.info("Rule: %s counts only inside %s, as in the labels (--decode.no-topology turns this off)", *names)
    if (share := start.plan.framing.tiny_share(dataset.splits["train"])) > _TINY_SHARE_NOTED:
        _log.warning("%.0f%% of the objects are too small to learn at this scale; raise --size", 100 * share)
    _log.info("Batch of %d on %d × %s", start.batch.images, jax.device_count(), jax.devices()[0].device_kind)
    if start.position.step:
        _log.info("Resuming at step %d", start.position.step)
