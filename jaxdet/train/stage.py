"""One stretch of training in a folder of its own, from its checkpoint if it has one. Most runs are a single stage."""

import contextlib
import functools
import logging
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax

from jaxdet.compress.objectives import Sparse, without_adapters
from jaxdet.data.records import Dataset
from jaxdet.detectors.protocol import Objective
from jaxdet.detectors.rcnn import Rcnn
from jaxdet.errors import require
from jaxdet.evaluate.run import failing_together
from jaxdet.infer.model import Model
from jaxdet.nets.network import count_parameters
from jaxdet.train import checkpoints, devices, folder, results
from jaxdet.train.checkpoints import Checkpoint
from jaxdet.train.cluster import is_leader, on_leader
from jaxdet.train.config import RcnnTrainConfig, TrainConfig
from jaxdet.train.devices import BatchShape
from jaxdet.train.feed import Feed
from jaxdet.train.fusion import with_trained_fusion
from jaxdet.train.introduction import introduce_plan
from jaxdet.train.log import Log
from jaxdet.train.loop import Loop
from jaxdet.train.plan import Plan, initial_variables, make_plan, plan_of
from jaxdet.train.position import Position
from jaxdet.train.step import TrainState, initial_state, make_step
from jaxdet.train.teaching import distilled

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
    asked_to_stop: bool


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
        asked_to_stop = loop.run()
    if loop.out_of_patience and is_leader():
        _log.info("Stopped early at step %d: --patience %d ran out", loop.position.step, stage.config.patience)
    return Ending(loop.position, resumed_at, asked_to_stop)


def _make_loop(stage: Stage, dataset: Dataset, started: float) -> Loop:
    with failing_together():
        start = _find_start(stage, dataset)
    config, mesh, state = stage.config, devices.all_devices(), start.state
    on_leader(_record, stage, dataset, start)
    detector, samples, fixed = start.plan.detector, start.plan.samples(dataset, config), frozenset[str]()
    if isinstance(detector, Rcnn) and (trainer := detector.fusion_trainer):
        fixed = detector.fixed_layers
        if isinstance(config, RcnnTrainConfig) and not (start.checkpoint or stage.origin or config.inherits_weights):
            variables = with_trained_fusion(config, trainer, state.variables, samples, start.batch)
            state = initial_state(variables, config.optimiser)
    objective: Objective = detector
    if stage.teacher:
        objective, teacher = distilled(detector, stage.teacher, config.distil)
        state = state._replace(constants={"teacher": teacher})
    elif stage.sparsity:
        objective = Sparse(detector, stage.sparsity)
    step = functools.partial(make_step, objective, config.optimiser, mesh, devices.precision(config))
    return Loop(
        config,
        lambda progress: step(config.backbone_rate(progress), fixed),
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
        introduce_plan(config, dataset, start.plan, count_parameters(without_adapters(start.state.variables)))
        _log.info("Batch of %d on %d × %s", start.batch.images, jax.device_count(), jax.devices()[0].device_kind)
    if start.position.step:
        _log.info("Resuming at step %d", start.position.step)
