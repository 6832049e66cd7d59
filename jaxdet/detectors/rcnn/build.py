"""Mask R-CNN from its config and the labels that it is to learn."""

from collections.abc import Sequence

import numpy as np

from jaxdet.detectors.rcnn.branch import BEFORE_CLASSES, BOX_BINS, SLOT_WIDTH, Branch
from jaxdet.detectors.rcnn.config import RcnnConfig, RcnnDecodeConfig, RcnnLossConfig
from jaxdet.detectors.rcnn.detector import Rcnn
from jaxdet.detectors.rcnn.fusion import build_fusion
from jaxdet.detectors.rcnn.windows import size_windows
from jaxdet.detectors.sizing import detection_capacity, width_scale
from jaxdet.errors import require
from jaxdet.geometry import Objects
from jaxdet.nets import compact, necks
from jaxdet.nets.backbones import BACKBONES
from jaxdet.nets.graph import Builder, Graph, Node

_SHARED_SIZES = 1.2  # a size branch also learns labels this factor beyond its limits, so that none falls between two


def build_rcnn(
    classes: int,
    labels: Sequence[Objects] = (),
    model: RcnnConfig = RcnnConfig(),
    loss: RcnnLossConfig = RcnnLossConfig(),
    decode: RcnnDecodeConfig = RcnnDecodeConfig(),
    crowd: int | None = None,
    paired: bool = False,
    masks: bool = True,
) -> Rcnn:
    """`labels`, unpadded, give the capacity; or `crowd` does, the most objects in one input.

    `paired` and `masks` say what the data has. Without infrared there is no fusion, and without masks no mask head.
    """
    require(paired or model.pair != "infrared", "model.pair is 'infrared', but the data has no infrared images")
    pair = model.pair if paired else "visible"
    net = Builder(model.activation, width_scale(model.scale, model.backbone, model.neck))
    features = BACKBONES[model.backbone](net, net.input(4 if pair == "stack" else 3))
    levels = (necks.fpn if model.neck == "fpn" else compact.neck)(net, features, model.width)
    levels = necks.bottom_up(net, levels) if model.bottom_up else levels
    outputs: list[Node] = []

    def output(nodes: list[Node]) -> tuple[int, ...]:
        outputs.extend(nodes)
        return tuple(range(len(outputs) - len(nodes), len(outputs)))

    def branch(
        name: str, windows: list[Node], sizes: np.ndarray, maps: list[Node], least: float | None, most: float | None
    ) -> Branch:
        ratios = np.sqrt(model.anchor_ratios)
        anchors = (sizes[..., None, None] * np.stack([ratios, 1 / ratios], -1)).reshape(len(windows), -1, 2)
        width = maps[0].width
        box_net, mask_net = (Builder(model.activation, net.scale**0.5, f"{name}{part}_") for part in ("box", "mask"))
        return Branch(
            windows=output([net.linear(x, anchors.shape[1] * SLOT_WIDTH) for x in windows]),
            anchors=tuple(anchors.ravel().tolist()),
            levels=output([x if x.width == width else net.conv(x, width / net.scale) for x in maps]),
            least_size=least and least / _SHARED_SIZES,
            most_size=most and most * _SHARED_SIZES,
            pooling=model.pooling,
            samples=model.pooling_samples,
            context=model.context,
            box_head=_box_head(box_net, width, classes, model),
            mask_head=_mask_head(mask_net, width, classes, model) if masks and model.masks else None,
        )

    if model.sd_rpn:
        branches, limits = [], (None, *model.size_limits, None)
        plans = size_windows(net.graph(features), [x.name for x in features], model)
        for i, (name, plan) in enumerate(zip(("small_", "medium_", "large_"), plans, strict=True)):
            windows = [net.conv(levels[i], model.width, window.side, window.stride) for window in plan]
            sizes = np.array([window.sizes for window in plan])
            branches.append(branch(name, windows, sizes, [levels[i]], limits[i], limits[i + 1]))
    else:
        windows = [net.conv(x, model.width, 3) for x in levels] if model.neck == "fpn" else levels
        sizes = np.geomspace(*model.anchor_range, len(levels) * model.anchor_scales)
        branches = [branch("", windows, sizes, levels, None, None)]

    return Rcnn(
        graph=net.graph(outputs).trimmed(),
        branches=tuple(branches),
        pair=pair,
        fusion=build_fusion(model) if pair == "network" else None,
        max_detections=detection_capacity(labels, crowd),
        losses=loss,
        decoding=decode,
        backbone_end=features[-1].name,
    )


def _box_head(net: Builder, width: int, classes: int, model: RcnnConfig) -> Graph:
    if model.box_conv:
        x, side = net.conv(net.input(width), model.box_conv, 3, stride=2), (BOX_BINS + 1) // 2
    else:
        x, side = net.input(BOX_BINS**2 * width), 1
    for dense in model.box_widths:
        x, side = net.conv(x, dense, side, stride=side), 1
    return net.graph([net.linear(x, BEFORE_CLASSES + classes)])


def _mask_head(net: Builder, width: int, classes: int, model: RcnnConfig) -> Graph:
    x = net.input(width)
    for hidden in model.mask_widths:
        x = net.conv(x, hidden, 3)
    return net.graph([net.linear(x, 4 * classes)])
