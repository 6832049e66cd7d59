"""The one Flax module, which runs any graph."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdet.nets.activations import ACTIVATIONS
from jaxdet.nets.conv import conv
from jaxdet.nets.graph import Graph, Node
from jaxdet.nets.norm import EPSILON, batch_norm
from jaxdet.nets.pool import max_pool, mean_pool

Variables = dict[str, Any]  # {"params": ..., "batch_stats": ...}, each by node name

NORM_MEMORY = 20  # batches that the running statistics average over


class Network(nn.Module):
    """Maps images [B, H, W, C] to the graph's outputs, computing in the images' precision up to the heads.

    A `backbone` of your own is called as `backbone(images, train)`, and its feature maps feed the graph's inputs.
    """

    graph: Graph
    backbone: nn.Module | None = None

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> list[Array]:
        given = iter([images] if self.backbone is None else self.backbone(images, train))
        maps: dict[str, Array] = {}
        for node in self.graph.nodes:
            inputs = [maps[name] for name in node.inputs]
            match node.op:
                case "input":
                    x = next(given)
                case "conv":
                    x = _Conv(node, self.graph.step(node), name=node.name)(inputs[0], train)
                case "add":
                    x = functools.reduce(jnp.add, inputs)
                case "concat":
                    x = jnp.concatenate(inputs, -1)
                case "upsample":
                    x = inputs[0].repeat(2, 1).repeat(2, 2)
                case "max_pool":
                    x = max_pool(inputs[0], node.kernel, self.graph.step(node))
                case "mean":
                    x = mean_pool(inputs[0])
                case "multiply":
                    x = inputs[0] * inputs[1].astype(inputs[0].dtype)
            maps[node.name] = ACTIVATIONS[node.activation](x)
        return [maps[name] for name in self.graph.outputs]


class _Conv(nn.Module):
    node: Node
    stride: int

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        node = self.node
        shape = (node.kernel, node.kernel, 1 if node.depthwise else x.shape[-1], node.width)
        x = x if node.norm else x.astype(jnp.float32)  # a head's coordinates need more digits than bfloat16 has
        x = conv(x, self.param("kernel", _random_kernel, shape).astype(x.dtype), self.stride)
        bias = self.param("bias", nn.initializers.zeros, (node.width,))
        if not node.norm:
            return x + bias.reshape(1, 1, 1, -1)

        scale = self.param("scale", nn.initializers.ones, (node.width,))
        mean = self.variable("batch_stats", "mean", jnp.zeros, node.width)
        variance = self.variable("batch_stats", "variance", jnp.ones, node.width)
        batches = self.variable("batch_stats", "batches", jnp.zeros, ())
        if not train:
            gain = scale * jax.lax.rsqrt(variance.value + EPSILON)
            return (x * gain.reshape(1, 1, 1, -1) + (bias - mean.value * gain).reshape(1, 1, 1, -1)).astype(x.dtype)

        x, batch_mean, batch_variance = batch_norm(x, scale, bias)
        # A plain average at first, so that a short run keeps nothing of the initial values.
        batches.value = jnp.minimum(batches.value + 1, NORM_MEMORY)
        mean.value += (batch_mean - mean.value) / batches.value
        variance.value += (batch_variance - variance.value) / batches.value
        return x


def _random_kernel(key: Array, shape: Sequence[int]) -> Array:
    """Uniform, with a variance of 1 / fan-in. Drawn flat, which compiles many times faster than in four dimensions."""
    size = int(np.prod(shape))
    bound = (3 * shape[-1] / size) ** 0.5
    return jax.random.uniform(key, (size,), minval=-bound, maxval=bound).reshape(shape)


def fold_batch_norm(graph: Graph, variables: Variables) -> tuple[Graph, Variables]:
    """The same function for prediction, with each batch norm merged into its convolution."""
    params, stats = dict(jax.device_get(variables["params"])), dict(jax.device_get(variables.get("batch_stats", {})))
    for node in graph.nodes:
        if node.norm:
            layer, running = params[node.name], stats.pop(node.name)
            gain = layer["scale"] / np.sqrt(running["variance"] + EPSILON)
            params[node.name] = {"kernel": layer["kernel"] * gain, "bias": layer["bias"] - running["mean"] * gain}
    nodes = tuple(dataclasses.replace(node, norm=False) for node in graph.nodes)
    return Graph(nodes, graph.outputs), {"params": params, "batch_stats": stats}


def count_parameters(variables: Variables) -> int:
    """Trainable parameters; running statistics are not among them."""
    return sum(leaf.size for leaf in jax.tree.leaves(variables["params"]))
