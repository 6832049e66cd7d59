"""The stage before a Mask R-CNN's own, in which its fusion network learns to reconstruct both sources."""

import contextlib
import dataclasses
import logging
import time

import jax

from jaxdet.data.loader import Samples
from jaxdet.detectors.rcnn import FusionTrainer
from jaxdet.evaluate.run import failing_together
from jaxdet.nets.network import Variables
from jaxdet.train import checkpoints, devices
from jaxdet.train.cluster import is_leader, on_leader
from jaxdet.train.config import OptimiserConfig, RcnnTrainConfig
from jaxdet.train.devices import BatchShape
from jaxdet.train.feed import Feed
from jaxdet.train.log import Log
from jaxdet.train.loop import Interrupted, Loop
from jaxdet.train.position import Position
from jaxdet.train.step import TrainState, initial_state, make_step

_OPTIMISER = OptimiserConfig("adamw", 2e-3, weight_decay=0, warmup_steps=10, average=False)
_MOST_OF_THE_TIME = 0.1
_log = logging.getLogger(__name__)


def with_trained_fusion(
    config: RcnnTrainConfig, trainer: FusionTrainer, variables: Variables, samples: Samples, batch: BatchShape
) -> Variables:
    """Train in `stages/fusion`, from its checkpoint if it has one. A short run shortens this stage too."""
    steps, seconds = config.limits
    config = dataclasses.replace(
        config,
        out=config.out / "stages" / "fusion",
        steps=int(min(config.fusion_steps, steps)),
        minutes=_MOST_OF_THE_TIME * seconds / 60 if config.minutes else None,
        optimiser=_OPTIMISER,
        patience=None,
    )
    with failing_together():
        checkpoint = checkpoints.restore(config.out / "checkpoints", _OPTIMISER)
    own = {"params": {name: variables["params"][name] for name in trainer.fusion.layers}, "batch_stats": {}}
    state, position = checkpoint[:2] if checkpoint else (initial_state(own, _OPTIMISER), Position())
    log, mesh = Log(config.out), devices.all_devices()
    on_leader(log.start, position.step)
    if is_leader():
        _log.info("Stage: fusion")
    step = make_step(trainer, _OPTIMISER, mesh, "float32")
    feed = Feed(samples, batch, position.samples, config.workers)
    state = devices.to_devices(state, devices.replicated(mesh))
    loop = Loop(config, lambda _: step, state, position, feed, _unvalidated, log.write, time.monotonic())
    with contextlib.closing(feed):
        if loop.run():
            raise Interrupted("stopped after the stage 'fusion'; run the same command to go on")
    if is_leader():
        _log.info("Stage: detector")
    return variables | {"params": variables["params"] | jax.device_get(loop.state.variables["params"])}


def _unvalidated(state: TrainState, position: Position) -> dict[str, float]:
    position.validated_step = position.step
    return {}
