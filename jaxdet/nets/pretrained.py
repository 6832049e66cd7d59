"""Backbones with timm's weights, read from safetensors on the Hugging Face hub or on disk."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from jaxdet.errors import JaxdetError, require
from jaxdet.nets.backbones import BACKBONES
from jaxdet.nets.graph import Builder, Graph
from jaxdet.nets.network import NORM_MEMORY, Variables
from jaxdet.nets.timm_names import TIMM_MODELS

_WEIGHTS, _CONFIG = "model.safetensors", "config.json"
_SUPPORTED = "timm's " + ", ".join(model.architecture for model in TIMM_MODELS.values())


@dataclass(frozen=True, eq=False)
class Pretrained:
    """A backbone's weights and running statistics."""

    name: str
    """Where they came from, as the user gave it."""
    backbone: str
    """Its key in `BACKBONES`."""
    variables: Variables = field(repr=False)
    """Those of the backbone alone, by node name."""

    def into(self, graph: Graph, variables: Variables) -> Variables:
        """A copy of a network's variables with the backbone's replaced. The graph must begin with that backbone.

        Input channels after the first three start with weights of zero.
        """
        channels = graph.nodes[0].width
        nodes = _graph(self.backbone, channels).nodes
        require(
            graph.nodes[: len(nodes)] == nodes,
            f"{self.name}: these weights fit only the backbone {self.backbone} at scale 1, "
            "and the model has other layers or widths",
        )
        merged = {kind: variables[kind] | layers for kind, layers in self.variables.items()}
        stem = merged["params"][nodes[1].name]
        kernel = np.pad(stem["kernel"], ((0, 0), (0, 0), (0, channels - 3), (0, 0)))
        merged["params"][nodes[1].name] = stem | {"kernel": kernel}
        return variables | merged


def read_pretrained(name: str) -> Pretrained:
    """From a safetensors file, a folder with `model.safetensors`, or else the hub's repository of this name."""
    path = Path(name).expanduser()
    path = path if path.exists() else _download(name)
    tensors = _read_tensors(path / _WEIGHTS if path.is_dir() else path)
    backbone = next((key for key in TIMM_MODELS if _fits(key, tensors)), "")
    require(backbone, f"{name}: its tensors are not those of a supported architecture: {_SUPPORTED}")
    if (path / _CONFIG).exists():
        _check_architecture(path / _CONFIG, TIMM_MODELS[backbone].architecture)

    variables: Variables = {"params": {}, "batch_stats": {}}
    for slot in _slots(backbone):
        tensor = tensors[slot.tensor].astype(np.float32)
        require(np.isfinite(tensor).all(), f"{name}: {slot.tensor} has values that are not finite")
        tensor = np.ascontiguousarray(tensor.transpose(2, 3, 1, 0)) if slot.leaf == "kernel" else tensor
        variables[slot.kind].setdefault(slot.node, {})[slot.leaf] = tensor
    for stats in variables["batch_stats"].values():
        stats["batches"] = np.array(NORM_MEMORY, np.float32)  # or the first batch would replace the statistics
    return Pretrained(name, backbone, variables)


class _Slot(NamedTuple):
    """A tensor's name and shape in timm, and its place among the variables."""

    tensor: str
    shape: tuple[int, ...]
    kind: str
    node: str
    leaf: str


def _graph(backbone: str, channels: int = 3) -> Graph:
    net = Builder("relu")
    return net.graph(BACKBONES[backbone](net, net.input(channels)))


def _slots(backbone: str) -> Iterator[_Slot]:
    graph = _graph(backbone)
    convolutions = [node for node in graph.nodes if node.op == "conv"]
    for node, (conv, norm) in zip(convolutions, TIMM_MODELS[backbone].layers, strict=True):
        shape = (node.width, 1 if node.depthwise else graph[node.inputs[0]].width, node.kernel, node.kernel)
        yield _Slot(f"{conv}.weight", shape, "params", node.name, "kernel")
        yield _Slot(f"{norm}.bias", shape[:1], "params", node.name, "bias")
        if node.norm:
            yield _Slot(f"{norm}.weight", shape[:1], "params", node.name, "scale")
            yield _Slot(f"{norm}.running_mean", shape[:1], "batch_stats", node.name, "mean")
            yield _Slot(f"{norm}.running_var", shape[:1], "batch_stats", node.name, "variance")


def _fits(backbone: str, tensors: dict[str, np.ndarray]) -> bool:
    """Nothing may be left over either: a ResNet-34 holds every tensor of a ResNet-18."""
    shapes = {
        key: tensor.shape
        for key, tensor in tensors.items()
        if not key.startswith(TIMM_MODELS[backbone].classifier) and not key.endswith(".num_batches_tracked")
    }
    return shapes == {slot.tensor: slot.shape for slot in _slots(backbone)}


def _check_architecture(config: Path, expected: str) -> None:
    """Variants with other padding or pooling, such as tf_mobilenetv3_large_100, have the same tensors."""
    try:
        declared = json.loads(config.read_bytes()).get("architecture", expected)
    except (OSError, ValueError, AttributeError) as error:
        raise JaxdetError(f"{config}: cannot be read as a JSON object: {error}") from error
    require(declared == expected, f"{config}: {declared} is not a supported architecture: {_SUPPORTED}")


def _read_tensors(path: Path) -> dict[str, np.ndarray]:
    try:
        return safetensors.numpy.load_file(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise JaxdetError(f"{path}: cannot be read as safetensors: {error}") from error


def _download(name: str) -> Path:
    import huggingface_hub

    try:
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=[_WEIGHTS, _CONFIG]))
    except Exception as error:  # the hub's errors and those of its transports share no other base
        cause = " ".join(str(error).split())
        raise JaxdetError(f"{name}: no such file or folder, and the download from the hub failed: {cause}") from error
