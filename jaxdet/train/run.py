"""A whole run: from a config and data to a model, its metrics and its report."""

import contextlib
import time
from typing import Any

import jax

from jaxdet.data.records import Dataset
from jaxdet.data.sources import open_data
from jaxdet.data.splits import with_validation
from jaxdet.errors import JaxdetError, require
from jaxdet.evaluate.run import failing_together
from jaxdet.infer.cache import use_compilation_cache
from jaxdet.infer.saved import load
from jaxdet.train import devices, folder, results
from jaxdet.train.allocator import keep_freed_memory
from jaxdet.train.cluster import is_leader, join_cluster, on_leader
from jaxdet.train.compression import compress
from jaxdet.train.config import TrainConfig
from jaxdet.train.introduction import introduce_data
from jaxdet.train.log import Log
from jaxdet.train.stage import Stage, run_stage
from jaxdet.train.teaching import in_classes_of


def train(config: TrainConfig, dataset: Dataset | None = None) -> dict[str, Any]:
    """Train on `dataset`, or else on `config.data`, going on from any checkpoint. Returns `metrics.json`."""
    started = time.monotonic()
    join_cluster(config.cluster)
    use_compilation_cache()
    keep_freed_memory()
    devices.batch_shape(config, jax.device_count())  # refuses a batch before the data is read
    with failing_together():
        teacher = load(config.teacher) if config.teacher else None
        dataset = _training_data(config, dataset)
        dataset = in_classes_of(teacher, dataset) if teacher else dataset
    with folder.naming_errors(config.out), contextlib.ExitStack() as stack:
        on_leader(stack.enter_context, folder.claim(config.out))
        if is_leader():
            introduce_data(config, dataset)
        if config.compress.enabled:
            return compress(config, dataset, teacher, started)
        stage = Stage(config, Log(config.out), teacher=teacher if config.distil.active else None)
        position, resumed_at, _ = run_stage(stage, dataset, started)
        return results.conclude(config, dataset, position, resumed_at)


def _training_data(config: TrainConfig, dataset: Dataset | None) -> Dataset:
    if dataset is None:
        if config.data is None:
            raise JaxdetError("there is nothing to train on: give `data`")
        dataset = open_data(config.data)
    require(dataset.has_images, f"{config.data}: has labels, but not their images")
    dataset = with_validation(dataset)
    require(any(record.labels.count for record in dataset.splits["val"]), "no validation image has a label")
    return dataset
