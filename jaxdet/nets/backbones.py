"""Backbones: from the image to feature maps at strides 8, 16 and 32."""

from jaxdet.nets.graph import Builder, Node


def darknet53(net: Builder, image: Node) -> list[Node]:
    """YOLOv3's backbone."""
    x, stages = net.conv(image, 32, 3), []
    for width, blocks in [(64, 1), (128, 2), (256, 8), (512, 8), (1024, 4)]:
        x = net.conv(x, width, 3, stride=2)
        for _ in range(blocks):
            x = net.add(x, net.conv(net.conv(x, width // 2), width, 3))
        stages.append(x)
    return stages[2:]


def compact(net: Builder, image: Node) -> list[Node]:
    """Few, dense layers, and only the first finer than stride 8: there a CPU would wait for memory, not arithmetic."""
    x, stages = net.conv(image, 16, 4, stride=4), []
    for width, blocks in [(32, 1), (64, 2), (96, 1)]:
        x = net.conv(x, width, 3, stride=2)
        for _ in range(blocks):
            x = net.add(x, net.conv(x, width, 3))
        stages.append(x)
    return stages


BACKBONES = {"compact": compact, "darknet53": darknet53}
