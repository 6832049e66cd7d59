"""Cutting channels and residual blocks out of a graph. What they gave as a constant moves into their readers."""

import dataclasses
from collections.abc import Collection

import jax
import numpy as np

from jaxdet.compress.channels import Masks, activate, mixes, signals
from jaxdet.nets.graph import Graph, Node
from jaxdet.nets.network import Variables


def narrowed(graph: Graph, kept: Masks) -> Graph:
    return Graph(tuple(dataclasses.replace(x, width=int(kept[x.name].sum())) for x in graph.nodes), graph.outputs)


def remove_channels(graph: Graph, variables: Variables, kept: Masks) -> tuple[Graph, Variables]:
    """`kept` is from `Channels.kept`. Variables of other graphs pass through."""
    found, variables = signals(graph, variables), _copied(variables)
    for node in graph.nodes:
        if node.op != "conv":
            continue
        layer, read = variables["params"][node.name], kept[node.inputs[0]]
        if mixes(node):
            _absorb(variables, node, np.where(read, 0, found[node.inputs[0]].constant))
            layer["kernel"] = layer["kernel"].compress(read, 2)
        for arrays in layer, variables["batch_stats"].get(node.name, {}):
            arrays |= {name: x.compress(kept[node.name], -1) for name, x in arrays.items() if x.ndim}
    return narrowed(graph, kept), variables


def residual_blocks(graph: Graph) -> dict[str, list[Node]]:
    """By the name of its `add`, each branch that leaves a map and returns to it, and that nothing else reads."""
    blocks = {}
    for index, add in enumerate(graph.nodes):
        if add.op != "add" or len(add.inputs) != 2:
            continue
        for skip, end in add.inputs, add.inputs[::-1]:
            start, wanted, branch = graph.nodes.index(graph[skip]), {end}, list[Node]()
            for node in reversed(graph.nodes[start + 1 : index]):
                if node.name in wanted:
                    wanted.update(node.inputs)
                    branch.insert(0, node)
            names = {node.name for node in branch}
            outside = {name for node in graph.nodes if node.name not in {*names, add.name} for name in node.inputs}
            if branch and graph[end].norm and wanted == {*names, skip} and not names & {*outside, *graph.outputs}:
                blocks[add.name] = branch
    return blocks


def remove_blocks(graph: Graph, variables: Variables, adds: Collection[str]) -> tuple[Graph, Variables]:
    """Each of these adds keeps its name and its one other input.

    A branch's constant reaches the convolutions after it, unless an activation or a gate lies between.
    """
    blocks, variables = residual_blocks(graph), _copied(variables)
    gone = {node.name for name in adds for node in blocks[name]}
    owed: dict[str, np.ndarray] = {}  # what each map now lacks
    nodes = []
    for node in (node for node in graph.nodes if node.name not in gone):
        node = dataclasses.replace(node, inputs=tuple(name for name in node.inputs if name not in gone))
        lacks = [owed[name] for name in node.inputs]
        if node.name in adds:
            end = blocks[node.name][-1]
            lacks.append(activate(end, variables["params"][end.name]["bias"]))
        if node.op == "conv":
            _absorb(variables, node, lacks[0])
        if node.op in ("input", "conv", "multiply") or node.activation != "linear":
            owed[node.name] = np.zeros(node.width)
        else:
            owed[node.name] = np.concatenate(lacks) if node.op == "concat" else np.sum(lacks, 0)
        nodes.append(node)
    left = {kind: {name: x for name, x in layers.items() if name not in gone} for kind, layers in variables.items()}
    return Graph(tuple(nodes), graph.outputs), left


def _absorb(variables: Variables, node: Node, constants: np.ndarray) -> None:
    """Make a convolution give what it would if these constants were added to its input."""
    if not constants.any():
        return
    layer, constants = variables["params"][node.name], constants.astype(np.float32)
    weights = layer["kernel"].sum((0, 1))
    shift = constants * weights[0] if node.depthwise else constants @ weights
    if node.norm:
        running = variables["batch_stats"][node.name]
        running["mean"] = running["mean"] - shift
    else:
        layer["bias"] = layer["bias"] + shift


def _copied(variables: Variables) -> Variables:
    """New dictionaries around the same arrays, on the host."""
    return jax.tree.map(np.asarray, {"batch_stats": {}} | variables)
