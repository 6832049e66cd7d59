"""The Darknet backbones."""

import functools

from jaxdet.nets.graph import Builder, Node

_STAGES = [(64, 1), (128, 2), (256, 8), (512, 8), (1024, 4)]  # width and residual blocks


def darknet53(net: Builder, image: Node) -> list[Node]:
    """YOLOv3's backbone."""
    x, stages = net.conv(image, 32, 3), []
    for width, blocks in _STAGES:
        x = net.conv(x, width, 3, stride=2)
        for _ in range(blocks):
            x = net.add(x, net.conv(net.conv(x, width // 2), width, 3))
        stages.append(x)
    return stages[1:]


def darknet49(net: Builder, image: Node) -> list[Node]:
    """A linear first convolution, and five residual stages with a pointwise one between them that halves the width.

    The blocks' number and their bottlenecks are a reconstruction. Like Darknet-53's, the name counts a classifier.
    """
    x = net.conv(image, 32, 3, activation="linear")
    stages: list[Node] = []
    for width, blocks in [(64, 1), (128, 2), (256, 6), (512, 6), (1024, 4)]:
        x = net.conv(net.conv(x, width // 4) if stages else x, width, 3, stride=2)
        for _ in range(blocks):
            x = net.add(x, net.conv(net.conv(x, width // 4), width, 3))
        stages.append(x)
    return stages[1:]


def cspdarknet53(net: Builder, image: Node) -> list[Node]:
    """YOLOv4's backbone: Darknet-53 with Mish, where half of each stage's channels go round its residual blocks."""
    conv = functools.partial(net.conv, activation="mish")
    x = conv(image, 32, 3)
    stages: list[Node] = []
    for width, blocks in _STAGES:
        branch = width // 2 if stages else width
        x = conv(x, width, 3, stride=2)
        bypass, x = conv(x, branch), conv(x, branch)
        for _ in range(blocks):
            x = net.add(x, conv(conv(x, width // 2), branch, 3))
        x = conv(net.concat(conv(x, branch), bypass), width)
        stages.append(x)
    return stages[1:]
