"""One training step over a mesh of devices."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.sharding import Mesh
from jax.typing import DTypeLike

from jaxdet.detectors.protocol import Detector
from jaxdet.geometry import Objects
from jaxdet.nets.network import Variables
from jaxdet.train.config import OptimiserConfig
from jaxdet.train.devices import by_image, replicated
from jaxdet.train.optimiser import make_optimiser

_AVERAGE_POWER = 20  # step t weighs t to this power, so the average needs no horizon and is never stale


class TrainState(NamedTuple):
    variables: Variables
    average: Variables  # what is validated and saved
    optimiser: optax.OptState
    step: Array


Step = Callable[[TrainState, Array, Objects, Any], tuple[TrainState, dict[str, Array]]]


@functools.partial(jax.jit, static_argnames="config")
def initial_state(variables: Variables, config: OptimiserConfig) -> TrainState:
    optimiser = make_optimiser(config, variables["params"]).init(variables["params"])
    return TrainState(variables, jax.tree.map(jnp.copy, variables), optimiser, jnp.int32(0))


def gradients(
    detector: Detector, variables: Variables, images: Array, labels: Objects, dtype: DTypeLike
) -> tuple[Any, Any, dict[str, Array]]:
    """The mean gradient over a batch's parts [parts, images, ...], the new batch statistics and the mean losses."""

    def add_part(carry: tuple[Any, Any], part: tuple[Array, Objects]) -> tuple[tuple[Any, Any], dict[str, Array]]:
        total, stats = carry
        (loss, details), gradient = jax.value_and_grad(
            lambda params: detector.loss({"params": params, "batch_stats": stats}, *part, dtype), has_aux=True
        )(variables["params"])
        losses = {"loss": loss} | {f"loss_{name}": term for name, term in details.terms.items()}
        return (optax.tree.add_scale(total, 1 / len(images), gradient), details.batch_stats), losses

    start = optax.tree.zeros_like(variables["params"]), variables["batch_stats"]
    (total, stats), losses = jax.lax.scan(add_part, start, (images, labels))
    return total, stats, jax.tree.map(jnp.mean, losses)


@functools.lru_cache(4)  # so that runs in one process, as of several seeds, trace it once
def make_step(detector: Detector, config: OptimiserConfig, mesh: Mesh, dtype: DTypeLike) -> Step:
    """`step(state, images, labels, learning_rate)`, which takes over the state's buffers."""

    def step(state: TrainState, images: Array, labels: Objects, rate: Array) -> tuple[TrainState, dict[str, Array]]:
        params = state.variables["params"]
        gradient, stats, losses = gradients(detector, state.variables, images, labels, dtype)
        updates, optimiser = make_optimiser(config, params).update(gradient, state.optimiser, params)
        variables = {"params": optax.tree.add_scale(params, rate, updates), "batch_stats": stats}
        share = _AVERAGE_POWER / (state.step + _AVERAGE_POWER) if config.average else 1.0
        average: Any = optax.incremental_update(variables, state.average, share)
        losses["gradient_norm"] = optax.tree.norm(gradient)
        return TrainState(variables, average, optimiser, state.step + 1), losses

    whole, split = replicated(mesh), by_image(mesh)
    return jax.jit(step, in_shardings=(whole, split, split, whole), out_shardings=whole, donate_argnums=0)
