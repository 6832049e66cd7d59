import dataclasses

import jax
import numpy as np
import pytest

from jaxdet.compress import Budget, prune
from jaxdet.compress.channels import analyse
from jaxdet.compress.pruning import whole_graph
from jaxdet.compress.surgery import remove_blocks, remove_channels, residual_blocks
from jaxdet.detectors.yolo import YoloConfig, build_yolo
from jaxdet.infer import saved
from jaxdet.infer.model import Model
from jaxdet.nets.graph import Builder
from jaxdet.nets.network import Network, count_parameters

ACTIVATIONS = {
    "linear": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x: np.maximum(x, x / 10),
    "hard_swish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "hard_sigmoid": lambda x: np.clip(x / 6 + 0.5, 0, 1),
    "mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
}


def naive(graph, variables, image):
    """The network in NumPy on a torus, which has no borders to pad with zeros."""
    maps = {}
    for node in graph.nodes:
        inputs = [maps[name] for name in node.inputs]
        if node.op in ("conv", "max_pool"):
            step, reach = graph.step(node), range(-(node.kernel // 2), node.kernel - node.kernel // 2)
            taps = np.array([[np.roll(inputs[0], (-i, -j), (0, 1))[::step, ::step] for j in reach] for i in reach])
        match node.op:
            case "input":
                x = image
            case "conv":
                layer = variables["params"][node.name]
                x = np.einsum("ijyxc,ijoc->yxc" if node.depthwise else "ijyxc,ijcd->yxd", taps, layer["kernel"])
                if node.norm:
                    stats = variables["batch_stats"][node.name]
                    x = (x - stats["mean"]) / np.sqrt(stats["variance"] + 1e-5) * layer["scale"]
                x = x + layer["bias"]
            case "max_pool":
                x = taps.max((0, 1))
            case "add":
                x = sum(inputs)
            case "concat":
                x = np.concatenate(inputs, -1)
            case "upsample":
                x = inputs[0].repeat(2, 0).repeat(2, 1)
            case "mean":
                x = inputs[0].mean((0, 1), keepdims=True)
            case "multiply":
                x = inputs[0] * inputs[1]
        assert x.shape[-1] == node.width
        maps[node.name] = ACTIVATIONS[node.activation](x)
    return np.concatenate([maps[name].ravel() for name in graph.outputs])


def random_variables(graph, rng, dead=0.0):
    params, stats = {}, {}
    for node in (node for node in graph.nodes if node.op == "conv"):
        shape = (node.kernel, node.kernel, 1 if node.depthwise else graph[node.inputs[0]].width, node.width)
        kernel = rng.standard_normal(shape, np.float32) / np.float32(np.prod(shape[:3]) ** 0.5)
        params[node.name] = {"kernel": kernel, "bias": rng.standard_normal(node.width, np.float32)}
        if node.norm:
            scale, mean, variance = rng.uniform(0.3, 1, (3, node.width)).astype(np.float32)
            params[node.name]["scale"] = (
                scale * rng.choice(np.float32([-1, 1]), node.width) * (rng.random(node.width) > dead)
            )
            stats[node.name] = {"mean": mean, "variance": variance, "batches": np.ones((), np.float32)}
    return {"params": params, "batch_stats": stats}


def random_graph(rng):
    net = Builder("relu")

    def conv(x, width=None, stride=1):
        activation = rng.choice(list(ACTIVATIONS))
        return net.conv(x, width or rng.choice([8, 16]), int(rng.choice([1, 3])), stride, str(activation))

    def spp(x):
        pooled = net.max_pool(x, 3)
        return net.concat(net.max_pool(pooled, 3), pooled, x)

    moves = [
        conv,
        spp,
        lambda x: net.add(x, conv(conv(x), x.width)),
        lambda x: net.add(conv(x, x.width), x, activation="relu"),
        lambda x: net.concat(conv(x), x),
        lambda x: net.add(net.concat(conv(x, 8), conv(x, 16)), net.concat(conv(x, 16), conv(x, 8))),
        lambda x: net.concat(net.upsample(conv(x, stride=2)), x),
        lambda x: net.depthwise(x, 3, activation=str(rng.choice(list(ACTIVATIONS)))),
        net.squeeze_excite,
    ]
    maps = [conv(net.input(3))]
    for _ in range(7):
        maps.append(moves[rng.integers(len(moves)) if maps[-1].width < 60 else 0](maps[-1]))
    return net.graph([net.linear(maps[-1], 5), net.linear(maps[rng.integers(7)], 5)])


@pytest.mark.parametrize("seed", range(8))
def test_removing_the_channels_whose_gamma_is_zero_changes_nothing(seed):
    rng = np.random.default_rng(seed)
    for _ in range(10):
        graph, image = random_graph(rng), rng.normal(size=(4, 4, 3))
        variables = random_variables(graph, rng, dead=0.6)
        before = naive(graph, variables, image)
        narrow, left = remove_channels(graph, variables, analyse(graph, variables).kept(0, multiple=1))
        assert count_parameters(left) < count_parameters(variables)
        np.testing.assert_allclose(naive(narrow, left, image), before, atol=1e-4, rtol=1e-4)
        np.testing.assert_array_equal(naive(graph, variables, image), before)


def test_a_channel_stays_while_any_layer_that_is_added_to_it_needs_it():
    net = Builder("relu")
    first = net.conv(net.input(3), 8)
    second = net.conv(first, 8)
    graph = net.graph([net.linear(net.add(first, second), 2)])
    variables = random_variables(graph, np.random.default_rng(0))
    variables["params"][first.name]["scale"][[0, 1]] = variables["params"][second.name]["scale"][[1, 2]] = 0
    kept = analyse(graph, variables).kept(0, multiple=1)
    assert np.flatnonzero(~kept[first.name]).tolist() == np.flatnonzero(~kept[second.name]).tolist() == [1]


def test_dead_blocks_leave_their_constants_through_chained_blocks():
    net, rng = Builder("mish"), np.random.default_rng(0)
    x, adds = net.conv(net.input(3), 8), []
    for _ in range(4):
        adds.append(x := net.add(x, net.conv(net.squeeze_excite(net.conv(x, 16)), 8, 3)))
    graph = net.graph([net.linear(net.depthwise(net.concat(net.max_pool(x, 3), net.conv(x, 8)), 3), 4)])
    variables, image = random_variables(graph, rng), rng.normal(size=(4, 4, 3))
    dead = [adds[index].name for index in (0, 1, 3)]
    for name in dead:
        variables["params"][graph[name].inputs[1]]["scale"][:] = 0
    shallow, left = remove_blocks(graph, variables, dead)
    assert list(residual_blocks(shallow)) == [adds[2].name]
    np.testing.assert_allclose(naive(shallow, left, image), naive(graph, variables, image), atol=1e-5)


@pytest.mark.parametrize(
    ("backbone", "neck", "blocks"),
    [
        ("darknet53", "yolov3", 23),
        ("cspdarknet53", "panet", 23),
        ("mobilenetv3", "separable_panet", 10),
        ("resnet18", "top_down", 5),
        ("compact", "compact", 7),
    ],
)
def test_each_network_meets_each_budget_closely_in_round_widths(backbone, neck, blocks):
    detector = build_yolo(2, model=YoloConfig(backbone=backbone, neck=neck, scale=0.5 if "dark" in backbone else 1))
    graph = whole_graph(detector)
    variables = random_variables(graph, np.random.default_rng(0))
    assert len(residual_blocks(detector.graph)) == blocks

    def channels(graph):
        return sum(node.width for node in graph.nodes if node.norm)

    small, _ = prune(detector, variables, Budget(channels=0.4))
    assert 0.35 < channels(whole_graph(small)) / channels(graph) <= 0.4
    small, _ = prune(detector, variables, Budget(flops=0.3))
    assert 0.25 < small.flops(64, 64) / detector.flops(64, 64) <= 0.31 and small.refiner == detector.refiner
    small, left = prune(detector, variables, Budget(parameters=0.2, blocks=0.5))
    assert 0.16 < count_parameters(left) / count_parameters(variables) <= 0.2
    assert len(residual_blocks(whole_graph(small))) == (blocks + 1) // 2  # the refiner has one
    assert all(node.width % 8 == 0 for node in small.graph.nodes if node.norm)
    if "dark" not in backbone:
        assert jax.tree.map(np.shape, left) == jax.tree.map(np.shape, jax.eval_shape(small.init, jax.random.key(0)))


@pytest.fixture(scope="module")
def compact():
    detector = build_yolo(1, model=YoloConfig(refine=False))
    return detector, random_variables(detector.graph, np.random.default_rng(0), dead=0.3)


def test_keeping_everything_changes_nothing(compact):
    detector, variables = prune(*compact, Budget(channels=1, blocks=1))
    assert detector == compact[0]
    jax.tree.map(np.testing.assert_array_equal, variables, compact[1])


def test_the_weakest_blocks_go_first(compact):
    detector, variables = compact[0], jax.tree.map(np.copy, compact[1])
    blocks = residual_blocks(detector.graph)
    weak = list(blocks)[2]
    variables["params"][blocks[weak][-1].name]["scale"] /= 100
    small, _ = prune(detector, variables, Budget(blocks=0.9))
    assert blocks.keys() - residual_blocks(small.graph).keys() == {weak}


def test_a_layers_scale_decides_only_without_relative_scores(compact):
    detector, variables = compact[0], jax.tree.map(np.copy, compact[1])
    name = detector.graph[next(node for node in detector.graph.nodes if node.op == "upsample").inputs[0]].inputs[0]
    for node in detector.graph.nodes:
        if node.norm and node.stride == 32 and node.width == detector.graph[name].width:
            variables["params"][node.name]["scale"] /= 128
    budget = Budget(channels=0.7)
    assert prune(detector, variables, budget)[0] == prune(*compact, budget)[0]
    assert prune(detector, variables, budget, relative=False)[0].graph[name].width == 8


def test_every_layer_keeps_a_least_width(compact):
    small, _ = prune(*compact, Budget(channels=0.01))
    assert {node.width for node in small.graph.nodes if node.norm} == {8}


def test_layers_of_one_channel_save_reload_and_run(compact, tmp_path):
    net, rng = Builder("relu"), np.random.default_rng(0)
    x = net.squeeze_excite(net.depthwise(net.conv(net.input(3), 8, 8, 8), 3))
    x = net.add(x, net.upsample(net.conv(net.concat(net.max_pool(x, 3), x), 8, 3, 2)))
    graph = net.graph([net.linear(x, 14)])
    detector = dataclasses.replace(compact[0], graph=graph, anchors=compact[0].anchors[:8], backbone_end=None)
    small, left = prune(detector, random_variables(graph, rng), Budget(channels=0), multiple=1)
    assert {node.width for node in small.graph.nodes if node.norm} == {1}
    saved.save(Model(small, left, ("runway",), (32, 32)), tmp_path / "model")
    model = saved.load(tmp_path / "model")
    (maps,) = jax.jit(Network(model.detector.graph).apply)(model.variables, np.ones((1, 32, 32, 3), np.float32))
    assert model.detector == small and maps.shape == (1, 4, 4, 14) and np.isfinite(maps).all()
