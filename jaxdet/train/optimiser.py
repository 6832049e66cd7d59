"""Optimisers, and a learning rate that follows the share of the run that is done, be it steps or time."""

import math
from typing import Any

import jax
import optax

from jaxdet.train.config import OptimiserConfig

_MAX_GRADIENT_NORM = 10.0
_LONGEST_WARMUP = 0.2  # of the run
_FINAL_RATE = 0.01  # of the peak


def make_optimiser(config: OptimiserConfig, params: Any) -> optax.GradientTransformation:
    """Its updates are those of a learning rate of 1."""
    kernels = jax.tree.map(lambda x: x.ndim > 1, params)
    match config.method:
        case "sgd":
            rule = optax.chain(optax.add_decayed_weights(config.weight_decay, kernels), optax.sgd(1, config.momentum))
        case "adamw":
            rule = optax.adamw(1, config.momentum, 0.99, weight_decay=config.weight_decay, mask=kernels)
        case "muon":
            rule = optax.contrib.muon(
                1,
                beta=config.momentum,
                weight_decay=config.weight_decay,
                adam_b2=0.99,
                consistent_rms=0.2,  # updates as large as Adam's, so that one rate serves both
                muon_weight_dimension_numbers=lambda tree: jax.tree.map(_as_matrix, tree),
            )
    return optax.chain(optax.clip_by_global_norm(_MAX_GRADIENT_NORM), rule)


def _as_matrix(x: jax.Array) -> optax.contrib.MuonDimensionNumbers | None:
    """Muon orthogonalises a kernel as a matrix of inputs by outputs, and leaves the rest to Adam."""
    return optax.contrib.MuonDimensionNumbers(tuple(range(x.ndim - 1)), x.ndim - 1) if x.ndim > 1 else None


def learning_rate(config: OptimiserConfig, step: int, progress: float) -> float:
    """The rate of a step, counted from 0, with `progress` from 0 to 1."""
    match config.schedule:
        case "linear":
            share = 1 - progress
        case "cosine":
            share = (1 + math.cos(math.pi * progress)) / 2
        case "steps":
            share = 0.1 ** sum(progress >= drop for drop in config.drops)
    warmth = max((step + 1) / (config.warmup_steps + 1), progress / _LONGEST_WARMUP)
    return config.learning_rate * min(1, warmth) * max(share, _FINAL_RATE)
