"""Backbones: from the image to feature maps at strides 8, 16 and 32."""

from jaxdet.nets import compact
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


BACKBONES = {"compact": compact.backbone, "darknet53": darknet53}
