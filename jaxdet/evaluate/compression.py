"""The size, speed and accuracy of a model at each stage of its compression."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple, get_args

import numpy as np

from jaxdet.compress.pruning import whole_graph
from jaxdet.compress.surgery import residual_blocks
from jaxdet.data.records import Dataset
from jaxdet.evaluate.bootstrap import Key, difference_interval
from jaxdet.evaluate.metrics import summarise
from jaxdet.evaluate.run import Evaluation, evaluate, images_for
from jaxdet.infer.model import Model
from jaxdet.nets.network import count_parameters

_TIMED_IMAGES, _TIMED_ROUNDS, _TIMED_SECONDS = 8, 64, 8.0


class Measured(NamedTuple):
    name: str
    model: Model
    evaluation: Evaluation


def measure(name: str, model: Model, dataset: Dataset) -> Measured:
    return Measured(name, model, evaluate(model, dataset))


def accuracy_lost(before: Measured, after: Measured) -> float:
    """The greater fall of AP50 and AP50-95."""
    old, new = summarise(before.evaluation.matches), summarise(after.evaluation.matches)
    return round(max(old[key] - new[key] for key in ("ap50", "ap50_95")), 4)


def compare(stages: Sequence[Measured], chosen: Measured) -> dict[str, Any]:
    """Each stage's figures, and the chosen one's against the first's, with 95% intervals for the changes."""
    rows = {}
    for stage, seconds in zip(stages, _latencies(stages), strict=True):
        scores = summarise(stage.evaluation.matches)
        rows[stage.name] = _sizes(stage.model) | {"latency_ms": round(1000 * seconds, 2)}
        rows[stage.name] |= {key: scores[key] for key in get_args(Key)}
    old, new = rows[stages[0].name], rows[chosen.name]
    changes = {}
    for key in get_args(Key):
        low, high = difference_interval(stages[0].evaluation.matches, chosen.evaluation.matches, key)
        changes[key] = {"change": round(new[key] - old[key], 4), "low": round(low, 4), "high": round(high, 4)}
    return {
        "chosen": chosen.name,
        "kept": {name: round(new[name] / old[name], 4) if old[name] else 1.0 for name in _sizes(chosen.model)},
        "speed_up": round(old["latency_ms"] / new["latency_ms"], 2),
        "accuracy": changes,
        "stages": rows,
    }


def _sizes(model: Model) -> dict[str, float]:
    graph = whole_graph(model.detector)
    return {
        "parameters": count_parameters(model.variables),
        "flops": model.detector.flops(*model.canvas),
        "channels": sum(node.width for node in graph.nodes if node.norm),
        "blocks": len(residual_blocks(graph)),
    }


def _latencies(stages: Sequence[Measured]) -> list[float]:
    """From an array to its detections. The models take turns on the same images, so a busy moment slows all alike."""
    records = stages[0].evaluation.records
    records = records[:: -(-len(records) // _TIMED_IMAGES)]
    rounds: list[np.ndarray] = []
    while len(rounds) <= _TIMED_ROUNDS and np.sum(rounds[1:]) < _TIMED_SECONDS:
        images = images_for(stages[0].model, records[len(rounds) % len(records)])
        ends = [time.perf_counter()]
        for stage in stages:
            stage.model(*images)
            ends.append(time.perf_counter())
        rounds.append(np.diff(ends))
    return np.median(rounds[1:], 0).tolist()  # the first round compiles
