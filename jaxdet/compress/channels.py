"""Which channels of a graph stand or fall together, how much each matters, and what it gives once it is dead."""

import functools
from typing import NamedTuple

import jax
import numpy as np

from jaxdet.nets.activations import ACTIVATIONS
from jaxdet.nets.graph import Graph, Node
from jaxdet.nets.network import Variables
from jaxdet.nets.norm import EPSILON

Masks = dict[str, np.ndarray]  # by node, which channels stay

_GATE_SPREAD = 0.25  # of a squeeze-excite gate, which lies from 0 to 1


class Signal(NamedTuple):
    """Of each channel of one node."""

    spread: np.ndarray  # how far it varies: |γ|, carried along; infinite where no γ tells
    constant: np.ndarray  # its value where the spread is 0


class Channels(NamedTuple):
    """Channels that are added, multiplied or passed on unmixed form a group, and go only as a whole."""

    groups: dict[str, np.ndarray]  # by node, each channel's group
    scores: np.ndarray  # by group, the greatest spread that any reader sees; infinite for one that must stay
    layers: list[np.ndarray]  # the groups that the same convolutions make, best first

    def kept(self, threshold: float, multiple: int = 8) -> Masks:
        """The channels that score above the threshold, and the next best up to a round width."""
        keep = np.isinf(self.scores)
        for layer in self.layers:
            above = max(1, int((self.scores[layer] > threshold).sum()))
            keep[layer[: -(-above // multiple) * multiple]] = True
        return {name: keep[groups] for name, groups in self.groups.items()}

    def relative(self) -> "Channels":
        """Each score over its layer's root mean square, since the next batch norm undoes a layer's scale."""
        scores = self.scores.copy()
        for layer in self.layers:
            free = layer[np.isfinite(scores[layer]) & (scores[layer] > 0)]
            scores[free] /= np.linalg.norm(scores[free]) / np.sqrt(len(layer))
        return self._replace(scores=scores)


def mixes(node: Node) -> bool:
    return node.op == "conv" and not node.depthwise


def analyse(graph: Graph, variables: Variables) -> Channels:
    groups, found = _groups(graph), signals(graph, variables)
    scores = np.zeros(max(ids.max() for ids in groups.values()) + 1)
    makers: list[list[str]] = [[] for _ in scores]
    for node in graph.nodes:
        if node.op == "input" or node.name in graph.outputs:
            scores[groups[node.name]] = np.inf
        if mixes(node):
            np.maximum.at(scores, groups[node.inputs[0]], found[node.inputs[0]].spread)
            for group in groups[node.name]:
                makers[group].append(node.name)
    layers: dict[tuple[str, ...], list[int]] = {}
    for group in np.argsort(-scores, stable=True):
        layers.setdefault(tuple(makers[group]), []).append(group)
    return Channels(groups, scores, [np.array(layer) for layer in layers.values()])


def signals(graph: Graph, variables: Variables) -> dict[str, Signal]:
    found: dict[str, Signal] = {}
    for node in graph.nodes:
        inputs = [found[name] for name in node.inputs]
        spreads, constants = [x.spread for x in inputs], [x.constant for x in inputs]
        match node.op:
            case "input":
                spread, constant = np.full(node.width, np.inf), np.zeros(node.width)
            case "conv":
                spread, constant = _convolved(node, inputs[0], variables)
            case "add":
                spread, constant = np.max(spreads, 0), np.sum(constants, 0)
            case "concat":
                spread, constant = np.concatenate(spreads), np.concatenate(constants)
            case "multiply":  # a constant times a gate still varies with the image
                spread, constant = np.maximum(spreads[0], _GATE_SPREAD * np.abs(constants[0])), np.prod(constants, 0)
            case _:
                spread, constant = inputs[0]
        found[node.name] = Signal(spread, activate(node, constant))
    return found


def activate(node: Node, values: np.ndarray) -> np.ndarray:
    """Padded to a power of two, so that layers of many widths compile only a few times."""
    padded = np.zeros(max(1024, 1 << len(values).bit_length()), np.float32)
    padded[: len(values)] = values
    return np.asarray(_compiled(node.activation)(padded))[: len(values)]


@functools.cache
def _compiled(activation: str) -> jax.stages.Wrapped:
    return jax.jit(ACTIVATIONS[activation])


def _convolved(node: Node, given: Signal, variables: Variables) -> Signal:
    layer = variables["params"][node.name]
    spread = np.abs(layer["scale"]) if node.norm else np.full(node.width, np.inf)
    if not node.depthwise:
        return Signal(spread, layer["bias"])
    gain, mean = np.ones(node.width), np.zeros(node.width)
    if node.norm:
        running = variables["batch_stats"][node.name]
        gain, mean = layer["scale"] / np.sqrt(running["variance"] + EPSILON), running["mean"]
    reach = np.abs(layer["kernel"] * gain).sum((0, 1, 2))
    passed = np.where(reach > 0, given.spread, 0) * reach
    # Where its own γ is the lesser, its input is alive and has no one value; the norm centres it on the bias.
    offset = np.where(passed < spread, gain * (given.constant * layer["kernel"].sum((0, 1, 2)) - mean), 0)
    return Signal(np.minimum(spread, passed), layer["bias"] + offset)


def _groups(graph: Graph) -> dict[str, np.ndarray]:
    """Union-find over every channel that an input or a dense convolution makes."""
    ids: dict[str, np.ndarray] = {}
    parents: list[int] = []

    def root(index: int) -> int:
        while parents[index] != index:
            index = parents[index]
        return index

    for node in graph.nodes:
        inputs = [ids[name] for name in node.inputs]
        if node.op == "input" or mixes(node):
            ids[node.name] = len(parents) + np.arange(node.width)
            parents += ids[node.name].tolist()
        elif node.op == "concat":
            ids[node.name] = np.concatenate(inputs)
        else:
            ids[node.name] = inputs[0]
            for other in inputs[1:]:
                for first, second in zip(inputs[0].tolist(), other.tolist(), strict=True):
                    parents[root(second)] = root(first)
    numbers = np.unique([root(index) for index in range(len(parents))], return_inverse=True)[1]
    return {name: numbers[channels] for name, channels in ids.items()}
