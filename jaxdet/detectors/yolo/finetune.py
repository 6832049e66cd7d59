"""Giving a trained YOLO other classes."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jaxdet.detectors.yolo.coding import slot_width
from jaxdet.detectors.yolo.detector import Yolo
from jaxdet.nets.graph import Graph
from jaxdet.nets.network import Variables


def adapt(detector: Yolo, variables: Variables, known: Sequence[int | None]) -> tuple[Yolo, Variables]:
    """`known` holds each new class's old index, or None for one that starts from zero. All else is kept."""
    graph, per_level = detector.graph, detector.anchor_quads.shape[1]
    shared = slot_width(0, detector.shape == "quad")
    columns = [*range(shared), *(-1 if index is None else shared + index for index in known)]

    def rearrange(x: np.ndarray) -> np.ndarray:
        slots = x.reshape(*x.shape[:-1], per_level, -1)
        with_zero = np.concatenate([slots, np.zeros_like(slots[..., :1])], -1)
        return with_zero[..., columns].reshape(*x.shape[:-1], -1)

    heads = {name: {key: rearrange(x) for key, x in variables["params"][name].items()} for name in graph.outputs}
    width = per_level * len(columns)
    nodes = tuple(dataclasses.replace(node, width=width) if node.name in heads else node for node in graph.nodes)
    adapted = dataclasses.replace(detector, graph=Graph(nodes, graph.outputs))
    return adapted, variables | {"params": variables["params"] | heads}
