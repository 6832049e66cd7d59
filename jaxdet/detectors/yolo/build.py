"""A YOLO detector from its config and the labels that it is to learn."""

from collections.abc import Sequence
from typing import get_args

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxdet import geometry
from jaxdet.detectors.sizing import detection_capacity, width_scale
from jaxdet.detectors.yolo.coding import slot_width
from jaxdet.detectors.yolo.config import DecodeConfig, LossConfig, YoloConfig
from jaxdet.detectors.yolo.detector import Yolo
from jaxdet.detectors.yolo.refine import refiner_graph
from jaxdet.errors import require
from jaxdet.geometry import Objects
from jaxdet.geometry.seeding import Seeding
from jaxdet.nets.backbones import BACKBONES
from jaxdet.nets.graph import Builder, Node
from jaxdet.nets.necks import NECKS

_SMALLEST_CELLS, _LARGEST_PIXELS = 1.75, 230.0  # the sides of the ladder's first and last square
_PROBE_SIDE = 256
_FITTED_SIZES = 2000


def build_yolo(
    classes: int,
    labels: Sequence[Objects] = (),
    model: YoloConfig = YoloConfig(),
    loss: LossConfig = LossConfig(),
    decode: DecodeConfig = DecodeConfig(),
    backbone: nn.Module | None = None,
    crowd: int | None = None,
) -> Yolo:
    """`labels`, unpadded and in the network's pixels, give clustered anchors, part-in-whole relations and capacity.

    `crowd` is the most objects in one input, where the labels are of images larger than that.

    A `backbone` of your own, called as `backbone(images, train)`, returns feature maps from fine to coarse, each of
    half the side of the one before.
    """
    net = Builder(model.activation, width_scale(model.scale, model.backbone, model.neck))
    quads = model.shape != "box"
    features = (
        _inputs_from(backbone, net) if backbone else BACKBONES[model.backbone](net, net.input(3))[-model.levels :]
    )
    levels = NECKS[model.neck](net, features)
    anchors = _anchors(model, [level.stride for level in levels], labels)
    if loss.corner_order == "paper":
        anchors = np.asarray(geometry.paper_order(anchors))
    width = len(anchors) // len(levels) * slot_width(classes, quads)
    return Yolo(
        graph=net.graph([net.linear(level, width) for level in levels]),
        refiner=refiner_graph(Builder(model.activation, net.scale**0.5, "refine_"), not quads)
        if model.refine
        else None,
        shape="quad" if quads else "box",
        anchors=tuple(anchors.ravel().tolist()),
        reach=0.5 if loss.radius <= 0.5 else loss.radius + 0.75,
        part_of=geometry.find_parts(labels),
        max_detections=detection_capacity(labels, crowd),
        losses=loss,
        decoding=decode,
        backbone_end=features[-1].name,
        backbone=backbone,
    )


def anchor_fits(labels: Sequence[Objects], most: int) -> dict[str, list[float]]:
    """For each seeding, the labels' mean IoU with 1 to `most` clustered anchors."""
    sizes = np.random.default_rng(0).permutation(_sizes(labels))[:_FITTED_SIZES]
    return {
        name: [geometry.anchor_fit(sizes, geometry.cluster_anchors(sizes, k, seeding=name)) for k in range(1, most + 1)]
        for name in get_args(Seeding)
    }


def _sizes(labels: Sequence[Objects]) -> np.ndarray:
    boxes = np.concatenate([objects.boxes for objects in labels])
    return boxes[:, 2:] - boxes[:, :2]


def _inputs_from(backbone: nn.Module, net: Builder) -> list[Node]:
    probe = jnp.zeros((1, _PROBE_SIDE, _PROBE_SIDE, 3))
    maps, _ = jax.eval_shape(lambda: backbone.init_with_output(jax.random.key(0), probe, False))
    return [net.input(x.shape[-1], _PROBE_SIDE // x.shape[1]) for x in maps]


def _anchors(config: YoloConfig, strides: list[int], labels: Sequence[Objects]) -> np.ndarray:
    """[anchors, 4, 2], smallest first."""
    count = len(strides) * config.anchors_per_level
    if config.anchors == "ladder":
        sizes = np.geomspace(_SMALLEST_CELLS * strides[0], _LARGEST_PIXELS, count)[:, None].repeat(2, 1)
    else:
        require(any(objects.count for objects in labels), "anchors cannot be clustered without labels")
        sizes = geometry.cluster_anchors(_sizes(labels), count, seeding=config.anchor_seeding)
    shapes = geometry.quad_anchors(sizes)
    return shapes if config.anchors == "sheared" else shapes[::4]
