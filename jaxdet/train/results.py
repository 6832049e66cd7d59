"""What a run gives: its best and last models, its metrics and its report."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax

from jaxdet.compress.objectives import without_adapters
from jaxdet.data.framing import Framing
from jaxdet.data.records import Dataset
from jaxdet.detectors.yolo.build import anchor_fits
from jaxdet.evaluate.metrics import best_threshold, summarise
from jaxdet.evaluate.run import Evaluation, evaluate, failing_together, figures
from jaxdet.infer import saved
from jaxdet.infer.model import Model
from jaxdet.train.cluster import on_leader
from jaxdet.train.config import RcnnTrainConfig, TrainConfig
from jaxdet.train.folder import write_json
from jaxdet.train.log import read_log
from jaxdet.train.plan import Plan
from jaxdet.train.position import Position
from jaxdet.train.step import TrainState

_ANCHORS_PLOTTED = 15


def validate(
    config: TrainConfig, plan: Plan, dataset: Dataset, state: TrainState, position: Position
) -> dict[str, float]:
    """Save the model as the last, and as the best if it is. Returns its row of the log."""
    model = plan.model(without_adapters(jax.device_get(state.average)), dataset, config)
    matches = evaluate(model, dataset).matches
    scores = summarise(matches)
    model = dataclasses.replace(model, min_score=best_threshold(matches))
    on_leader(saved.save, model, config.out / "last")
    if position.count_validation(scores["ap50_95"]):
        on_leader(saved.save, model, config.out / "model")
    return {"val_ap50": scores["ap50"], "val_ap50_95": scores["ap50_95"]}


def conclude(
    config: TrainConfig,
    dataset: Dataset,
    position: Position,
    resumed_at: int,
    more_metrics: Mapping[str, Any] = {},
    more_sections: Mapping[str, str] = {},
) -> dict[str, Any]:
    """Evaluate the best model as it was saved, and write the metrics and the report."""
    with failing_together():
        model = saved.load(config.out / "model")
    evaluation = evaluate(model, dataset)
    metrics = figures(model, evaluation) | {
        "steps": position.step,
        "best_step": position.best_step,
        "resumed_at": resumed_at,
        "minutes": round(position.seconds / 60, 2),
        "synthetic": dataset.format == "simulated",
        **more_metrics,
    }
    on_leader(write_json, config.out / "metrics.json", metrics)
    on_leader(_write_report, config, dataset, model, evaluation, metrics, more_sections)
    return metrics


def _write_report(
    config: TrainConfig,
    dataset: Dataset,
    model: Model,
    evaluation: Evaluation,
    metrics: dict[str, Any],
    more_sections: Mapping[str, str],
) -> None:
    from jaxdet.evaluate.report import write_report  # its plotting library would delay the first step

    write_report(
        config.out / "report.html",
        title=config.out.resolve().name,
        metrics=metrics,
        config=config.to_json(),
        log=read_log(config.out),
        class_names=model.class_names,
        min_score=model.min_score,
        synthetic=metrics["synthetic"],
        anchor_fit=_anchor_fits(config, dataset, model),
        more_sections=more_sections,
        **evaluation._asdict(),
    )


def _anchor_fits(config: TrainConfig, dataset: Dataset, model: Model) -> dict[str, list[float]] | None:
    if isinstance(config, RcnnTrainConfig) or config.model.anchors == "ladder" or config.init:
        return None
    framing = Framing(model.canvas, model.tiling.zoom if model.tiling else None)
    return anchor_fits([framing.labels(record) for record in dataset.splits["train"]], _ANCHORS_PLOTTED)
