"""What timm calls each convolution of a backbone, in the order of the graph."""

from collections.abc import Iterator
from typing import NamedTuple

from jaxdet.nets.mobilenet import STAGES
from jaxdet.nets.resnet import RESNETS, ResNet

Layer = tuple[str, str]  # a convolution, and the module that holds its bias: its batch norm, or else itself


class TimmModel(NamedTuple):
    """A backbone's counterpart in timm."""

    architecture: str
    layers: list[Layer]
    classifier: tuple[str, ...]  # how the names begin of the tensors that a backbone has no use for


def _mobilenet_layers() -> Iterator[Layer]:
    yield "conv_stem", "bn1"
    yield from _under("blocks.0.0", [("conv_dw", "bn1"), ("conv_pw", "bn2")])
    for index, stage in enumerate(STAGES, 1):
        gate = [(name, name) for name in ("se.conv_reduce", "se.conv_expand") if stage.squeeze_excite]
        layers = [("conv_pw", "bn1"), ("conv_dw", "bn2"), *gate, ("conv_pwl", "bn3")]
        for block in range(len(stage.expansions)):
            yield from _under(f"blocks.{index}.{block}", layers)


def _resnet_layers(resnet: ResNet) -> Iterator[Layer]:
    yield "conv1", "bn1"
    branch = [(f"conv{i}", f"bn{i}") for i in ((1, 2, 3) if resnet.bottleneck else (1, 2))]
    for stage, blocks in enumerate(resnet.blocks):
        for block in range(blocks):
            shortcut = [("downsample.0", "downsample.1")] if resnet.projects(stage, block) else []
            yield from _under(f"layer{stage + 1}.{block}", branch + shortcut)


def _under(module: str, layers: list[Layer]) -> list[Layer]:
    return [(f"{module}.{conv}", f"{module}.{norm}") for conv, norm in layers]


TIMM_MODELS = {
    "mobilenetv3": TimmModel(
        "mobilenetv3_large_100", list(_mobilenet_layers()), ("blocks.6.", "conv_head.", "classifier.")
    ),
    **{name: TimmModel(name, list(_resnet_layers(resnet)), ("fc.",)) for name, resnet in RESNETS.items()},
}
