import json

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdet.nets.graph import Builder, Graph
from jaxdet.nets.network import Network, fold_batch_norm
from jaxdet.nets.norm import EPSILON, batch_norm

IMAGES = np.random.default_rng(0).normal(3, 2, (4, 16, 16, 3)).astype(np.float32)


@pytest.fixture(scope="module")
def graph():
    net = Builder("leaky_relu")
    fine = net.conv(net.input(3), 8, 3)
    coarse = net.conv(fine, 16, 3, stride=2)
    gated = net.squeeze_excite(net.depthwise(net.max_pool(coarse, 3), 3, activation="mish"))
    coarse = net.add(coarse, net.conv(gated, 16), activation="relu")
    return net.graph([net.linear(net.concat(net.upsample(coarse), fine), 5), coarse])


@pytest.fixture(scope="module")
def trained(graph):
    """The outputs of one training call with random parameters, and the variables after it."""
    rng, network = np.random.default_rng(1), Network(graph)
    variables = jax.jit(network.init)(jax.random.key(0), IMAGES)
    variables["params"] = jax.tree.map(lambda x: x + rng.normal(0, 0.2, x.shape), variables["params"])
    outputs, stats = jax.jit(lambda v: network.apply(v, IMAGES, True, mutable=["batch_stats"]))(variables)
    return outputs, variables | stats


def test_running_statistics_are_fresh_after_one_step(graph, trained):
    outputs, variables = trained
    chex.assert_trees_all_close(jax.jit(Network(graph).apply)(variables, IMAGES), outputs, atol=1e-4)


def test_folding_keeps_the_function_and_removes_the_norms(graph, trained):
    outputs, variables = trained
    folded_graph, folded = fold_batch_norm(graph, variables)
    assert not folded["batch_stats"]
    chex.assert_trees_all_close(jax.jit(Network(folded_graph).apply)(folded, IMAGES), outputs, atol=1e-4)


def test_a_graph_survives_json(graph):
    assert Graph.from_json(json.loads(json.dumps(graph.to_json()))) == graph


def test_batch_norm_and_its_gradient_agree_with_flax():
    reference = nn.BatchNorm(use_running_average=False, epsilon=EPSILON)
    stats = {"mean": jnp.zeros(3), "var": jnp.ones(3)}

    def theirs(x, scale, bias):
        variables = {"params": {"scale": scale, "bias": bias}, "batch_stats": stats}
        return jnp.sin(reference.apply(variables, x, mutable=["batch_stats"])[0]).sum()

    def ours(x, scale, bias):
        return jnp.sin(batch_norm(x, scale, bias)[0]).sum()

    inputs = IMAGES, jnp.array([1.0, -0.5, 2.0]), jnp.array([0.0, 1.0, -1.0])
    results = [jax.jit(jax.value_and_grad(f, (0, 1, 2)))(*inputs) for f in (ours, theirs)]
    chex.assert_trees_all_close(*results, rtol=1e-3, atol=1e-4)
