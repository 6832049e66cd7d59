"""A network as data: a list of nodes, each computed from earlier ones."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal, Self

Activation = Literal["linear", "relu", "leaky_relu", "elu", "hard_swish", "hard_sigmoid", "mish"]


@dataclass(frozen=True)
class Node:
    """One feature map, and how it is made: an operation, then an activation.

    Only a dense convolution mixes channels, and only `concat` moves them. In every other operation, channel i of the
    result depends on channel i of each input alone. `mean` leaves a single cell, which `multiply` takes as its second
    input and spreads over its first.
    """

    name: str
    op: Literal["input", "conv", "add", "concat", "upsample", "max_pool", "mean", "multiply"]
    inputs: tuple[str, ...]
    width: int  # channels
    stride: int  # image pixels per cell
    kernel: int = 1  # the side of the window of a convolution or a max pool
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

    def step(self, node: Node) -> int:
        """The cells of its input that a convolution or a max pool moves by."""
        return node.stride // self[node.inputs[0]].stride

    def flops(self, height: int, width: int) -> int:
        """The convolutions' operations on one image, a multiply-add counting as two."""
        total, pooled = 0, set[str]()
        for node in self.nodes:
            if node.op == "mean" or pooled.intersection(node.inputs[:1]):
                pooled.add(node.name)
            if node.op == "conv":
                fan_in = node.kernel**2 * (1 if node.depthwise else self[node.inputs[0]].width)
                cells = 1 if node.name in pooled else (height // node.stride) * (width // node.stride)
                total += 2 * fan_in * node.width * cells
        return total

    def trimmed(self) -> Self:
        """Without the nodes that no output depends on."""
        needed = set(self.outputs)
        for node in reversed(self.nodes):
            if node.name in needed:
                needed.update(node.inputs)
        return dataclasses.replace(self, nodes=tuple(node for node in self.nodes if node.name in needed))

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

    def conv(
        self, x: Node, width: float, kernel: int = 1, stride: int = 1, activation: Activation | None = None
    ) -> Node:
        """Convolution, batch norm and activation, by default the builder's. `width` is scaled, to a multiple of 8."""
        return self._normed(x, max(8, round(width * self.scale / 8) * 8), stride, activation, kernel=kernel)

    def depthwise(self, x: Node, kernel: int, stride: int = 1, activation: Activation | None = None) -> Node:
        """As `conv`, with one filter for each channel."""
        return self._normed(x, x.width, stride, activation, kernel=kernel, depthwise=True)

    def linear(self, x: Node, width: int, activation: Activation = "linear") -> Node:
        """A pointwise convolution with a bias, of exactly this width."""
        return self._node("conv", (x,), width, x.stride, activation=activation)

    def separable(self, x: Node, width: int, activation: Activation = "linear") -> Node:
        """A 3×3 depthwise convolution and then `linear`, neither with batch norm."""
        return self.linear(self._node("conv", (x,), x.width, x.stride, kernel=3, depthwise=True), width, activation)

    def squeeze_excite(self, x: Node) -> Node:
        """Each channel times a gate that is computed from all channels' means, through a quarter of the width."""
        hidden = self.linear(self._node("mean", (x,), x.width, x.stride), -(-x.width // 32) * 8, "relu")
        return self._node("multiply", (x, self.linear(hidden, x.width, "hard_sigmoid")), x.width, x.stride)

    def max_pool(self, x: Node, kernel: int, stride: int = 1) -> Node:
        return self._node("max_pool", (x,), x.width, x.stride * stride, kernel=kernel)

    def add(self, *parts: Node, activation: Activation = "linear") -> Node:
        return self._node("add", parts, parts[0].width, parts[0].stride, activation=activation)

    def concat(self, *parts: Node) -> Node:
        return self._node("concat", parts, sum(part.width for part in parts), parts[0].stride)

    def upsample(self, x: Node) -> Node:
        return self._node("upsample", (x,), x.width, x.stride // 2)

    def graph(self, outputs: list[Node]) -> Graph:
        return Graph(tuple(self.nodes), tuple(node.name for node in outputs))

    def _normed(self, x: Node, width: int, stride: int, activation: Activation | None, **settings: Any) -> Node:
        activation = activation or self.activation
        return self._node("conv", (x,), width, x.stride * stride, norm=True, activation=activation, **settings)

    def _node(self, op: Any, inputs: tuple[Node, ...], width: int, stride: int, **settings: Any) -> Node:
        names = tuple(node.name for node in inputs)
        self.nodes.append(Node(f"{self.prefix}{op}{len(self.nodes)}", op, names, width, stride, **settings))
        return self.nodes[-1]
