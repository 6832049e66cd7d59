"""Prune YOLOv3 and YOLOv4 at full width as their recipes do: the step's time, the size, the speed, and reloading.

python scripts/benchmark_pruning.py [--size 416] [--rounds 8]

The weights are random, so all layers are cut about evenly. A trained network loses more of its late, wide layers.
"""

import argparse
import dataclasses
import tempfile
import time
import timeit
from pathlib import Path

import jax
import numpy as np
from benchmark_networks import forward_pass, random_variables

from experiments import remote_aircraft, runway_quad
from jaxdet.compress import prune
from jaxdet.detectors.yolo import Yolo, build_yolo
from jaxdet.infer import saved
from jaxdet.infer.model import Model
from jaxdet.train import TrainConfig

PRESETS = {"YOLOv3": runway_quad.PRESETS["paper"], "YOLOv4-nl": remote_aircraft.PRESETS["paper"]}


def measure(name: str, config: TrainConfig, side: int, rounds: int, folder: Path) -> None:
    image = jax.random.normal(jax.random.key(0), (1, side, side, 3))
    detector = build_yolo(1, model=dataclasses.replace(config.model, anchors="ladder"))
    variables = random_variables(detector.graph, image)
    start = time.perf_counter()
    pruned = prune(detector, variables, config.compress.keep, (side, side))
    seconds = time.perf_counter() - start

    megabytes, passes = [], []
    for index, (network, weights) in enumerate([(detector, variables), pruned]):
        out = folder / f"{name}-{index}"
        saved.save(Model(network, weights, ("object",), (side, side)), out)
        model = saved.load(out)
        assert isinstance(model.detector, Yolo) and model.detector == network
        jax.tree.map(np.testing.assert_array_equal, model.variables, weights)
        megabytes.append((out / "weights.safetensors").stat().st_size / 1e6)
        passes.append(forward_pass(model.detector.graph, model.variables, image))
        passes[-1]()

    before, after = 1e3 * np.array([[timeit.timeit(run, number=1) for run in passes] for _ in range(rounds)]).T
    low, middle, high = np.percentile(before / after, [10, 50, 90])
    print(f"{name}: pruned in {seconds:.2f} s, and reloaded unchanged")
    print(f"  {megabytes[0]:.1f} MB to {megabytes[1]:.1f} MB, {1 - megabytes[1] / megabytes[0]:.1%} smaller")
    print(f"  {np.median(before):.0f} ms to {np.median(after):.0f} ms, {middle:.1f}× ({low:.1f} to {high:.1f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=416, help="the image's side, a multiple of 32")
    parser.add_argument("--rounds", type=int, default=8)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name, config in PRESETS.items():
            measure(name, config, arguments.size, arguments.rounds, Path(folder))


if __name__ == "__main__":
    main()
