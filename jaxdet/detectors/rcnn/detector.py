"""Mask R-CNN: a main graph, the branches that read it, and how a pair of images enters."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal, Self

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jaxdet.detectors.inputs import standardise
from jaxdet.detectors.protocol import LossDetails
from jaxdet.detectors.rcnn import decode
from jaxdet.detectors.rcnn.branch import SLOT_WIDTH, Branch, Run, Seen
from jaxdet.detectors.rcnn.config import Pair, RcnnDecodeConfig, RcnnLossConfig
from jaxdet.detectors.rcnn.fusion import Fusion, FusionTrainer
from jaxdet.detectors.rcnn.losses import branch_terms
from jaxdet.errors import JaxdetError
from jaxdet.geometry import Objects
from jaxdet.nets.graph import Graph
from jaxdet.nets.network import Network, Variables, fold_batch_norm

_OBJECTNESS_PRIOR = -5.0  # a logit: nearly every anchor is background


@dataclass(frozen=True)
class Rcnn:
    """Meets `Detector`. Make one with `build_rcnn`. The variables of all its graphs lie side by side."""

    graph: Graph  # backbone, neck and proposal windows; the branches know its outputs by their places
    branches: tuple[Branch, ...]
    pair: Pair  # "visible" also stands for images that have no partner
    fusion: Fusion | None
    max_detections: int  # unless the decoding says otherwise
    losses: RcnnLossConfig
    decoding: RcnnDecodeConfig
    backbone_end: str  # the last of the graph's nodes that belongs to its backbone
    part_of: tuple[tuple[int, int], ...] = ()

    def init(self, key: Array) -> Variables:
        variables = self.fusion.init(key) if self.fusion else {"params": {}, "batch_stats": {}}
        heads = [head for branch in self.branches for head in branch.heads]
        for graph in self.graph, *heads:
            side = max(node.stride for node in graph.nodes)
            more = Network(graph).init(key, jnp.zeros((1, side, side, graph.nodes[0].width)))
            variables = {kind: layers | dict(more.get(kind, {})) for kind, layers in variables.items()}
        params = variables["params"]
        windows = [self.graph.outputs[i] for branch in self.branches for i in branch.windows]
        for name in *windows, *(head.outputs[0] for head in heads):
            params[name]["kernel"] /= 10
        for name in windows:
            params[name]["bias"] = params[name]["bias"].at[::SLOT_WIDTH].set(_OBJECTNESS_PRIOR)
        return variables

    def loss(
        self, variables: Variables, images: Array, labels: Objects, dtype: DTypeLike = jnp.float32
    ) -> tuple[Array, LossDetails]:
        chex.assert_shape(labels.boxes, (images.shape[0], None, 4))
        chex.assert_shape([labels.classes, labels.valid], labels.boxes.shape[:2])
        if self.shape == "mask":
            chex.assert_shape(labels.patches, (*labels.valid.shape, None, None))
        labels, variables = dataclasses.replace(labels, quads=None), dict(variables)

        def run(graph: Graph, inputs: Array) -> Any:
            outputs, updated = Network(graph).apply(variables, inputs.astype(dtype), True, mutable=["batch_stats"])
            variables.update(updated)
            return outputs

        views = self._views(run, variables, images)
        parts = [branch_terms(run, *each, labels, self.losses) for each in zip(self.branches, views, strict=True)]
        sums = jax.tree.map(lambda *values: sum(values), *parts)
        terms = {name: total / jnp.maximum(count, len(images)) for name, (total, count) in sums.items()}
        return jnp.stack(list(terms.values())).sum(), LossDetails(terms, variables["batch_stats"])

    def detect(self, variables: Variables, images: Array, min_score: Array | float) -> Objects:
        run, most = _predicting(variables), self.decoding.max_detections or self.max_detections
        views = self._views(run, variables, images)
        return decode.detections(run, self.branches, views, min_score, most, self.decoding)

    def proposals(self, variables: Variables, images: Array, count: int) -> Objects:
        """The first stage's best `count` boxes for each image, over all branches, with a class of 0."""
        return decode.propose(self._views(_predicting(variables), variables, images), count, 0.0, self.decoding)

    def fuse(self, variables: Variables, images: Array) -> Array:
        """Pairs [B, H, W, 4] of any size as the pictures [B, H, W, 3] that the detector sees, from 0 to 255."""
        if self.fusion is None:
            raise JaxdetError("this model has no fusion network")
        return self.fusion.fuse(variables, images)

    def folded(self, variables: Variables) -> tuple[Self, Variables]:
        def fold(graph: Graph) -> Graph:
            nonlocal variables
            graph, variables = fold_batch_norm(graph, variables)
            return graph

        branches = tuple(
            dataclasses.replace(x, box_head=fold(x.box_head), mask_head=x.mask_head and fold(x.mask_head))
            for x in self.branches
        )
        return dataclasses.replace(self, graph=fold(self.graph), branches=branches), variables

    def flops(self, height: int, width: int) -> int:
        return self.graph.flops(height, width) + (self.fusion.flops(height, width) if self.fusion else 0)

    def to_json(self) -> dict[str, Any]:
        return {"kind": "rcnn", **dataclasses.asdict(self)}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        return cls(
            Graph.from_json(fields["graph"]),
            tuple(map(Branch.from_json, fields["branches"])),
            fields["pair"],
            fields["fusion"] and Fusion.from_json(fields["fusion"]),
            fields["max_detections"],
            RcnnLossConfig(**fields["losses"]),
            RcnnDecodeConfig(**fields["decoding"]),
            fields["backbone_end"],
        )

    @property
    def channels(self) -> int:
        return 3 if self.pair == "visible" else 4

    @property
    def shape(self) -> Literal["box", "mask"]:
        return "box" if self.branches[0].mask_head is None else "mask"

    @property
    def graphs(self) -> dict[str, Graph]:
        return {"graph": self.graph}

    @property
    def backbone_layers(self) -> frozenset[str]:
        names = [node.name for node in self.graph.nodes]
        return frozenset(names[: names.index(self.backbone_end) + 1])

    @property
    def fixed_layers(self) -> frozenset[str]:
        """Those of the fusion network: `loss` gives them no gradient, and weight decay must leave them alone."""
        return self.fusion.layers if self.fusion else frozenset()

    @property
    def fusion_trainer(self) -> FusionTrainer | None:
        return FusionTrainer(self.fusion, self.losses.ssim_weight) if self.fusion else None

    def _views(self, run: Run, variables: Variables, images: Array) -> list[Seen]:
        chex.assert_shape(images, (None, None, None, {self.channels, 4}))
        for side in images.shape[1:3]:
            chex.assert_is_divisible(side, max(node.stride for node in self.graph.nodes))
        outputs = run(self.graph, self._entered(variables, images))
        return [branch.read(self.graph, outputs) for branch in self.branches]

    def _entered(self, variables: Variables, images: Array) -> Array:
        visible, infrared = images[..., :3], images[..., 3:]
        match self.pair:
            case "network":
                return standardise(self.fuse(jax.lax.stop_gradient(variables), images))
            case "average":
                return standardise((visible.astype(jnp.float32) + infrared) / 2)
            case "stack":
                return jnp.concatenate([standardise(visible), standardise(infrared)], -1)
            case "visible":
                return standardise(visible)
            case "infrared":
                return standardise(infrared).repeat(3, -1)


def _predicting(variables: Variables) -> Run:
    def run(graph: Graph, inputs: Array) -> Any:
        return Network(graph).apply(variables, inputs)

    return run
