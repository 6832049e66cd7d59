"""All that training, evaluation, prediction and export know of a detector."""

from typing import Any, NamedTuple, Protocol, Self

import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jaxdet.geometry import Objects
from jaxdet.nets.graph import Graph
from jaxdet.nets.network import Variables


class LossDetails(NamedTuple):
    terms: dict[str, Array]  # the loss is their sum
    batch_stats: Any  # to replace those of the variables


class Objective(Protocol):
    """All that a training step needs: a hashable description whose methods are pure functions."""

    def __hash__(self) -> int: ...

    @property
    def backbone_layers(self) -> frozenset[str]:
        """The names, among the variables, of the layers that a frozen stage holds still."""

    def loss(
        self, variables: Variables, images: Array, labels: Objects, dtype: DTypeLike = jnp.float32
    ) -> tuple[Array, LossDetails]:
        """The loss of a batch. The network computes in `dtype`, geometry and losses in float32."""


class Detector(Objective, Protocol):
    """Images are [B, H, W, channels] from 0 to 255."""

    @property
    def channels(self) -> int:
        """3 for RGB, or 4 for a pair: RGB and infrared."""

    @property
    def shape(self) -> str:
        """What it finds of an object: "box", "quad" or "mask"."""

    @property
    def part_of(self) -> tuple[tuple[int, int], ...]:
        """Pairs of classes of which the first lies inside the second."""

    @property
    def graphs(self) -> dict[str, Graph]:
        """Those that can be pruned, by the names of their fields."""

    def flops(self, height: int, width: int) -> int:
        """The operations on one image of this size, but for those on each detection."""

    def init(self, key: Array) -> Variables:
        """Random variables."""

    def detect(self, variables: Variables, images: Array, min_score: Array | float) -> Objects:
        """Each image's detections, best first and then padding."""

    def folded(self, variables: Variables) -> tuple[Self, Variables]:
        """An equivalent that detects faster and no longer trains."""

    def to_json(self) -> dict[str, Any]:
        """This description, with its "kind"."""
