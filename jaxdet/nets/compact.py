"""The network of the `fast` presets."""

from jaxdet.nets.graph import Builder, Node


def backbone(net: Builder, image: Node) -> list[Node]:
    """Few, dense layers, and only the first finer than stride 8: there a CPU would wait for memory, not arithmetic."""
    return _stages(net, net.conv(image, 16, 4, stride=4), [(32, 1), (64, 2), (96, 1)])


def fine_backbone(net: Builder, image: Node) -> list[Node]:
    """For objects of a few pixels: a wider stem, and a block at its stride."""
    x = net.conv(image, 24, 4, stride=4)
    return _stages(net, net.add(x, net.conv(x, 24, 3)), [(48, 1), (64, 2), (96, 1)])


def _stages(net: Builder, x: Node, widths_and_blocks: list[tuple[int, int]]) -> list[Node]:
    stages = [x]
    for width, blocks in widths_and_blocks:
        x = net.conv(x, width, 3, stride=2)
        for _ in range(blocks):
            x = net.add(x, net.conv(x, width, 3))
        stages.append(x)
    return stages


def neck(net: Builder, features: list[Node], least_width: int = 0) -> list[Node]:
    """Top-down by upsampling and adding, which copies less than concatenation, with one residual block to a level."""
    levels: list[Node] = []
    for x in reversed(features):
        width = max(min(16 + 2 * x.stride, 64), least_width)
        x = net.conv(x, width)
        if levels:
            x = net.add(x, net.upsample(net.conv(levels[0], width)))
        levels.insert(0, net.add(x, net.conv(x, width, 3)))
    return levels
