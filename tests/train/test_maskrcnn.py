import dataclasses
import json

import jax
import numpy as np
import pytest

import jaxdet
from experiments import aerial_maskrcnn
from jaxdet.cli.recipe import run_recipe
from jaxdet.compress import Budget, prune
from jaxdet.data.formats import read_dataset
from jaxdet.data.synthetic import VehicleConfig, simulate_vehicles
from jaxdet.errors import JaxdetError
from jaxdet.evaluate import compression
from jaxdet.nets.network import count_parameters
from jaxdet.train import RcnnTrainConfig, checkpoints, fusion
from jaxdet.train.plan import make_plan

ARGUMENTS = "--steps 200 --fusion-steps 20 --crop 96 --batch 4 --model.scale 0.5 --simulator.size 128 128"
ARGUMENTS += " --simulator.train-images 60 --simulator.val-images 12"


def run(out):
    run_recipe(aerial_maskrcnn.PRESETS, aerial_maskrcnn.run, [*ARGUMENTS.split(), "--out", str(out)])
    return json.loads((out / "metrics.json").read_text())


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("maskrcnn") / "run"
    run(out)
    return out


def test_the_recipe_learns_masks_from_pairs(trained):
    metrics, model = json.loads((trained / "metrics.json").read_text()), jaxdet.load(trained)
    assert (model.detector.shape, model.paired, metrics["steps"]) == ("mask", True, 200)
    assert metrics["ap50"] > 0.15 and metrics["box_ap50"] > 0.15


def test_the_fusion_network_is_saved_as_its_own_stage_left_it(trained):
    state, position, _ = checkpoints.restore(trained / "stages" / "fusion" / "checkpoints", fusion._OPTIMISER)
    saved = jaxdet.load(trained).variables["params"]
    assert position.step == 20
    for name, layer in state.variables["params"].items():
        np.testing.assert_allclose(saved[name]["kernel"], layer["kernel"], atol=1e-5)


def test_its_backbone_is_pruned_and_its_stages_are_measured(trained):
    model = jaxdet.load(trained)
    stage = compression.measure(
        "base", model, simulate_vehicles(VehicleConfig(train_images=1, val_images=3, size=(128, 128)))
    )
    assert compression.compare([stage], stage)["stages"]["base"]["latency_ms"] > 0
    detector, variables = prune(model.detector, model.variables, Budget(parameters=0.7), model.canvas)
    found = jax.eval_shape(detector.detect, variables, np.zeros((1, 128, 128, 4), np.uint8), 0.5)
    assert found.patches.shape[-1] == 28 and count_parameters(variables) <= 0.7 * count_parameters(model.variables)


def test_data_without_partners_has_no_fusion_and_cannot_tune_a_model_of_pairs(trained, trapezoids):
    dataset = read_dataset(trapezoids)
    detector = make_plan(RcnnTrainConfig(), dataset).detector
    assert (detector.fusion, detector.channels, detector.shape) == (None, 3, "mask")
    with pytest.raises(JaxdetError, match="a_co"):
        make_plan(RcnnTrainConfig(), dataclasses.replace(dataset, pairing_fault="a_co.png: has no infrared partner"))
    with pytest.raises(JaxdetError, match="has no infrared"):
        make_plan(RcnnTrainConfig(init=trained), dataset)
