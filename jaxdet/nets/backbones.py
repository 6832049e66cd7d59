"""Backbones by name: from the image to feature maps at strides 4, 8, 16 and 32."""

from collections.abc import Callable
from typing import Literal

from jaxdet.nets import compact
from jaxdet.nets.darknet import cspdarknet53, darknet49, darknet53
from jaxdet.nets.graph import Builder, Node
from jaxdet.nets.mobilenet import mobilenetv3
from jaxdet.nets.resnet import RESNETS

BackboneName = Literal[
    "compact",
    "fine",
    "darknet49",
    "darknet53",
    "cspdarknet53",
    "mobilenetv3",
    "resnet18",
    "resnet34",
    "resnet50",
    "resnet101",
    "resnet152",
]

BACKBONES: dict[str, Callable[[Builder, Node], list[Node]]] = {
    "compact": compact.backbone,
    "fine": compact.fine_backbone,
    "darknet49": darknet49,
    "darknet53": darknet53,
    "cspdarknet53": cspdarknet53,
    "mobilenetv3": mobilenetv3,
    **RESNETS,
}
