"""`python child.py JOBS RESULTS`: do jobs in a process of its own, and write what each gave or raised."""

import functools
import os
import re
import sys
from unittest import mock

import jax
import numpy as np
from jax._src.lib import _jax
from jax.sharding import Mesh

import jaxdet
from jaxdet.cli.console import reporting
from jaxdet.data.formats import read_dataset
from jaxdet.evaluate.run import evaluate
from jaxdet.geometry import Objects
from jaxdet.train import loop, results, train
from jaxdet.train.step import initial_state, make_step
from tests.train import messages


def run(config, signal=None, at_step=None):
    """Train. The last process sends itself the signal as it begins that step."""
    learning_rate = loop.learning_rate

    def signalling(optimiser, step, progress):
        if step == at_step and jax.process_index() == jax.process_count() - 1:
            os.kill(os.getpid(), signal)
        return learning_rate(optimiser, step, progress)

    with mock.patch.object(loop, "learning_rate", signalling), mock.patch.object(results, "_write_report"):
        return train(config)


def detect(model, data):
    detections = evaluate(jaxdet.load(model), read_dataset(data)).detections
    return [Objects(x.boxes, x.scores, x.classes, x.valid, x.quads) for x in detections]


def cost(model, optimiser, devices, batch, size):
    """The compiled step's operations on each device, and the collectives other than sums that it holds."""
    model = jaxdet.load(model)
    step = make_step(model.detector, optimiser, Mesh(jax.devices()[:devices], "batch"), "float32")
    sample = np.zeros((*size, 3), np.uint8), Objects.from_quads(np.zeros((8, 4, 2)), np.zeros(8))
    inputs = jax.tree.map(lambda x: jax.ShapeDtypeStruct((1, batch, *x.shape), x.dtype), sample)
    compiled = step.lower(initial_state.eval_shape(model.variables, optimiser), *inputs, np.float32(0)).compile()
    moves = re.findall(r"= (.*? (?:all-gather|all-to-all|collective-permute)[\w-]*)\(", compiled.as_text())
    return compiled.cost_analysis()["flops"], moves


def attempt(name, arguments):
    try:
        return {"run": run, "detect": detect, "cost": cost}[name](*arguments)
    except jaxdet.JaxdetError as error:
        return error


if __name__ == "__main__":
    # Left alone, the collectives would listen at the address of the machine's name.
    _jax.make_gloo_tcp_collectives = functools.partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
    jobs = messages.read(sys.argv[1])
    with reporting():
        outcomes = {key: attempt(name, arguments) for key, (name, *arguments) in jobs.items()}
    messages.write(sys.argv[2], outcomes)
