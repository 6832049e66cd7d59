"""The losses of sparse training and distillation. Those of distillation are per element: mask and reduce them."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxdet.nets.graph import Graph


def sparsity_loss(graph: Graph, params: Any) -> Array:
    """Σ|γ| over the graph's batch norms. Times a small weight, it drives the channels that earn less to zero."""
    return jnp.abs(jnp.concatenate([params[node.name]["scale"] for node in graph.nodes if node.norm])).sum()


def soft_class_loss(student: Array, teacher: Array) -> Array:
    """The cross-entropy of the student's class logits [..., classes] against the teacher's probabilities."""
    return optax.softmax_cross_entropy(student, jax.nn.softmax(jax.lax.stop_gradient(teacher)))


def soft_objectness_loss(student: Array, teacher: Array) -> Array:
    """The same for a yes or no, weighed by the disagreement so that the easy background does not drown the rest."""
    wanted = jax.nn.sigmoid(jax.lax.stop_gradient(teacher))
    divergence = optax.sigmoid_binary_cross_entropy(student, wanted) - jax.lax.stop_gradient(
        optax.sigmoid_binary_cross_entropy(teacher, wanted)
    )
    return jnp.abs(wanted - jax.nn.sigmoid(student)) * divergence


def bounded_regression_loss(student: Array, teacher: Array, target: Array | float, margin: float = 0.0) -> Array:
    """The student's squared error over the last axis, but nothing where it beats the teacher's by the margin."""
    error, bound = (jnp.square(x - target).sum(-1) for x in (student, teacher))
    return jnp.where(error + margin > bound, error, 0)


def hint_loss(student: Array, teacher: Array, adapter: Array) -> Array:
    """The mean squared difference from the teacher's features [..., D] of the student's [..., C] times [C, D]."""
    return jnp.square(student @ adapter - jax.lax.stop_gradient(teacher)).mean(-1)
