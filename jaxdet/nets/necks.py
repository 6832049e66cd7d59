"""Necks: from a backbone's feature maps, finest first, to the maps that the heads read."""

from jaxdet.nets import compact
from jaxdet.nets.graph import Builder, Node


def yolov3(net: Builder, features: list[Node]) -> list[Node]:
    """Top-down by upsampling and concatenation, with five convolutions to a level and one more before its head."""
    levels: list[Node] = []
    above = None
    for x in reversed(features):
        width = 16 * x.stride
        if above is not None:
            x = net.concat(net.upsample(net.conv(above, width)), x)
        for _ in range(2):
            x = net.conv(net.conv(x, width), 2 * width, 3)
        above = net.conv(x, width)
        levels.insert(0, net.conv(above, 2 * width, 3))
    return levels


NECKS = {"compact": compact.neck, "yolov3": yolov3}
