"""Jobs and their outcomes as JSON, between a test and its child process."""

import dataclasses
import json
from pathlib import Path

import numpy as np

from jaxdet import JaxdetError
from jaxdet.compress import Budget, DistilConfig
from jaxdet.data.augment import AugmentConfig
from jaxdet.detectors.yolo import DecodeConfig, LossConfig, YoloConfig
from jaxdet.geometry import Objects
from jaxdet.train import ClusterConfig, CompressConfig, OptimiserConfig, TrainConfig
from jaxdet.train.loop import Interrupted

CONFIGS = AugmentConfig, ClusterConfig, DecodeConfig, LossConfig, OptimiserConfig, TrainConfig, YoloConfig
CONFIGS += Budget, CompressConfig, DistilConfig
MAKERS = {kind.__name__: kind for kind in (*CONFIGS, Objects, JaxdetError, Interrupted, type(Path()))}
MAKERS["ndarray"] = np.array


def write(path, message):
    def tagged(value):
        if dataclasses.is_dataclass(value):
            arguments = [getattr(value, field.name) for field in dataclasses.fields(value)]
        else:
            arguments = [value.tolist() if isinstance(value, np.ndarray) else str(value)]
        return {"make": type(value).__name__, "arguments": arguments}

    Path(path).write_text(json.dumps(message, default=tagged))


def read(path):
    def made(fields):
        if "make" not in fields:
            return fields
        return MAKERS[fields["make"]](*(tuple(x) if isinstance(x, list) else x for x in fields["arguments"]))

    return json.loads(Path(path).read_text(), object_hook=made)
