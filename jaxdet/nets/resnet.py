"""ResNets (He et al., 2015), with a bottleneck's stride on its 3×3 convolution, as in timm and torchvision."""

from dataclasses import dataclass

from jaxdet.nets.graph import Builder, Node


@dataclass(frozen=True)
class ResNet:
    """A backbone with this many blocks in each of its four stages."""

    blocks: tuple[int, int, int, int]
    bottleneck: bool

    def __call__(self, net: Builder, image: Node) -> list[Node]:
        x, stages = net.max_pool(net.conv(image, 64, 7, 2, "relu"), 3, stride=2), []
        for stage, blocks in enumerate(self.blocks):
            for block in range(blocks):
                x = self._block(net, x, 64 * 2**stage, 2 if stage and not block else 1, self.projects(stage, block))
            stages.append(x)
        return stages

    def projects(self, stage: int, block: int) -> bool:
        """Whether this block changes the shape, so that its shortcut needs a convolution."""
        return block == 0 and (stage > 0 or self.bottleneck)

    def _block(self, net: Builder, x: Node, inner: int, stride: int, projects: bool) -> Node:
        width, last_kernel = (4 * inner, 1) if self.bottleneck else (inner, 3)
        y = net.conv(x, inner, activation="relu") if self.bottleneck else x
        y = net.conv(net.conv(y, inner, 3, stride, "relu"), width, last_kernel, activation="linear")
        return net.add(net.conv(x, width, 1, stride, "linear") if projects else x, y, activation="relu")


RESNETS = {
    "resnet18": ResNet((2, 2, 2, 2), bottleneck=False),
    "resnet34": ResNet((3, 4, 6, 3), bottleneck=False),
    "resnet50": ResNet((3, 4, 6, 3), bottleneck=True),
    "resnet101": ResNet((3, 4, 23, 3), bottleneck=True),
    "resnet152": ResNet((3, 8, 36, 3), bottleneck=True),
}
