import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdet.nets.activations import mish
from jaxdet.nets.graph import Builder
from jaxdet.nets.necks import NECKS
from jaxdet.nets.network import Network
from jaxdet.nets.pool import max_pool

MAPS = np.random.default_rng(0).normal(-3, 1, (2, 15, 18, 8)).astype(np.float32)  # negative, so zero padding shows


def library_pool(x, size, stride=1):
    return nn.max_pool(x, (size, size), (stride, stride), [(size // 2, size // 2)] * 2)


@pytest.mark.parametrize(("dtype", "tolerance"), [(jnp.float32, 1e-5), (jnp.bfloat16, 2e-2)])
def test_mish_and_its_slope_agree_with_the_definition(dtype, tolerance):
    x = jnp.asarray(np.r_[np.linspace(-30, 30, 601), -1e4, -100, 100, 1e4], dtype)
    exact = np.asarray(x, np.float64)

    def reference(x):
        return x * np.tanh(np.logaddexp(x, 0))

    expected = reference(exact), (reference(exact + 1e-5) - reference(exact - 1e-5)) / 2e-5
    for ours, theirs in zip(jax.jit(jax.vmap(jax.value_and_grad(mish)))(x), expected, strict=True):
        assert ours.dtype == dtype
        np.testing.assert_allclose(np.asarray(ours, np.float64), theirs, rtol=tolerance, atol=tolerance / 2)


@pytest.mark.parametrize(("size", "stride"), [(5, 1), (3, 2)])
def test_max_pool_and_its_gradient_agree_with_flax(size, stride):
    def value_and_gradient(pool):
        y, backward = jax.vjp(lambda x: pool(x, size, stride), MAPS)
        return y, *backward(jnp.sin(y))

    results = jax.jit(lambda: [value_and_gradient(pool) for pool in (max_pool, library_pool)])()
    chex.assert_trees_all_close(*results, atol=1e-5)


def test_the_pyramid_is_pools_of_13_9_and_5():
    net = Builder("linear", scale=1 / 64)
    NECKS["panet"](net, [net.input(8, 32)])
    pyramid = next(node for node in net.nodes if node.op == "concat")
    network = Network(net.graph([pyramid, net.graph([])[pyramid.inputs[-1]]]))
    (pooled, x), _ = jax.jit(network.init_with_output)(jax.random.key(0), MAPS)
    np.testing.assert_array_equal(pooled, np.concatenate([library_pool(x, size) for size in (13, 9, 5, 1)], -1))


def test_squeeze_excite_and_an_activated_add_agree_with_numpy():
    net, rng = Builder("relu"), np.random.default_rng(1)
    image = net.input(8)
    network = Network(net.graph([net.add(image, net.squeeze_excite(image), activation="leaky_relu")]))
    shapes = jax.eval_shape(network.init, jax.random.key(0), MAPS)
    variables = jax.tree.map(lambda leaf: rng.normal(0, 0.4, leaf.shape).astype(np.float32), shapes)
    x = (MAPS + 3) * 2 + rng.normal(size=(2, 1, 1, 8)).astype(np.float32)

    squeeze, excite = variables["params"].values()
    hidden = np.maximum(x.mean((1, 2)) @ squeeze["kernel"][0, 0] + squeeze["bias"], 0)
    gate = np.clip((hidden @ excite["kernel"][0, 0] + excite["bias"]) / 6 + 0.5, 0, 1)
    total = x + x * gate[:, None, None]
    np.testing.assert_allclose(jax.jit(network.apply)(variables, x)[0], np.maximum(total, 0.1 * total), atol=1e-5)
    assert jax.eval_shape(network.apply, variables, x.astype(jnp.bfloat16))[0].dtype == jnp.bfloat16


def test_flops_count_depthwise_filters_and_a_gate_once():
    net = Builder("relu")
    x = net.squeeze_excite(net.depthwise(net.input(64), 5, stride=2))
    graph = net.graph([net.conv(net.max_pool(x, 3, stride=2), 8)])
    assert graph.flops(32, 48) == 2 * (25 * 64 * 16 * 24 + 2 * 64 * 16 + 64 * 8 * 8 * 12)
