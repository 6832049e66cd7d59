import itertools

import jax
import numpy as np
import pytest

from jaxdet.nets.backbones import BACKBONES
from jaxdet.nets.graph import Builder
from jaxdet.nets.necks import NECKS
from jaxdet.nets.network import Network, count_parameters


def detector(backbone, neck, levels=3, scale=1.0):
    net = Builder("leaky_relu", scale)
    maps = NECKS[neck](net, BACKBONES[backbone](net, net.input(3))[-levels:])
    return net.graph([net.linear(level, 3 * 85) for level in maps])


def shapes(graph):
    images = jax.ShapeDtypeStruct((1, 64, 96, 3), np.float32)
    return jax.eval_shape(Network(graph).init_with_output, jax.random.key(0), images)


def convolutions(graph):
    return sum(node.op == "conv" for node in graph.nodes)


@pytest.mark.parametrize(
    ("backbone", "neck", "layers", "parameters", "gflops"),
    [("darknet53", "yolov3", 75, 61_949_149, 65.86), ("cspdarknet53", "panet", 110, 64_363_101, 60.1)],
)
def test_yolov3_and_yolov4_have_their_published_sizes(backbone, neck, layers, parameters, gflops):
    graph = detector(backbone, neck)
    assert convolutions(graph) == layers
    assert count_parameters(shapes(graph)[1]) == parameters
    assert graph.flops(416, 416) / 1e9 == pytest.approx(gflops, abs=0.01)


def test_the_mobile_detector_is_within_its_papers_size():
    graph = detector("mobilenetv3", "separable_panet")
    outputs, variables = shapes(graph)
    assert [x.shape for x in outputs] == [(1, 8, 12, 255), (1, 4, 6, 255), (1, 2, 3, 255)]
    assert 4 * sum(leaf.size for leaf in jax.tree.leaves(variables)) <= 56.4e6
    assert graph.flops(416, 416) < detector("cspdarknet53", "panet").flops(416, 416) / 8


def test_darknet49_with_four_scales_is_cheaper_than_yolov3():
    net = Builder("leaky_relu")
    graph = net.graph(BACKBONES["darknet49"](net, net.input(3)))
    assert convolutions(graph) + 1 == 49
    assert [node.activation for node in graph.nodes[1:3]] == ["linear", "leaky_relu"]
    ours, yolov3 = detector("darknet49", "top_down", 4), detector("darknet53", "yolov3")
    assert ours.flops(416, 416) < 0.65 * yolov3.flops(416, 416)


@pytest.mark.parametrize(
    ("name", "published"),  # torchvision's counts, which include a classifier of 1,000 classes
    [(18, 11_689_512), (34, 21_797_672), (50, 25_557_032), (101, 44_549_160), (152, 60_192_808)],
)
def test_resnets_have_their_published_sizes(name, published):
    net = Builder("relu")
    graph = net.graph(BACKBONES[f"resnet{name}"](net, net.input(3)))
    layers = [(n.kernel**2 * graph[n.inputs[0]].width + 2) * n.width for n in graph.nodes if n.op == "conv"]
    assert sum(layers) + 1000 * (graph.nodes[-1].width + 1) == published


@pytest.mark.parametrize(
    ("name", "activations"),
    [("cspdarknet53", {"mish"}), ("mobilenetv3", {"relu", "hard_swish", "hard_sigmoid"}), ("resnet50", {"relu"})],
)
def test_backbones_keep_their_own_activations(name, activations):
    net = Builder("leaky_relu")
    BACKBONES[name](net, net.input(3))
    assert {node.activation for node in net.nodes} - {"linear"} == activations


@pytest.mark.parametrize("backbone", BACKBONES)
def test_any_backbone_goes_with_any_neck_at_any_scale(backbone):
    for neck, levels, scale in itertools.product(NECKS, (1, 3, 4), (0.1, 0.3, 1.5)):
        graph = detector(backbone, neck, levels, scale)
        nodes = {node.name: node for node in graph.nodes}
        assert [nodes[name].stride for name in graph.outputs] == [4, 8, 16, 32][-levels:]
        for node in graph.nodes:
            parts = [nodes[name] for name in node.inputs]
            assert len({part.stride for part in parts}) <= 1
            assert node.op == "concat" or len({part.width for part in parts}) <= 1
    assert detector(backbone, "compact", scale=0.5).flops(64, 64) < 0.6 * detector(backbone, "compact").flops(64, 64)
