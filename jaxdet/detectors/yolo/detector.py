"""The YOLO detector: a network, its anchors and its switches."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxdet.detectors.inputs import standardise
from jaxdet.detectors.protocol import LossDetails
from jaxdet.detectors.yolo import coding, decode, refine
from jaxdet.detectors.yolo.config import DecodeConfig, LossConfig
from jaxdet.detectors.yolo.losses import Attempts, image_loss
from jaxdet.detectors.yolo.refine_losses import refinement_losses
from jaxdet.errors import require
from jaxdet.geometry import Objects
from jaxdet.nets.graph import Graph, Node
from jaxdet.nets.network import Network, Variables, fold_batch_norm

_OBJECTNESS_PRIOR = -5.0  # a logit: nearly every slot is background


class Attempt(NamedTuple):
    """What a detector made of a labelled batch."""

    terms: dict[str, Array]
    batch_stats: Any
    features: list[Array]  # the maps that the heads read
    raw: Array  # [B, slots, numbers]
    attempts: Attempts


@dataclass(frozen=True)
class Yolo:
    """Meets `Detector`. Make one with `build_yolo`."""

    graph: Graph
    refiner: Graph | None  # its variables lie beside the graph's
    shape: Literal["box", "quad"]
    anchors: tuple[float, ...]  # [levels, anchors per level, 4, 2], flattened
    reach: float  # how many cells a box's centre can be from its slot's
    part_of: tuple[tuple[int, int], ...]
    max_detections: int  # unless the decoding says otherwise
    losses: LossConfig
    decoding: DecodeConfig
    backbone_end: str | None = None  # the last of the graph's nodes that belongs to its backbone
    backbone: nn.Module | None = None
    channels: ClassVar[int] = 3

    def init(self, key: Array) -> Variables:
        side = max(node.stride for node in self.graph.nodes)
        variables = dict(self._network.init(key, jnp.zeros((1, side, side, 3))))
        for name in self.graph.outputs:
            head = variables["params"][name]
            bias = head["bias"].reshape(self.anchor_quads.shape[1], -1).at[:, 0].set(_OBJECTNESS_PRIOR)
            variables["params"][name] = {"kernel": head["kernel"] / 10, "bias": bias.ravel()}
        if self.refiner is not None:
            more = Network(self.refiner).init(
                key, jnp.zeros((1, refine.SIDE, refine.SIDE, self.refiner.nodes[0].width))
            )
            more["params"][self.refiner.outputs[0]]["kernel"] /= 10
            variables = {kind: variables[kind] | more[kind] for kind in variables}
        return variables

    def loss(
        self, variables: Variables, images: Array, labels: Objects, dtype: DTypeLike = jnp.float32
    ) -> tuple[Array, LossDetails]:
        terms, batch_stats, *_ = self.attempt(variables, images, labels, dtype)
        return jnp.stack(list(terms.values())).sum(), LossDetails(terms, batch_stats)

    def attempt(
        self, variables: Variables, images: Array, labels: Objects, dtype: DTypeLike = jnp.float32, train: bool = True
    ) -> Attempt:
        chex.assert_shape(labels.boxes, (images.shape[0], None, 4))
        chex.assert_shape([labels.classes, labels.valid], labels.boxes.shape[:2])
        if self.shape == "quad":
            chex.assert_shape(labels.quads, (*labels.valid.shape, 4, 2))
        else:
            labels = dataclasses.replace(labels, quads=None)
        layout = self._layout(images)
        variables = dict(variables)

        def run(network: Network, inputs: Array) -> Any:
            outputs, updated = network.apply(variables, inputs.astype(dtype), train, mutable=["batch_stats"])
            variables.update(updated)
            return outputs

        levels, read = len(self.graph.outputs), tuple(node.name for node in self.feature_nodes)
        maps = run(Network(Graph(self.graph.nodes, self.graph.outputs + read), self.backbone), standardise(images))
        raw = coding.flatten(maps[:levels], layout.anchors.shape[1])
        each = functools.partial(image_loss, layout=layout, reach=self.reach, config=self.losses)
        sums, attempts = jax.vmap(each)(raw, labels)
        terms = {name: term.sum() / jnp.maximum(attempts.taken.sum(), len(raw)) for name, term in sums.items()}
        if (refiner := self.refiner) is not None:
            locate = lambda patches: run(Network(refiner), patches)[0]  # noqa: E731
            terms |= refinement_losses(locate, images, raw, labels, attempts, layout, self.reach)
        return Attempt(terms, variables.get("batch_stats"), maps[levels:], raw, attempts)

    def detect(self, variables: Variables, images: Array, min_score: Array | float) -> Objects:
        layout, most = self._layout(images), self.decoding.max_detections or self.max_detections

        def one_image(raw: Array) -> Objects:
            candidates = decode.best_candidates(raw, layout, self.reach, self.shape == "quad", most)
            return decode.select(candidates, min_score, most, self.part_of, self.decoding)

        maps: Any = self._network.apply(variables, standardise(images))
        found = jax.vmap(one_image)(coding.flatten(maps, layout.anchors.shape[1]))
        if self.refiner is None:
            return found
        locate: Any = functools.partial(Network(self.refiner).apply, variables)
        found = refine.refine_detections(lambda patches: locate(patches)[0], images, found, self.decoding.refined_share)
        return jax.vmap(lambda image: decode.best_first(image, min_score))(found)

    def folded(self, variables: Variables) -> tuple[Self, Variables]:
        graph, variables = fold_batch_norm(self.graph, variables)
        refiner, variables = fold_batch_norm(self.refiner, variables) if self.refiner else (None, variables)
        return dataclasses.replace(self, graph=graph, refiner=refiner), variables

    def to_json(self) -> dict[str, Any]:
        require(self.backbone is None, "a detector with a Flax backbone of your own is code, and cannot be saved")
        fields = dataclasses.asdict(self)
        del fields["backbone"]
        return {"kind": "yolo", **fields}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        return cls(
            Graph.from_json(fields["graph"]),
            fields["refiner"] and Graph.from_json(fields["refiner"]),
            fields["shape"],
            tuple(fields["anchors"]),
            fields["reach"],
            tuple((part, whole) for part, whole in fields["part_of"]),
            fields["max_detections"],
            LossConfig(**fields["losses"]),
            DecodeConfig(**fields["decoding"]),
            fields.get("backbone_end"),
        )

    @property
    def backbone_layers(self) -> frozenset[str]:
        names = [node.name for node in self.graph.nodes]
        return frozenset(names[: names.index(self.backbone_end) + 1] if self.backbone_end else ())

    @property
    def graphs(self) -> dict[str, Graph]:
        return {"graph": self.graph} | ({"refiner": self.refiner} if self.refiner else {})

    def flops(self, height: int, width: int) -> int:
        return self.graph.flops(height, width)

    @property
    def feature_nodes(self) -> list[Node]:
        """Those that the heads read."""
        return [self.graph[self.graph[name].inputs[0]] for name in self.graph.outputs]

    @property
    def _network(self) -> Network:
        return Network(self.graph, self.backbone)

    @property
    def anchor_quads(self) -> np.ndarray:
        """[levels, anchors per level, 4, 2]."""
        return np.array(self.anchors, np.float32).reshape(len(self.graph.outputs), -1, 4, 2)

    def _layout(self, images: Array) -> coding.Layout:
        chex.assert_rank(images, 4)
        strides = np.array([self.graph[name].stride for name in self.graph.outputs])
        for side in images.shape[1:3]:
            chex.assert_is_divisible(side, int(strides.max()))
        return coding.Layout(self.anchor_quads, strides, np.array([images.shape[2:0:-1]]) // strides[:, None])
