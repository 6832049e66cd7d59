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

from jaxdet.detectors.protocol import Objective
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
    constants: Any = None  # further collections that the objective reads, such as a teacher; never saved


Step = Callable[[TrainState, Array, Objects, Any], tuple[TrainState, dict[str, Array]]]


@functools.partial(jax.jit, static_argnames="config")
def initial_state(variables: Variables, config: OptimiserConfig) -> TrainState:
    optimiser = make_optimiser(config, variables["params"]).init(variables["params"])
    return TrainState(variables, jax.tree.map(jnp.copy, variables), optimiser, jnp.int32(0))


def gradients(
    objective: Objective,
    variables: Variables,
    images: Array,
    labels: Objects,
    dtype: DTypeLike,
    frozen: frozenset[str] = frozenset(),
) -> tuple[Any, Any, dict[str, Array]]:
    """The mean gradient over a batch's parts [parts, images, ...], the new batch statistics and the mean losses."""

    def live(params: dict[str, Any]) -> dict[str, Any]:
        return params | {name: jax.lax.stop_gradient(params[name]) for name in frozen & params.keys()}

    def add_part(carry: tuple[Any, Any], part: tuple[Array, Objects]) -> tuple[tuple[Any, Any], dict[str, Array]]:
        total, stats = carry
        (loss, details), gradient = jax.value_and_grad(
            lambda params: objective.loss(variables | {"params": live(params), "batch_stats": stats}, *part, dtype),
            has_aux=True,
        )(variables["params"])
        losses = {"loss": loss} | {f"loss_{name}": term for name, term in details.terms.items()}
        return (optax.tree.add_scale(total, 1 / len(images), gradient), details.batch_stats), losses

    start = optax.tree.zeros_like(variables["params"]), variables["batch_stats"]
    (total, stats), losses = jax.lax.scan(add_part, start, (images, labels))
    return total, stats, jax.tree.map(jnp.mean, losses)


@functools.lru_cache(4)  # so that runs in one process, as of several seeds, trace it once
def make_step(
    objective: Objective,
    config: OptimiserConfig,
    mesh: Mesh,
    dtype: DTypeLike,
    backbone_rate: float = 1.0,
    fixed: frozenset[str] = frozenset(),
) -> Step:
    """`step(state, images, labels, learning_rate)`, which takes over the state's buffers.

    The backbone learns at a share of that rate. No gradient is computed at a share of 0, or for `fixed` layers.
    """
    rates = dict.fromkeys(objective.backbone_layers if backbone_rate != 1 else (), backbone_rate) | dict.fromkeys(
        fixed, 0
    )
    frozen = frozenset(name for name, rate in rates.items() if not rate)

    def scaled(layers: dict[str, Any]) -> dict[str, Any]:
        return layers | {name: optax.tree.scale(rates[name], layers[name]) for name in rates.keys() & layers.keys()}

    def step(state: TrainState, images: Array, labels: Objects, rate: Array) -> tuple[TrainState, dict[str, Array]]:
        params = state.variables["params"]
        gradient, stats, losses = gradients(
            objective, state.variables | (state.constants or {}), images, labels, dtype, frozen
        )
        updates, optimiser = make_optimiser(config, params).update(gradient, state.optimiser, params)
        variables = {"params": optax.tree.add_scale(params, rate, scaled(updates)), "batch_stats": stats}
        share = _AVERAGE_POWER / (state.step + _AVERAGE_POWER) if config.average else 1.0
        average: Any = optax.incremental_update(variables, state.average, share)
        losses["gradient_norm"] = optax.tree.norm(gradient)
        return TrainState(variables, average, optimiser, state.step + 1, state.constants), losses

    whole, split = replicated(mesh), by_image(mesh)
    return jax.jit(step, in_shardings=(whole, split, split, whole), out_shardings=whole, donate_argnums=0)
