"""A run in stages: base training, sparse training, pruning, and fine-tuning under the unpruned model."""

import dataclasses
import logging
from typing import Any

from jaxdet.compress import Budget, prune
from jaxdet.data.records import Dataset
from jaxdet.detectors.yolo import Yolo
from jaxdet.evaluate.compression import Measured, accuracy_lost, compare, measure
from jaxdet.evaluate.run import failing_together
from jaxdet.infer import saved
from jaxdet.infer.model import Model
from jaxdet.train import results
from jaxdet.train.cluster import is_leader, on_leader
from jaxdet.train.config import CompressConfig, TrainConfig
from jaxdet.train.original import original_of, require_free_folder
from jaxdet.train.stages import Stages
from jaxdet.train.teaching import in_classes_of

# With no budget named, these are tried in turn. Each has its share of what sparse training leaves of the limit.
_SAFE_ATTEMPTS = (Budget(parameters=0.4, flops=0.4), 0.7), (Budget(parameters=0.7, flops=0.7), 0.3)
_SAFE_LOSS = 0.01  # of AP50 and of AP50-95
_log = logging.getLogger(__name__)


def compress(config: TrainConfig, dataset: Dataset, teacher: Model | None, started: float) -> dict[str, Any]:
    """Run whichever stages are not yet finished. Returns `metrics.json`."""
    settings = config.compress
    with failing_together():
        require_free_folder(config)
        original = original_of(config, dataset, teacher)
        dataset = in_classes_of(original, dataset) if original else dataset
        stages = Stages(config, dataset, started)
    teacher = teacher if config.distil.active else None
    if original:
        base = stages.keep("base", original)
    else:
        base = stages.train("base", config, 1 - settings.share, teacher=teacher)
    if config.distil.active and isinstance(base.detector, Yolo):
        teacher = teacher or base
    elif config.distil.active:
        _say("A Mask R-CNN has its backbone and neck pruned; its heads stay whole, and it is not distilled")

    optimiser = config.optimiser
    optimiser = dataclasses.replace(optimiser, learning_rate=settings.rate * optimiser.learning_rate)
    later = dataclasses.replace(
        config, init=None, reinitialise=False, pretrained=None, optimiser=optimiser, compress=CompressConfig()
    )
    unpruned = {"base": base}
    if settings.sparse_share:
        share = settings.share * settings.sparse_share
        whole = dataclasses.replace(later, patience=None)  # sparsity costs accuracy, so it would run out
        unpruned["sparse"] = stages.train("sparse", whole, share, base, sparsity=settings.sparsity)
    measured = [measure(name, model, dataset) for name, model in unpruned.items()]
    sparse = measured[-1].model

    chosen, attempts = measured[0], [(settings.keep, 1.0)] if settings.keep.shares else _SAFE_ATTEMPTS
    for number, (budget, share) in enumerate(attempts):
        suffix = f"-{number + 1}" if number else ""
        pruned = stages.keep(f"pruned{suffix}", _pruned(sparse, budget, settings))
        share *= settings.share * (1 - settings.sparse_share)
        tuned = stages.train(f"tuned{suffix}", later, share, pruned, teacher)
        measured += [measure(f"pruned{suffix}", pruned, dataset), measure(f"tuned{suffix}", tuned, dataset)]
        lost = accuracy_lost(measured[0], measured[-1])
        if settings.keep.shares or lost <= _SAFE_LOSS:
            chosen = measured[-1]
            break
        _say(f"That much pruning costs {100 * lost:.1f} points of AP, which is more than the one allowed")
    else:
        _say("The model is left unpruned. Give it more --minutes, or name a budget to prune it whatever the cost")
    return _conclude(config, dataset, stages, measured, chosen)


def _pruned(model: Model, budget: Budget, settings: CompressConfig) -> Model:
    detector, variables = prune(
        model.detector, model.variables, budget, model.canvas, settings.multiple, settings.relative
    )
    return dataclasses.replace(model, detector=detector, variables=variables)


def _conclude(
    config: TrainConfig, dataset: Dataset, stages: Stages, measured: list[Measured], chosen: Measured
) -> dict[str, Any]:
    from jaxdet.evaluate.compression_report import sections  # its plotting library would delay the first step

    on_leader(saved.save, dataclasses.replace(chosen.model, config=config.to_json()), config.out / "model")
    figures = compare(measured, chosen)
    for name, share in config.compress.keep.shares.items():
        if (kept := figures["kept"][name]) > share + 1e-4:
            _say(
                f"{kept:.1%} of the {name} are kept, not {share:.1%}: no layer is cut below {config.compress.multiple}"
            )
    position = dataclasses.replace(stages.position, best_step=stages.best_steps.get(chosen.name, 0))
    more = {"compression": figures}, sections(measured, figures)
    return results.conclude(config, dataset, position, stages.resumed_at, *more)


def _say(message: str) -> None:
    if is_leader():
        _log.warning("%s", message)
