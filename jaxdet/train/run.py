"""A whole run: from a config and data to a model, its metrics and its report."""

import contextlib
import dataclasses
import functools
import itertools
import logging
import time
from typing import Any

import jax
from jax.experimental import multihost_utils

from jaxdet.data.formats import read_dataset
from jaxdet.data.loader import Samples
from jaxdet.data.prefetch import prefetch
from jaxdet.data.records import Dataset
from jaxdet.data.splits import with_validation
from jaxdet.errors import JaxdetError, require
from jaxdet.evaluate.metrics import best_threshold, summarise
from jaxdet.evaluate.run import evaluate, figures
from jaxdet.infer import saved
from jaxdet.infer.cache import use_compilation_cache
from jaxdet.infer.model import Model
from jaxdet.nets.network import count_parameters
from jaxdet.train import checkpoints, devices, folder
from jaxdet.train.checkpoints import Position
from jaxdet.train.config import TrainConfig
from jaxdet.train.log import Log, read_log
from jaxdet.train.loop import run_loop
from jaxdet.train.plan import Plan, fingerprint, initial_variables, make_plan
from jaxdet.train.step import TrainState, initial_state, make_step

_NOTES_SHOWN = 10
_log = logging.getLogger(__name__)


def train(config: TrainConfig, dataset: Dataset | None = None) -> dict[str, Any]:
    """Train on `dataset`, or else on `config.data`, going on from any checkpoint. Returns `metrics.json`."""
    started = time.monotonic()
    devices.join_cluster(config.cluster)
    use_compilation_cache()
    batch = devices.batch_shape(config, jax.device_count())
    if dataset is None:
        if config.data is None:
            raise JaxdetError("there is nothing to train on: give `data`")
        dataset = read_dataset(config.data)
    dataset = with_validation(dataset)
    require(any(record.labels.count for record in dataset.splits["val"]), "no validation image has a label")
    leader = jax.process_index() == 0

    with contextlib.ExitStack() as stack:
        if leader:
            stack.enter_context(folder.claim(config.out))
        record = {"config": config.to_json(), "data": fingerprint(dataset)}
        earlier = folder.earlier_run(config.out, config.to_json(), fingerprint(dataset))
        plan = Plan.from_json(earlier["plan"]) if earlier else make_plan(config, dataset)
        state, position = _starting_point(config, plan, dataset)
        resumed_at = position.step
        multihost_utils.sync_global_devices("start")

        log = None
        if leader:
            record = (earlier or {}) | record | {"plan": plan.to_json(), "notes": dataset.notes}
            folder.record_start(config.out, record, {"step": resumed_at, "batch": batch.images})
            log = stack.enter_context(contextlib.closing(Log(config.out, resumed_at)))
            _introduce(config, plan, dataset, count_parameters(state.variables), batch.images, resumed_at)
        write = log.write if log else lambda step, values: None

        mesh, samples = (
            devices.all_devices(),
            Samples(dataset.splits["train"], plan.canvas, config.augment, config.seed),
        )
        batches = prefetch(
            lambda first: devices.to_devices(samples.batch(batch.local_indices(first)), devices.by_image(mesh)),
            itertools.count(position.samples, batch.images),
            config.workers,
        )
        stack.enter_context(contextlib.closing(batches))
        automatic = "float32" if jax.default_backend() == "cpu" else "bfloat16"
        step = make_step(plan.detector, config.optimiser, mesh, config.precision.replace("auto", automatic))
        validate = functools.partial(_validate, config, plan, dataset, write)
        run_loop(config, step, state, position, batches, validate, write, started)
        return _conclude(config, dataset, position, resumed_at)


def _starting_point(config: TrainConfig, plan: Plan, dataset: Dataset) -> tuple[TrainState, Position]:
    sharding = devices.replicated(devices.all_devices())
    start = jax.jit(functools.partial(initial_state, config=config.optimiser))
    shapes = start.eval_shape(jax.eval_shape(plan.detector.init, jax.random.key(0)))
    like = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), shapes)
    if restored := checkpoints.restore(config.out / "checkpoints", like):
        return restored
    require(not (config.out / "model").exists(), f"{config.out}: has a model but no checkpoint to go on from")
    return devices.to_devices(start(initial_variables(config, plan, dataset)), sharding), Position()


def _introduce(config: TrainConfig, plan: Plan, dataset: Dataset, parameters: int, batch: int, step: int) -> None:
    for note in dataset.notes[-_NOTES_SHOWN:]:
        _log.warning("%s", note)
    if len(dataset.notes) > _NOTES_SHOWN:
        _log.warning("%s lists %d more such notes", config.out / "run.json", len(dataset.notes) - _NOTES_SHOWN)
    images = " and ".join(f"{len(dataset.splits[split]):,} {split}" for split in ("train", "val"))
    _log.info("Data: %s images (%s)", images, dataset.format)
    _log.info(
        "Model: %s parameters, %.2f GFLOPs at %d×%d%s",
        f"{parameters:,}",
        plan.detector.graph.flops(*plan.canvas) / 1e9,
        *plan.canvas[::-1],
        f", from {config.init}" if config.init else "",
    )
    _log.info("Batch of %d on %d × %s", batch, jax.device_count(), jax.devices()[0].device_kind)
    if step:
        _log.info("Resuming at step %d", step)


def _validate(
    config: TrainConfig, plan: Plan, dataset: Dataset, log: Any, state: TrainState, position: Position
) -> None:
    """Save the model as the last, and as the best if it is."""
    variables = jax.device_get(state.average)
    model = Model(plan.detector, variables, dataset.class_names, plan.canvas, bits=plan.bits, config=config.to_json())
    matches = evaluate(model, dataset).matches
    scores = summarise(matches)
    log(position.step, {"val_ap50": scores["ap50"], "val_ap50_95": scores["ap50_95"]})
    (missing,) = devices.agree(not (config.out / "model").exists())
    position.validated_step = position.step
    position.validations_since_best = 0 if scores["ap50_95"] > position.best_ap else position.validations_since_best + 1
    names = ["last"]
    if missing or scores["ap50_95"] >= position.best_ap:
        position.best_step, position.best_ap = position.step, scores["ap50_95"]
        names.append("model")
    for name in names if jax.process_index() == 0 else ():
        saved.save(dataclasses.replace(model, min_score=best_threshold(matches)), config.out / name)


def _conclude(config: TrainConfig, dataset: Dataset, position: Position, resumed_at: int) -> dict[str, Any]:
    """Evaluate the best model as it was saved, and write the metrics and the report."""
    from jaxdet.evaluate.report import write_report  # its plotting library would delay the first step

    model = saved.load(config.out / "model")
    evaluation = evaluate(model, dataset)
    metrics = figures(model, evaluation) | {
        "steps": position.step,
        "best_step": position.best_step,
        "resumed_at": resumed_at,
        "minutes": round(position.seconds / 60, 2),
        "synthetic": dataset.format == "simulated",
    }
    if jax.process_index() == 0:
        folder.write_json(config.out / "metrics.json", metrics)
        write_report(
            config.out / "report.html",
            title=config.out.resolve().name,
            metrics=metrics,
            config=config.to_json(),
            log=read_log(config.out),
            class_names=model.class_names,
            min_score=model.min_score,
            synthetic=metrics["synthetic"],
            **evaluation._asdict(),
        )
    return metrics
