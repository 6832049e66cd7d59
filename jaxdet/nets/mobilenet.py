"""MobileNetV3-Large (Howard et al., 2019), without the layers that only its classifier needs."""

from typing import NamedTuple

from jaxdet.nets.graph import Activation, Builder, Node


class Stage(NamedTuple):
    """Blocks of one output width, of which the first takes the stride."""

    width: int
    stride: int
    kernel: int
    expansions: tuple[int, ...]  # each block's inner width
    squeeze_excite: bool
    activation: Activation


STAGES = [
    Stage(24, 2, 3, (64, 72), False, "relu"),
    Stage(40, 2, 5, (72, 120, 120), True, "relu"),
    Stage(80, 2, 3, (240, 200, 184, 184), False, "hard_swish"),
    Stage(112, 1, 3, (480, 672), True, "hard_swish"),
    Stage(160, 2, 5, (672, 960, 960), True, "hard_swish"),
]


def mobilenetv3(net: Builder, image: Node) -> list[Node]:
    """Inverted residual blocks. The last at each stride is tapped, with 24, 40, 112 and 160 channels."""
    x = net.conv(image, 16, 3, stride=2, activation="hard_swish")
    x = net.add(x, net.conv(net.depthwise(x, 3, activation="relu"), 16, activation="linear"))
    taps = {}
    for stage in STAGES:
        x = _block(net, x, stage, stage.expansions[0], stage.stride)
        for expansion in stage.expansions[1:]:
            x = net.add(x, _block(net, x, stage, expansion, 1))
        taps[x.stride] = x
    return list(taps.values())


def _block(net: Builder, x: Node, stage: Stage, expansion: int, stride: int) -> Node:
    x = net.depthwise(net.conv(x, expansion, activation=stage.activation), stage.kernel, stride, stage.activation)
    return net.conv(net.squeeze_excite(x) if stage.squeeze_excite else x, stage.width, activation="linear")
