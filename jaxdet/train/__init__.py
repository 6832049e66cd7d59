"""The sharded step, the loop, checkpoints and the stages of compression."""

from jaxdet.train.config import ClusterConfig, CompressConfig, OptimiserConfig, RcnnTrainConfig, TrainConfig
from jaxdet.train.inheriting import compression_config
from jaxdet.train.run import train

__all__ = [
    "ClusterConfig",
    "CompressConfig",
    "OptimiserConfig",
    "RcnnTrainConfig",
    "TrainConfig",
    "compression_config",
    "train",
]
