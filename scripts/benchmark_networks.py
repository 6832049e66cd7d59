"""Time the forward pass of the papers' networks in turns, with 80 classes and batch norm folded, on one image.

python scripts/benchmark_networks.py [--size 416] [--rounds 15]
"""

import argparse
import functools
import timeit
from collections.abc import Callable

import jax
import numpy as np

from jaxdet.nets.backbones import BACKBONES
from jaxdet.nets.graph import Builder, Graph
from jaxdet.nets.necks import NECKS
from jaxdet.nets.network import Network, Variables, count_parameters, fold_batch_norm

NETWORKS = {
    "YOLOv3": ("darknet53", "yolov3", 3),
    "Darknet-49": ("darknet49", "top_down", 4),
    "YOLOv4": ("cspdarknet53", "panet", 3),
    "YOLOv4-MobileNetV3": ("mobilenetv3", "separable_panet", 3),
}
BASELINES = {"Darknet-49": "YOLOv3", "YOLOv4-MobileNetV3": "YOLOv4"}


def detector(backbone: str, neck: str, levels: int) -> Graph:
    net = Builder("leaky_relu")
    maps = NECKS[neck](net, BACKBONES[backbone](net, net.input(3))[-levels:])
    return net.graph([net.linear(level, 3 * 85) for level in maps])


def random_variables(graph: Graph, image: jax.Array) -> Variables:
    """Drawn by NumPy, which saves compiling the initialisers."""
    rng = np.random.default_rng(0)

    def draw(leaf: jax.ShapeDtypeStruct) -> np.ndarray:
        values = rng.random(leaf.shape, np.float32)
        return (2 * values - 1) * (leaf.shape[-1] / leaf.size) ** 0.5 if leaf.ndim == 4 else values + 0.5

    return jax.tree.map(draw, jax.eval_shape(Network(graph).init, jax.random.key(0), image))


def forward_pass(graph: Graph, variables: Variables, image: jax.Array) -> Callable[[], object]:
    graph, variables = fold_batch_norm(graph, variables)
    forward = functools.partial(jax.jit(Network(graph).apply), jax.device_put(variables), image)
    return lambda: jax.block_until_ready(forward())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=416, help="the image's side, a multiple of 32")
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    side = arguments.size
    image = jax.random.normal(jax.random.key(0), (1, side, side, 3))

    passes, sizes = {}, {}
    for name, parts in NETWORKS.items():
        graph = detector(*parts)
        variables = random_variables(graph, image)
        megabytes = sum(leaf.nbytes for leaf in jax.tree.leaves(variables)) / 1e6
        gflops = graph.flops(side, side) / 1e9
        sizes[name] = f"{count_parameters(variables):,} parameters, {megabytes:.1f} MB, {gflops:.1f} GFLOPs"
        passes[name] = forward_pass(graph, variables, image)
        passes[name]()

    rounds = [[timeit.timeit(run, number=1) for run in passes.values()] for _ in range(arguments.rounds)]
    times = dict(zip(passes, 1e3 * np.array(rounds).T, strict=True))
    print(f"jax {jax.__version__} on {jax.default_backend()}, {side}×{side}")
    for name in NETWORKS:
        print(f"{name}: {sizes[name]}, {np.median(times[name]):.1f} ms")
    for name, baseline in BASELINES.items():
        low, middle, high = np.percentile(times[baseline] / times[name], [10, 50, 90])
        print(f"{name} is {middle:.2f}× as fast as {baseline} ({low:.2f} to {high:.2f} in eight rounds of ten)")


if __name__ == "__main__":
    main()
