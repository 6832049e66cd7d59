import dataclasses
import json

import jax
import numpy as np
import pytest
import safetensors.numpy

import jaxdet
from experiments import aircraft_tail, fod, remote_aircraft
from jaxdet.cli.recipe import run_recipe
from jaxdet.nets import pretrained
from jaxdet.train.plan import Plan, make_plan


def small(config, **changes):
    simulator = dataclasses.replace(config.simulator, train_images=12, val_images=2)
    return dataclasses.replace(config, simulator=simulator, **changes)


@pytest.mark.parametrize("preset", ["fast", "paper"])
@pytest.mark.parametrize("recipe", [fod, aircraft_tail, remote_aircraft], ids=["fod", "tail", "remote"])
def test_each_preset_plans_a_detector_of_boxes_on_whole_scenes(recipe, preset):
    config = small(recipe.PRESETS[preset])
    plan = make_plan(config, recipe.load_data(config))
    assert (plan.detector.shape, plan.tiling) == ("box", None)
    assert plan.detector.anchor_quads.shape[:2] == (config.model.levels, config.model.anchors_per_level)
    assert Plan.from_json(json.loads(json.dumps(plan.to_json()))) == plan


def test_pretrained_weights_choose_the_backbone_and_learn_slowly_once_thawed(tmp_path):
    tensors = {slot.tensor: np.ones(slot.shape, np.float32) for slot in pretrained._slots("mobilenetv3")}
    safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")
    config = small(fod.PRESETS["fast"], pretrained=str(tmp_path), optimiser=aircraft_tail.PRESETS["paper"].optimiser)
    detector = make_plan(config, fod.load_data(config)).detector
    layers = detector.backbone_layers & jax.eval_shape(detector.init, jax.random.key(0))["params"].keys()
    assert layers == pretrained.read_pretrained(str(tmp_path)).variables["params"].keys()
    assert [config.backbone_rate(progress) for progress in (0, 0.49, 0.5)] == [0, 0, 0.1]
    assert dataclasses.replace(config, pretrained=None).backbone_rate(0) == 1


def test_large_scenes_train_on_crops_and_are_predicted_by_tiles(tmp_path):
    arguments = "--steps 150 --size 128 128 --crop 96 --model.scale 0.5 --model.no-refine --simulator.size 512 512"
    arguments += " --simulator.train-images 30 --simulator.val-images 4 --model.anchors clustered"
    run_recipe(fod.PRESETS, fod.run, [*arguments.split(), "--out", str(tmp_path)])
    assert jaxdet.load(tmp_path).tiling.zoom == 1
    assert json.loads((tmp_path / "metrics.json").read_text())["ap50"] > 0.2
    assert "afk-mc2" in (tmp_path / "report.html").read_text()
