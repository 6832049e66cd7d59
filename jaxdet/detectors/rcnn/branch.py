"""Proposal windows with the heads that they feed. Mask R-CNN has one such branch, and SD-RPN three."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdet.detectors.rcnn import coding
from jaxdet.detectors.yolo.coding import Layout, flatten
from jaxdet.geometry.roi_align import Pyramid, Reduction, pyramid_align
from jaxdet.nets.graph import Graph

Run = Callable[[Graph, Array], list[Array]]  # a graph's outputs, with the detector's variables

BOX_BINS, MASK_BINS = 7, 14
SLOT_WIDTH = 5  # an anchor's score and moves
BEFORE_CLASSES = 5  # the box head's outputs start with the moves and the background's logit

_MOST_CELLS_PER_SAMPLE = 2
_UNIT_SQUARE = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]], np.float32)


class Seen(NamedTuple):
    """What a branch reads of the main graph's outputs for a batch."""

    raw: Array  # [B, slots, SLOT_WIDTH]
    layout: Layout
    pyramid: Pyramid


@dataclass(frozen=True)
class Branch:
    windows: tuple[int, ...]  # the outputs of the main graph that propose
    anchors: tuple[float, ...]  # [windows, anchors per window, width and height], flattened
    levels: tuple[int, ...]  # the outputs that the heads read, finest first
    least_size: float | None  # of the labels that it learns to propose
    most_size: float | None
    pooling: Reduction
    samples: int
    context: float
    box_head: Graph
    mask_head: Graph | None

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        lists = {name: tuple(fields[name]) for name in ("windows", "anchors", "levels")}
        heads = {name: fields[name] and Graph.from_json(fields[name]) for name in ("box_head", "mask_head")}
        merged: dict[str, Any] = fields | lists | heads
        return cls(**merged)

    @property
    def heads(self) -> tuple[Graph, ...]:
        return (self.box_head,) if self.mask_head is None else (self.box_head, self.mask_head)

    @property
    def anchor_sides(self) -> np.ndarray:
        """[windows, anchors per window, 2]."""
        return np.array(self.anchors, np.float32).reshape(len(self.windows), -1, 2)

    def owns(self, boxes: Array) -> Array:
        size = coding.size_of(boxes)
        return (size >= (self.least_size or 0)) & (size < (self.most_size or np.inf))

    def read(self, graph: Graph, outputs: Sequence[Array]) -> Seen:
        strides = np.array([graph[name].stride for name in graph.outputs])
        maps, quads = [outputs[i] for i in self.windows], self.anchor_sides[:, :, None] * _UNIT_SQUARE
        layout = Layout(quads, strides[list(self.windows)], np.array([x.shape[2:0:-1] for x in maps]))
        pyramid = Pyramid.of([outputs[i].astype(jnp.float32) for i in self.levels], [strides[i] for i in self.levels])
        return Seen(flatten(maps, quads.shape[1]), layout, pyramid)

    def judge(self, run: Run, pyramid: Pyramid, boxes: Array) -> tuple[Array, Array]:
        """For regions [B, N, 4]: their moves, and the logits of the background and then of each class."""
        centres, sides = coding.centres_and_sides(boxes)
        x = self._pool(pyramid, coding.around(centres, sides * (1 + self.context)), BOX_BINS)
        if self.box_head.nodes[0].width != x.shape[-1]:  # a head that starts with a dense layer
            x = x.reshape(-1, 1, 1, self.box_head.nodes[0].width)
        outputs = run(self.box_head, x)[0].reshape(*boxes.shape[:2], -1)
        return outputs[..., :4], outputs[..., 4:]

    def outline(self, run: Run, pyramid: Pyramid, boxes: Array, classes: Array) -> Array:
        """For regions [B, N, 4] and their classes, the logits of their masks [B, N, 28, 28]."""
        assert self.mask_head is not None
        # The last layer is a 2×2 deconvolution: each bin holds its four pixels, for every class.
        x = run(self.mask_head, self._pool(pyramid, boxes, MASK_BINS))[0]
        x = x.reshape(*classes.shape, 4 * MASK_BINS**2, x.shape[-1] // 4)
        x = (x * jax.nn.one_hot(classes, x.shape[-1])[:, :, None]).sum(-1)
        x = x.reshape(*classes.shape, MASK_BINS, MASK_BINS, 2, 2).swapaxes(3, 4)
        return x.reshape(*classes.shape, 2 * MASK_BINS, 2 * MASK_BINS)

    def _pool(self, pyramid: Pyramid, boxes: Array, bins: int) -> Array:
        """[B × N, bins, bins, C], each from the finest level on which its samples are at most two cells apart."""
        limits = _MOST_CELLS_PER_SAMPLE * bins * self.samples * pyramid.strides[:-1]
        levels = (coding.size_of(boxes)[..., None] >= limits[None, None]).sum(-1)

        def one_image(cells: Array, boxes: Array, levels: Array) -> Array:
            return pyramid_align(pyramid._replace(cells=cells), boxes, levels, bins, self.samples, self.pooling)

        return jax.vmap(one_image)(pyramid.cells, boxes, levels).reshape(-1, bins, bins, pyramid.cells.shape[-1])
