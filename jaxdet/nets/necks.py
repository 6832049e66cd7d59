"""Necks: from a backbone's feature maps, finest first, to the maps that the heads read."""

import functools
from collections.abc import Callable

from jaxdet.nets import compact
from jaxdet.nets.graph import Builder, Node


def top_down(net: Builder, features: list[Node], convolutions: int = 3) -> list[Node]:
    """Upsampling and concatenation, with a set of convolutions to a level and one more before its head."""
    levels: list[Node] = []
    above = None
    for x in reversed(features):
        if above is not None:
            x = net.concat(net.upsample(net.conv(above, _width(x))), x)
        above = _set(net, x, convolutions)
        levels.insert(0, _spatial(net, above, 2 * _width(x)))
    return levels


def panet(net: Builder, features: list[Node], separable: bool = False) -> list[Node]:
    """YOLOv4's neck: spatial pyramid pooling on the coarsest map, a path down to the finest, and a path back up."""
    down = [_set(net, _pyramid(net, _set(net, features[-1], 3, separable)), 3, separable)]
    for x in reversed(features[:-1]):
        x = net.concat(net.conv(x, _width(x)), net.upsample(net.conv(down[0], _width(x))))
        down.insert(0, _set(net, x, 5, separable))
    up = down[:1]
    for x in down[1:]:
        up.append(_set(net, net.concat(_spatial(net, up[-1], _width(x), separable, stride=2), x), 5, separable))
    return [_spatial(net, x, 2 * _width(x), separable) for x in up]


def fpn(net: Builder, features: list[Node], width: int) -> list[Node]:
    """The feature pyramid of Lin et al. (2017): maps of one width, added top-down, each then smoothed."""
    sums: list[Node] = []
    for x in reversed(features):
        x = net.conv(x, width, activation="linear")
        sums.insert(0, net.add(x, net.upsample(sums[0])) if sums else x)
    return [net.conv(x, width, 3) for x in sums]


def bottom_up(net: Builder, levels: list[Node]) -> list[Node]:
    """A path back up a pyramid, which brings the finest map's edges to the coarser ones. Widths are kept."""
    path = levels[:1]
    for x in levels[1:]:
        width = x.width / net.scale
        path.append(net.conv(net.add(net.conv(path[-1], width, 3, stride=2), x), width, 3))
    return path


def _width(x: Node) -> int:
    return 16 * x.stride


def _spatial(net: Builder, x: Node, width: int, separable: bool = False, stride: int = 1) -> Node:
    """A 3×3 convolution, or a depthwise one and a pointwise one."""
    return net.conv(net.depthwise(x, 3, stride), width) if separable else net.conv(x, width, 3, stride)


def _set(net: Builder, x: Node, convolutions: int, separable: bool = False) -> Node:
    """An odd number of convolutions: pointwise ones of the level's width, and 3×3 ones of twice that between them."""
    for _ in range(convolutions // 2):
        x = _spatial(net, net.conv(x, _width(x)), 2 * _width(x), separable)
    return net.conv(x, _width(x))


def _pyramid(net: Builder, x: Node) -> Node:
    """The maxima over windows of 13, 9, 5 and 1 cells, each a window of 5 over the next."""
    pooled = [x]
    for _ in range(3):
        pooled.insert(0, net.max_pool(pooled[0], 5))
    return net.concat(*pooled)


NECKS: dict[str, Callable[[Builder, list[Node]], list[Node]]] = {
    "compact": compact.neck,
    "top_down": top_down,
    "yolov3": functools.partial(top_down, convolutions=5),
    "panet": panet,
    "separable_panet": functools.partial(panet, separable=True),
}
