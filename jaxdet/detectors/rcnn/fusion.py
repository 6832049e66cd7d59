"""The fusion network, after DenseFuse: an autoencoder of grey images, whose two sources meet in its middle."""

import math
from dataclasses import dataclass
from typing import Any, Self

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxdet.detectors.protocol import LossDetails
from jaxdet.detectors.rcnn.config import RcnnConfig
from jaxdet.geometry import Objects
from jaxdet.nets.graph import Builder, Graph
from jaxdet.nets.network import Network, Variables
from jaxdet.nets.ssim import luminance, ssim

_UNIT = 32.0  # grey levels to 1 of the network's values
_MID_GREY = 127.5
_INITIAL_NOISE = 0.02  # of a usual random kernel
_LEAST_ACTIVITY = 1e-6
_TRAINING_SIDE = 64  # of the middle of each sample; the network sees so little that more would only cost time


@dataclass(frozen=True)
class Fusion:
    encoder: Graph
    decoder: Graph
    base: int  # pixels; what is coarser goes around the network
    threshold: float

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        encoder, decoder = Graph.from_json(fields["encoder"]), Graph.from_json(fields["decoder"])
        return cls(encoder, decoder, fields["base"], fields["threshold"])

    @property
    def layers(self) -> frozenset[str]:
        return frozenset(node.name for node in self.encoder.nodes + self.decoder.nodes if node.op == "conv")

    def flops(self, height: int, width: int) -> int:
        cells = height // self._block, width // self._block
        return 2 * self.encoder.flops(*cells) + self.decoder.flops(*cells)

    def init(self, key: Array) -> Variables:
        """Near the identity, which eight narrow layers would take thousands of steps to find from random weights.

        Each pixel passes as its positive and its negative part, so that activity starts out as contrast.
        """
        pixels, params = self._block**2, {}
        split = np.concatenate([np.eye(pixels), -np.eye(pixels)], 1)
        split = np.pad(split, ((0, 0), (0, self.decoder.nodes[0].width - 2 * pixels)))
        residual = next(node for node in self.encoder.nodes if node.op == "add").inputs[1]
        for graph in self.encoder, self.decoder:
            random: Any = Network(graph).init(key, jnp.zeros((1, 1, 1, graph.nodes[0].width)))["params"]
            for name, layer in random.items():
                identity, (inputs, outputs) = np.zeros(layer["kernel"].shape, np.float32), layer["kernel"].shape[2:]
                if graph[name].depthwise:
                    identity[1, 1] = 1
                elif name != residual:
                    identity[0, 0] = split if inputs < outputs else split.T if inputs > outputs else np.eye(inputs)
                params[name] = {"kernel": identity + _INITIAL_NOISE * layer["kernel"], "bias": layer["bias"]}
        return {"params": params, "batch_stats": {}}

    def fuse(self, variables: Variables, images: Array) -> Array:
        """Pairs [B, H, W, 4] as pictures [B, H, W, 3] from 0 to 255: the fused brightness in the visible colours."""
        grey = sources(images)
        base = self._base(grey)
        features = self._encode(variables, grey - base)
        share = first_share(jnp.abs(features).sum(-1), self.threshold)[..., None]
        mixed = share * features[:, :1] + (1 - share) * features[:, 1:]
        fused = self._decode(variables, mixed, grey.shape[2:])[:, 0] + (base[:, 0] + base[:, 1]) / 2
        return jnp.clip(images[..., :3].astype(jnp.float32) + (fused - grey[:, 0])[..., None], 0, 255)

    def reconstruct(self, variables: Variables, grey: Array) -> Array:
        """Each of the grey images [B, sources, H, W], through the encoder and the decoder."""
        base = self._base(grey)
        return self._decode(variables, self._encode(variables, grey - base), grey.shape[2:]) + base

    @property
    def _block(self) -> int:
        return math.isqrt(self.encoder.nodes[0].width)

    def _base(self, grey: Array) -> Array:
        if not self.base:
            return jnp.full_like(grey, _MID_GREY)
        coarse = (*grey.shape[:2], *(-(-side // self.base) for side in grey.shape[2:]))
        return jax.image.resize(jax.image.resize(grey, coarse, "linear"), grey.shape, "linear")

    def _encode(self, variables: Variables, detail: Array) -> Array:
        """[B, sources, H, W] to [B, sources, rows, columns, C]."""
        block = self._block
        x = jnp.pad(detail / _UNIT, ((0, 0), (0, 0), *((0, -side % block) for side in detail.shape[2:])))
        rows, columns = x.shape[2] // block, x.shape[3] // block
        x = x.reshape(-1, rows, block, columns, block).swapaxes(2, 3).reshape(-1, rows, columns, block**2)
        features: Any = Network(self.encoder).apply(variables, x)
        return features[0].reshape(*detail.shape[:2], *features[0].shape[1:])

    def _decode(self, variables: Variables, features: Array, size: tuple[int, ...]) -> Array:
        block, (batch, count, rows, columns, width) = self._block, features.shape
        outputs: Any = Network(self.decoder).apply(variables, features.reshape(-1, rows, columns, width))
        x = outputs[0].reshape(-1, rows, columns, block, block).swapaxes(2, 3)
        return _UNIT * x.reshape(batch, count, rows * block, columns * block)[..., : size[0], : size[1]]


@dataclass(frozen=True)
class FusionTrainer:
    """Stands in for a detector in the training step, to teach the fusion network to reconstruct both sources."""

    fusion: Fusion
    ssim_weight: float
    backbone_layers: frozenset[str] = frozenset()

    def init(self, key: Array) -> Variables:
        return self.fusion.init(key)

    def loss(
        self, variables: Variables, images: Array, labels: Objects, dtype: DTypeLike = jnp.float32
    ) -> tuple[Array, LossDetails]:
        """The labels go unused, and the network computes in float32, as grey levels need."""
        top, left = (max(side - _TRAINING_SIDE, 0) // 2 for side in images.shape[1:3])
        grey = sources(images[:, top : top + _TRAINING_SIDE, left : left + _TRAINING_SIDE])
        rebuilt = self.fusion.reconstruct(variables, grey)
        mse, unlike = jnp.mean(((rebuilt - grey) / _UNIT) ** 2), self.ssim_weight * (1 - ssim(rebuilt, grey).mean())
        return mse + unlike, LossDetails({"mse": mse, "ssim": unlike}, variables["batch_stats"])


def build_fusion(config: RcnnConfig) -> Fusion:
    width, pixels = config.fusion_width, config.fusion_block**2
    encoder, decoder = (Builder("relu", prefix=f"fusion_{part}_") for part in ("encoder", "decoder"))
    x = encoder.separable(encoder.input(pixels), width, "relu")
    x = encoder.add(x, encoder.separable(encoder.separable(x, width, "relu"), width))
    x, y = encoder.separable(x, width, "relu"), decoder.input(width)
    for _ in range(3):
        y = decoder.separable(y, width, "relu")
    y = decoder.separable(y, pixels)
    return Fusion(encoder.graph([x]), decoder.graph([y]), config.fusion_base, config.fusion_threshold)


def sources(images: Array) -> Array:
    """Pairs [B, H, W, 4] as the visible brightness and the infrared, [B, 2, H, W]."""
    chex.assert_shape(images, (None, None, None, 4))
    return jnp.stack([luminance(images), images[..., 3].astype(jnp.float32)], 1)


def first_share(activity: Array, threshold: float) -> Array:
    """From both sources' activity [B, 2, H, W], the first one's weight [B, 1, H, W]."""
    first, second = jnp.split(jax.lax.optimization_barrier(activity) + _LEAST_ACTIVITY, 2, 1)
    similar = 2 * _window_sum(first * second) >= threshold * _window_sum(first**2 + second**2)
    first, second = _window_sum(first), _window_sum(second)
    return jax.lax.optimization_barrier(jnp.where(similar, first / (first + second), first >= second))


def _window_sum(x: Array) -> Array:
    rows, columns = x.shape[2:]
    x = jnp.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1)))
    taps = [x[:, :, i : i + rows, j : j + columns] for i in range(3) for j in range(3)]
    return sum(taps[1:], taps[0])
