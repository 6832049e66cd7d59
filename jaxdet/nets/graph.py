"""A network as data: a list of nodes, each computed from earlier ones."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal, Self

Activation = Literal["linear", "relu", "leaky_relu", "hard_swish"]


@dataclass(frozen=True)
class Node:
    """One feature map, and how it is made."""

    name: str
    op: Literal["input", "conv", "add", "concat", "upsample"]
    inputs: tuple[str, ...]
    width: int  # channels
    stride: int  # image pixels per cell
    kernel: int = 1
    depthwise: bool = False
    norm: bool = False  # a convolution has either batch norm or a plain bias
    activation: Activation = "linear"


@dataclass(frozen=True)
class Graph:
    """Nodes in the order of their computation, and the names of those that the network returns."""

    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]

    def __getitem__(self, name: str) -> Node:
        return next(node for node in self.nodes if node.name == name)

    def flops(self, height: int, width: int) -> int:
        """The convolutions' operations on one image, a multiply-add counting as two."""
        total = 0
        for node in self.nodes:
            if node.op == "conv":
                fan_in = node.kernel**2 * (1 if node.depthwise else self[node.inputs[0]].width)
                total += 2 * fan_in * node.width * (height // node.stride) * (width // node.stride)
        return total

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        nodes = tuple(Node(**node | {"inputs": tuple(node["inputs"])}) for node in fields["nodes"])
        return cls(nodes, tuple(fields["outputs"]))


class Builder:
    """Collects the nodes that a backbone, a neck and a head ask for."""

    def __init__(self, activation: Activation, scale: float = 1.0, prefix: str = "") -> None:
        self.activation = activation
        self.scale = scale
        self.prefix = prefix  # of the names, for graphs that share their variables' dictionary
        self.nodes: list[Node] = []

    def input(self, width: int, stride: int = 1) -> Node:
        return self._node("input", (), width, stride)

    def conv(self, x: Node, width: int, kernel: int = 1, stride: int = 1) -> Node:
        """Convolution, batch norm and activation. `width` is scaled, to a multiple of 8."""
        width = max(8, round(width * self.scale / 8) * 8)
        return self._node("conv", (x,), width, x.stride * stride, kernel=kernel, norm=True, activation=self.activation)

    def linear(self, x: Node, width: int) -> Node:
        """A pointwise convolution with a bias, of exactly this width."""
        return self._node("conv", (x,), width, x.stride)

    def add(self, *parts: Node) -> Node:
        return self._node("add", parts, parts[0].width, parts[0].stride)

    def concat(self, *parts: Node) -> Node:
        return self._node("concat", parts, sum(part.width for part in parts), parts[0].stride)

    def upsample(self, x: Node) -> Node:
        return self._node("upsample", (x,), x.width, x.stride // 2)

    def graph(self, outputs: list[Node]) -> Graph:
        return Graph(tuple(self.nodes), tuple(node.name for node in outputs))

    def _node(self, op: Any, inputs: tuple[Node, ...], width: int, stride: int, **settings: Any) -> Node:
        names = tuple(node.name for node in inputs)
        self.nodes.append(Node(f"{self.prefix}{op}{len(self.nodes)}", op, names, width, stride, **settings))
        return self.nodes[-1]
