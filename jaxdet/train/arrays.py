"""A training state as arrays with names that outlast changes in the libraries' own structures."""

import functools
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jaxdet.train.config import OptimiserConfig
from jaxdet.train.step import TrainState, initial_state

Arrays = dict[str, np.ndarray]


def to_arrays(state: TrainState) -> Arrays:
    optimiser = dict(zip(_optimiser_names(state.optimiser), jax.tree.leaves(state.optimiser), strict=True))
    named = flatten_dict(state._asdict() | {"optimiser": optimiser, "constants": {}}, sep="/")
    # Copies, since a view would keep the next step from reusing the buffer.
    return {name: np.array(leaf, copy=True) for name, leaf in named.items()}


def from_arrays(arrays: Arrays, config: OptimiserConfig) -> TrainState:
    """Raises `KeyError` if an array is missing."""
    tree = unflatten_dict(arrays, sep="/")
    variables, average = ({"batch_stats": {}} | tree[name] for name in ("variables", "average"))
    blank = jax.eval_shape(functools.partial(initial_state, config=config), variables).optimiser
    leaves = [arrays[f"optimiser/{name}"] for name in _optimiser_names(blank)]
    return TrainState(variables, average, jax.tree.unflatten(jax.tree.structure(blank), leaves), tree["step"])


def _optimiser_names(state: Any) -> list[str]:
    """Such as "mu/conv1/kernel": the quantity and its parameter, without the chains and masks around them."""
    names: list[str] = []
    for path, _ in jax.tree.leaves_with_path(state):
        start = max(index for index, key in enumerate(path) if isinstance(key, jax.tree_util.GetAttrKey))
        name = jax.tree_util.keystr(path[start:], simple=True, separator="/")
        while name in names:  # each of several rules may have a count
            name += "'"
        names.append(name)
    return names
