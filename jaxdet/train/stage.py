"""One stretch of training in a folder of its own, from its checkpoint if it has one. Most runs are a single stage."""

import contextlib
import functools
import logging
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax

from jaxdet.compress.objectives import Sparse, without_adapters
from jaxdet.data.loader import Samples
from jaxdet.data.records import Dataset
from jaxdet.detectors.protocol import Objective
from jaxdet.errors import require
from jaxdet.evaluate.run import failing_together
from jaxdet.infer.model import Model
from jaxdet.nets.network import count_parameters
from jaxdet.train import checkpoints, devices, folder, results
from jaxdet.train.checkpoints import Checkpoint
from jaxdet.train.cluster import is_leader, on_leader
from jaxdet.train.config import TrainConfig
from jaxdet.train.devices import BatchShape
from jaxdet.train.feed import Feed
from jaxdet.train.log import Log
from jaxdet.train.loop import Loop
from jaxdet.train.plan import Plan, initial_variables, make_plan, plan_of
from jaxdet.train.position import Position
from jaxdet.train.step import TrainState, initial_state, make_step
from jaxdet.train.teaching import distilled

_TINY_SHARE_NOTED = 0.1
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stage:
    config: TrainConfig  # its `out` and its limits are the stage's own
    log: Log
    origin: Model | None = None  # goes on as it is, in place of the model that the config describes
    teacher: Model | None = None
    sparsity: float = 0.0


class Ending(NamedTuple):
    position: Position
    resumed_at: int


class _Start(NamedTuple):
    plan: Plan
    batch: BatchShape
    state: TrainState
    position: Position
    record: dict[str, Any]  # for `run.json`
    checkpoint: Checkpoint | None = None


def run_stage(stage: Stage, dataset: Dataset, started: float) -> Ending:
    """Train to the stage's limit, and leave its best model in its folder."""
    loop = _make_loop(stage, dataset, started)
    resumed_at = loop.position.step
    with contextlib.closing(loop.feed):
        loop.run()
    if loop.out_of_patience and is_leader():
        _log.info("Stopped early at step %d: --patience %d ran out", loop.position.step, stage.config.patience)
    return Ending(loop.position, resumed_at)


def _make_loop(stage: Stage, dataset: Dataset, started: float) -> Loop:
    with failing_together():
        start = _find_start(stage, dataset)
    config, mesh, state = stage.config, devices.all_devices(), start.state
    on_leader(_record, stage, dataset, start)
    objective: Objective = start.plan.detector
    if stage.teacher:
        objective, teacher = distilled(start.plan.detector, stage.teacher, config.distil)
        state = state._replace(constants={"teacher": teacher})
    elif stage.sparsity:
        objective = Sparse(start.plan.detector, stage.sparsity)
    samples = Samples(dataset.splits["train"], start.plan.framing, config.augment, config.seed, dataset.shape == "box")
    step = functools.partial(make_step, objective, config.optimiser, mesh, devices.precision(config))
    return Loop(
        config,
        lambda progress: step(config.backbone_rate(progress)),
        devices.to_devices(state, devices.replicated(mesh)),
        start.position,
        Feed(samples, start.batch, start.position.samples, config.workers),
        functools.partial(results.validate, config, start.plan, dataset),
        stage.log.write,
        started,
    )


def _find_start(stage: Stage, dataset: Dataset) -> _Start:
    """From the folder's checkpoint, or else from nothing. Writes nothing."""
    config = stage.config
    record = folder.describe(config, dataset)
    earlier = folder.earlier_run(config.out, record)
    checkpoint = checkpoints.restore(config.out / "checkpoints", config.optimiser)
    has_model = (config.out / "model").exists()
    if earlier and checkpoint:
        batch = devices.batch_shape(config, jax.device_count(), earlier["starts"][0]["batch"])
        position = checkpoint.position if has_model else checkpoint.position.without_validations()
        return _Start(Plan.from_json(earlier["plan"]), batch, checkpoint.state, position, earlier | record, checkpoint)
    require(not has_model, f"{config.out}: has a model but no checkpoint; choose another --out, with --init")
    if stage.origin:
        plan, variables = plan_of(stage.origin, config, dataset), stage.origin.variables
    else:
        plan = make_plan(config, dataset, stage.teacher)
        variables = initial_variables(config, plan, dataset)
    if stage.teacher:
        variables = distilled(plan.detector, stage.teacher, config.distil)[0].with_adapters(variables)
    batch = devices.batch_shape(config, jax.device_count())
    return _Start(
        plan, batch, initial_state(variables, config.optimiser), Position(), record | {"plan": plan.to_json()}
    )


def _record(stage: Stage, dataset: Dataset, start: _Start) -> None:
    config = stage.config
    if start.checkpoint:
        checkpoints.set_aside_after(start.checkpoint)
    details = {"step": start.position.step, "batch": start.batch.images, "precision": devices.precision(config)}
    folder.record_start(config.out, start.record, details)
    folder.record_split(config.out, dataset)
    stage.log.start(start.position.step)
    if not stage.origin:
        _introduce(config, dataset, start)
    if start.position.step:
        _log.info("Resuming at step %d", start.position.step)


def _introduce(config: TrainConfig, dataset: Dataset, start: _Start) -> None:
    _log.info(
        "Model: %s detector, %s parameters, %.2f GFLOPs at %d×%d%s",
        start.plan.detector.shape,
        f"{count_parameters(without_adapters(start.state.variables)):,}",
        start.plan.detector.flops(*start.plan.framing.canvas) / 1e9,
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
