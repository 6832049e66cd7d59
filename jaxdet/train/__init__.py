"""The sharded step, the loop and checkpoints."""

from jaxdet.train.config import ClusterConfig, OptimiserConfig, TrainConfig
from jaxdet.train.run import train

__all__ = ["ClusterConfig", "OptimiserConfig", "TrainConfig", "train"]
