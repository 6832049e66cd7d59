import pytest

from jaxdet.nets.backbones import BACKBONES
from jaxdet.nets.graph import Builder
from jaxdet.nets.receptive import modified_field, theoretical_field


def backbone(name):
    net = Builder("relu")
    return net.graph(BACKBONES[name](net, net.input(3)))


def test_the_fields_of_resnet18_follow_its_layers():
    graph = backbone("resnet18")
    stem = 7 + 2 * 2  # the 7×7 convolution, and the 3×3 pool on cells of 2 pixels
    first = stem + 4 * 2 * 4
    second = first + 2 * 4 + 3 * 2 * 8
    assert [theoretical_field(graph, name) for name in graph.outputs] == [first, second, 211, 435]


def test_a_window_adds_its_cells_and_halvings_shrink_the_modified_field():
    graph = backbone("resnet18")
    assert theoretical_field(graph, graph.outputs[2], 5) == 211 + 4 * 16
    assert modified_field(graph, graph.outputs[2], 5) == pytest.approx(275 / 2)
