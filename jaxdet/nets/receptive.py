"""How much of the image a cell of a feature map sees."""

import math

from jaxdet.nets.graph import Graph


def theoretical_field(graph: Graph, name: str, window: int = 1) -> int:
    """The side in pixels of all that can reach a square of `window` cells of this node, along its widest path.

    The gates of squeeze-excite, which see the whole image, are left out.
    """
    fields: dict[str, int] = {}
    for node in graph.nodes:
        inputs = node.inputs[:1] if node.op == "multiply" else node.inputs
        fields[node.name] = max((fields[x] + (node.kernel - 1) * graph[x].stride for x in inputs), default=node.stride)
    return fields[name] + (window - 1) * graph[name].stride


def modified_field(graph: Graph, name: str, window: int = 1) -> float:
    """The part of that side which has a real effect: 1 / √p of it, after p halvings of the image."""
    return theoretical_field(graph, name, window) / math.sqrt(max(math.log2(graph[name].stride), 1))
