"""Pruning a detector to a budget."""

import bisect
import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import numpy as np

from jaxdet.compress.channels import Masks, analyse
from jaxdet.compress.surgery import narrowed, remove_blocks, remove_channels, residual_blocks
from jaxdet.detectors.protocol import Detector
from jaxdet.errors import require
from jaxdet.nets.graph import Graph
from jaxdet.nets.network import Variables, count_parameters

Pruned = TypeVar("Pruned", bound=Detector)


@dataclass(frozen=True)
class Budget:
    """The most that is kept, as shares of the model that is pruned. All that are given hold."""

    channels: float | None = None
    """Of the channels that have batch norm."""
    parameters: float | None = None
    """Of the parameters."""
    flops: float | None = None
    """Of the operations on one image."""
    blocks: float | None = None
    """Of the residual blocks, which go whole and before any channel."""

    def __post_init__(self) -> None:
        for name, share in self.shares.items():
            require(0 <= share <= 1, f"the share of {name} to keep must be from 0 to 1, not {share}")

    @property
    def shares(self) -> dict[str, float]:
        return {name: share for name, share in vars(self).items() if share is not None}


def prune(
    detector: Pruned,
    variables: Variables,
    budget: Budget,
    canvas: tuple[int, int] = (640, 640),
    multiple: int = 8,
    relative: bool = True,
) -> tuple[Pruned, Variables]:
    """Remove the blocks of least mean |γ|, then the channels under the lowest threshold on |γ| that meets the budget.

    A cut layer's width is a `multiple`, and at least that: a budget that this puts out of reach is met as nearly as
    it can be. FLOPs are counted on the `canvas`. With `relative`, |γ| is in units of its layer's root mean square.
    """
    variables = jax.device_get(variables)
    graph = whole_graph(detector)
    others = count_parameters(variables) - _parameters(graph)

    def sizes(candidate: Graph) -> dict[str, int]:
        return {
            "channels": sum(node.width for node in candidate.nodes if node.norm),
            "parameters": others + _parameters(candidate),
            "flops": _with_graph(detector, candidate).flops(*canvas),
        }

    limits = {name: budget.shares.get(name, 1) * size for name, size in sizes(graph).items()}
    if budget.blocks is not None:
        graph, variables = remove_blocks(graph, variables, _weakest_blocks(graph, variables, budget.blocks))
    channels = analyse(graph, variables).relative() if relative else analyse(graph, variables)
    thresholds = [-1.0, *np.unique(channels.scores)]

    def lowest(masks: Callable[[float], Masks], *names: str) -> float:
        def fits(threshold: float) -> bool:
            found = sizes(narrowed(graph, masks(threshold)))
            return all(found[name] <= limits[name] for name in names)

        return thresholds[bisect.bisect_left(thresholds, True, hi=len(thresholds) - 1, key=fits)]

    # Only the main graph's operations count, so their budget must not cut a refiner.
    main = {node.name for node in detector.graphs["graph"].nodes}
    for_flops = lowest(lambda threshold: channels.kept(threshold, multiple), "flops")

    def kept(threshold: float) -> Masks:
        stricter = channels.kept(max(threshold, for_flops), multiple)
        return {name: stricter[name] if name in main else x for name, x in channels.kept(threshold, multiple).items()}

    graph, variables = remove_channels(graph, variables, kept(lowest(kept, "channels", "parameters")))
    return _with_graph(detector, graph), variables


def whole_graph(detector: Detector) -> Graph:
    """The detector's prunable graphs side by side, so that one threshold serves all."""
    graphs = detector.graphs.values()
    return Graph(sum((graph.nodes for graph in graphs), ()), sum((graph.outputs for graph in graphs), ()))


def _with_graph(detector: Any, whole: Graph) -> Any:
    def part(old: Graph) -> Graph:
        names = {node.name for node in old.nodes}
        return Graph(tuple(node for node in whole.nodes if node.name in names), old.outputs)

    return dataclasses.replace(detector, **{field: part(graph) for field, graph in detector.graphs.items()})


def _weakest_blocks(graph: Graph, variables: Variables, kept_share: float) -> list[str]:
    blocks = residual_blocks(graph)
    ranked = sorted(blocks, key=lambda add: np.abs(variables["params"][blocks[add][-1].name]["scale"]).mean())
    return ranked[: len(ranked) - int(kept_share * len(ranked) + 1e-6)]


def _parameters(graph: Graph) -> int:
    widths = {node.name: node.width for node in graph.nodes}
    return sum(
        node.width * (node.kernel**2 * (1 if node.depthwise else widths[node.inputs[0]]) + 1 + node.norm)
        for node in graph.nodes
        if node.op == "conv"
    )
