"""A YOLO detector from its config and the labels that it is to learn."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxdet import geometry
from jaxdet.detectors.yolo.coding import slot_width
from jaxdet.detectors.yolo.config import DecodeConfig, LossConfig, YoloConfig
from jaxdet.detectors.yolo.detector import Yolo
from jaxdet.detectors.yolo.refine import refiner_graph
from jaxdet.errors import require
from jaxdet.geometry import Objects
from jaxdet.nets.backbones import BACKBONES
from jaxdet.nets.graph import Builder, Node
from jaxdet.nets.necks import NECKS

_LADDER = 14.0, 230.0  # the sides, in pixels, of the smallest and the largest square anchor
_ACCELERATOR_SCALE = 4.0
_PROBE_SIDE = 256


def build_yolo(
    classes: int,
    labels: Sequence[Objects] = (),
    model: YoloConfig = YoloConfig(),
    loss: LossConfig = LossConfig(),
    decode: DecodeConfig = DecodeConfig(),
    backbone: nn.Module | None = None,
) -> Yolo:
    """`labels`, unpadded and in the network's pixels, give clustered anchors, part-in-whole relations and capacity.

    A `backbone` of your own, called as `backbone(images, train)`, returns feature maps from fine to coarse, each of
    half the side of the one before.
    """
    grows = model.backbone == "compact" and jax.default_backend() != "cpu"
    net = Builder(model.activation, model.scale or (_ACCELERATOR_SCALE if grows else 1.0))
    quads = model.shape != "box"
    features = _inputs_from(backbone, net) if backbone else BACKBONES[model.backbone](net, net.input(3))[-model.levels :]
    levels = NECKS[model.neck](net, features)
    anchors = _anchors(model, len(levels), labels)
    if loss.corner_order == "paper":
        anchors = np.asarray(geometry.paper_order(anchors))
    width = len(anchors) // len(levels) * slot_width(classes, quads)
    return Yolo(
        graph=net.graph([net.linear(level, width) for level in levels]),
        refiner=refiner_graph(Builder(model.activation, net.scale**0.5, "refine_")) if model.refine and quads else None,
        shape="quad" if quads else "box",
        anchors=tuple(anchors.ravel().tolist()),
        reach=0.5 if loss.radius <= 0.5 else loss.radius + 0.75,
        part_of=geometry.find_parts(labels),
        max_detections=max([50] + [3 * len(objects.valid) for objects in labels]),
        losses=loss,
        decoding=decode,
        backbone=backbone,
    )


def _inputs_from(backbone: nn.Module, net: Builder) -> list[Node]:
    probe = jnp.zeros((1, _PROBE_SIDE, _PROBE_SIDE, 3))
    maps, _ = jax.eval_shape(lambda: backbone.init_with_output(jax.random.key(0), probe, False))
    return [net.input(x.shape[-1], _PROBE_SIDE // x.shape[1]) for x in maps]


def _anchors(config: YoloConfig, levels: int, labels: Sequence[Objects]) -> np.ndarray:
    """[anchors, 4, 2], smallest first."""
    count = levels * config.anchors_per_level
    if config.anchors == "ladder":
        sizes = np.geomspace(*_LADDER, count)[:, None].repeat(2, 1)
    else:
        require(any(objects.count for objects in labels), "anchors cannot be clustered without labels")
        boxes = np.concatenate([objects.boxes for objects in labels])
        sizes = geometry.cluster_anchors(boxes[:, 2:] - boxes[:, :2], count)
    shapes = geometry.quad_anchors(sizes)
    return shapes if config.anchors == "sheared" else shapes[::4]
