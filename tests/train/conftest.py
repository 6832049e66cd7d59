"""One tiny network and one config serve nearly every test, since each new program takes seconds to compile."""

import dataclasses
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import jax
import numpy as np
import pytest

from jaxdet.data.formats import read_dataset
from jaxdet.data.framing import Framing
from jaxdet.data.loader import Samples
from jaxdet.detectors.yolo import YoloConfig, build_yolo
from jaxdet.detectors.yolo.coding import slot_width
from jaxdet.infer import saved
from jaxdet.infer.model import Model
from jaxdet.nets.graph import Builder
from jaxdet.train import OptimiserConfig, TrainConfig, checkpoints, results, train
from jaxdet.train.arrays import to_arrays
from tests.train import messages

OPTIMISER = OptimiserConfig("muon", 0.02, 0.9, schedule="linear", warmup_steps=2, average=True, batch=8)


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """An untrained model of three levels, with widths that no config gives, as after pruning."""
    net = Builder("relu")
    fine = net.conv(net.input(3), 8, 8, 8)
    middle = net.conv(fine, 8, 2, 2)
    levels = [fine, middle, net.conv(middle, 8, 2, 2)]
    graph = net.graph([net.linear(level, slot_width(1, True)) for level in levels])
    nodes = tuple(dataclasses.replace(node, width=6) if node.norm else node for node in graph.nodes)
    square = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    anchors = tuple(np.ravel([square * half for half in (10.0, 16.0, 30.0)]).tolist())
    plain = build_yolo(1, model=YoloConfig(refine=False))
    graph = dataclasses.replace(graph, nodes=nodes)
    detector = dataclasses.replace(plain, graph=graph, anchors=anchors, backbone_end=middle.name)
    variables = jax.jit(detector.init)(jax.random.key(0, impl="unsafe_rbg"))
    folder = tmp_path_factory.mktemp("tiny") / "model"
    saved.save(Model(detector, variables, ("runway",), (64, 96)), folder)
    return folder


@pytest.fixture(scope="session")
def configure(trapezoids, tiny_model):
    shared = TrainConfig(trapezoids, steps=24, init=tiny_model, size=(64, 96), validate_every=10, optimiser=OPTIMISER)
    return lambda out, **changes: dataclasses.replace(shared, out=out, **changes)


@pytest.fixture(scope="session")
def quick_train():
    """`train`, without the report."""

    def run(*arguments):
        with mock.patch.object(results, "_write_report"):
            return train(*arguments)

    return run


@pytest.fixture(scope="session")
def finished(configure, tmp_path_factory):
    """The shared config's run, left alone. Tests must not change it."""
    out = tmp_path_factory.mktemp("finished") / "run"
    train(configure(out))
    return out


@pytest.fixture
def copied(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


@pytest.fixture(scope="session")
def last_checkpoint():
    """A run's arrays by name, and its position."""

    def read(out):
        state, position, _ = checkpoints.restore(out / "checkpoints", OPTIMISER)
        return to_arrays(state), position

    return read


@pytest.fixture(scope="session")
def contents():
    return lambda folder: {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.fixture(scope="session")
def children(tmp_path_factory):
    """Run `child.py` side by side, once for each dictionary of jobs, each time on this many CPU devices."""

    def start(folder, jobs, devices):
        messages.write(folder / "jobs", jobs)
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("SLURM_", "OMPI_"))}
        environment = {name: value for name, value in environment.items() if not name.lower().endswith("_proxy")}
        environment |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
        environment["PYTHONPATH"] = str(Path(__file__).parents[2])
        command = [sys.executable, Path(__file__).with_name("child.py"), folder / "jobs", folder / "results"]
        with (folder / "output").open("w") as output:
            return subprocess.Popen(command, env=environment, stdout=output, stderr=output)

    def outcome(folder, process):
        code, output = process.wait(600), (folder / "output").read_text()
        assert code <= 0, output
        given = messages.read(folder / "results") if code == 0 else None
        return SimpleNamespace(code=code, output=output, results=given)

    def run(*jobs, devices=1):
        folders = [tmp_path_factory.mktemp("child") for _ in jobs]
        processes = [start(folder, own, devices) for folder, own in zip(folders, jobs, strict=True)]
        try:
            return list(map(outcome, folders, processes))
        finally:
            for process in processes:
                process.kill()
                process.wait()

    return run


@pytest.fixture(scope="session")
def spoilt_data(trapezoids, tmp_path_factory):
    """A copy of the data in which one image has a sound header and no pixels."""

    def copy(name):
        root = shutil.copytree(trapezoids, tmp_path_factory.mktemp("spoilt") / "data")
        (path,) = root.glob(f"images/*/{name}.png")
        path.write_bytes(path.read_bytes()[:200])
        return root

    return copy


@pytest.fixture(scope="session")
def late_image(configure, trapezoids):
    """The training image that the shared config's stream reads last of all, and the first step to read it."""
    config, records, first_read = configure(None), read_dataset(trapezoids).splits["train"], {}

    def watched(record):
        return dataclasses.replace(record, read=lambda: (first_read.setdefault(record.name, index), record.read())[1])

    samples = Samples([watched(record) for record in records], Framing(config.size), config.augment, config.seed)
    for index in range(len(records)):
        samples[index]
    name = max(first_read, key=first_read.get)
    return Path(name).stem, first_read[name] // OPTIMISER.batch
