"""Sparsity and distillation losses; pruning."""

from jaxdet.compress.losses import (
    bounded_regression_loss,
    hint_loss,
    soft_class_loss,
    soft_objectness_loss,
    sparsity_loss,
)
from jaxdet.compress.objectives import DistilConfig
from jaxdet.compress.pruning import Budget, prune

__all__ = [
    "Budget",
    "DistilConfig",
    "bounded_regression_loss",
    "hint_loss",
    "prune",
    "soft_class_loss",
    "soft_objectness_loss",
    "sparsity_loss",
]
