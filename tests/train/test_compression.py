import dataclasses
import json
import logging
import shutil
import signal

import jax
import numpy as np
import pytest

import jaxdet
from jaxdet.cli import main
from jaxdet.compress import Budget, DistilConfig
from jaxdet.compress.objectives import Distilled
from jaxdet.data.formats import read_dataset
from jaxdet.detectors.yolo import YoloConfig
from jaxdet.errors import JaxdetError
from jaxdet.geometry import Objects
from jaxdet.infer import saved
from jaxdet.train import CompressConfig, compression, loop, results
from jaxdet.train.log import read_log
from jaxdet.train.plan import make_plan
from jaxdet.train.teaching import in_classes_of

FLAGS = ["--steps", "20", "--keep-channels", "0.7", "--set", "compress.multiple=2", "--set", "checkpoint_seconds=0"]


@pytest.fixture(scope="module")
def compress(finished, trapezoids):
    def run(out, *flags, model=finished):
        main(["compress", str(model), "--data", str(trapezoids), "--out", str(out), *flags])
        return json.loads((out / "metrics.json").read_text())

    return run


@pytest.fixture(scope="module")
def compressed(compress, finished, contents, tmp_path_factory):
    before, out = contents(finished), tmp_path_factory.mktemp("compressed") / "run"
    compress(out, *FLAGS)
    assert contents(finished) == before
    return out


def test_the_command_writes_a_smaller_model_and_a_run_like_any_other(compressed, finished):
    metrics, model = json.loads((compressed / "metrics.json").read_text()), jaxdet.load(compressed)
    figures = metrics["compression"]
    assert list(figures["stages"]) == ["base", "sparse", "pruned", "tuned"]
    assert 0.5 < figures["kept"]["channels"] <= 0.7
    assert (metrics["steps"], metrics["resumed_at"]) == (20, 0)
    assert metrics["parameters"] == figures["stages"]["tuned"]["parameters"] < figures["stages"]["base"]["parameters"]
    assert model.variables["params"].keys() == jaxdet.load(finished).variables["params"].keys()  # no adapters
    assert model.config["optimiser"] == jaxdet.load(finished).config["optimiser"]

    rows = [row for row in read_log(compressed) if "loss" in row]
    assert [row["step"] for row in rows] == sorted({row["step"] for row in rows}) and rows[-1]["step"] == 20
    assert rows[0]["loss_sparsity"] > 0 and rows[-1]["loss_soft"] > 0 and rows[-1]["loss_hints"] > 0
    assert "Channels kept" in (compressed / "report.html").read_text()


def test_it_resumes_in_a_later_stage_to_the_same_weights(compress, compressed, tmp_path):
    def stopping(self, ordinary=loop.Loop._checkpoint):
        ordinary(self)
        if self.config.out.name == "tuned":
            raise loop.Interrupted

    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(loop.Loop, "_checkpoint", stopping)
        compress(tmp_path, *FLAGS)
    assert compress(tmp_path, *FLAGS)["resumed_at"] == 7
    assert len({(out / "model" / "weights.safetensors").read_bytes() for out in (tmp_path, compressed)}) == 1


@pytest.mark.parametrize("change", [["--steps", "30"], ["--keep-channels", "0.5"]])
def test_another_run_is_not_overwritten(compress, compressed, finished, contents, change):
    for out in compressed, finished:
        before = contents(out)
        with pytest.raises(SystemExit, match="choose another --out"):
            compress(out, *FLAGS, *change)
        assert contents(out) == before


def test_what_cannot_work_is_refused_before_any_stage(compress, finished, copied, tmp_path):
    model = jaxdet.load(finished)
    saved.save(dataclasses.replace(model, class_names=("taxiway", "runway")), tmp_path / "other")
    for flags, message in [
        (["--set", f"teacher={tmp_path / 'other'}"], "classes are not the model's"),
        (["--set", "size=[32, 64]"], "settled by the model"),
        (["--keep-blocks", "0.5"], "no residual blocks"),
    ]:
        with pytest.raises(SystemExit, match=message):
            compress(tmp_path / "out", *flags)
        assert not (tmp_path / "out" / "stages").exists()
    with pytest.raises(SystemExit, match="lies within the model"):
        compress(copied / "model" / "small", model=copied)
    shutil.rmtree(copied / "checkpoints")
    with pytest.raises(SystemExit, match="holds a run without"):
        compress(copied)


def test_a_signal_in_a_stages_last_validation_stops_the_run(compress, monkeypatch, tmp_path):
    def signalling(*arguments, validate=results.validate):
        signal.raise_signal(signal.SIGTERM)
        return validate(*arguments)

    monkeypatch.setattr(results, "validate", signalling)
    with pytest.raises(SystemExit, match="stopped after the stage 'sparse'"):
        compress(tmp_path, *FLAGS)


@pytest.mark.parametrize(("losses", "chosen"), [([0.01], "tuned"), ([0.02, 0], "tuned-2"), ([0.02, 0.02], "base")])
def test_with_no_budget_a_fall_of_over_a_point_prunes_less(
    configure, quick_train, finished, monkeypatch, tmp_path, caplog, losses, chosen
):
    caplog.set_level(logging.INFO, "jaxdet")
    monkeypatch.setattr(compression, "accuracy_lost", lambda *_, each=iter(losses): next(each))
    monkeypatch.setattr(compression.Stages, "train", lambda _, name, config, share, origin, *__, **___: origin)
    settings = CompressConfig(enabled=True, share=1, multiple=2)
    metrics = quick_train(configure(tmp_path, init=finished, compress=settings))
    stages = metrics["compression"]["stages"]
    assert metrics["compression"]["chosen"] == chosen and metrics["parameters"] == stages[chosen]["parameters"]
    assert len(losses) == 1 or stages["tuned"]["parameters"] < stages["tuned-2"]["parameters"]
    assert ("left unpruned" in caplog.text) == (chosen == "base")


def test_a_recipe_trains_its_base_first_within_the_one_limit(configure, quick_train, tmp_path):
    settings = CompressConfig(enabled=True, share=0.5, sparse_share=0, keep=Budget(channels=1), rate=1)
    metrics = quick_train(configure(tmp_path, compress=settings, distil=DistilConfig(0, 0, 0, 0)))
    assert metrics["steps"] == 24
    assert {row["stage"]: row["step"] for row in read_log(tmp_path)} == {"base": 12, "tuned": 24}


def test_a_student_takes_its_teachers_anchors_or_is_told_why_not(configure, finished, trapezoids):
    teacher, dataset = jaxdet.load(finished), read_dataset(trapezoids)
    config = configure(None, init=None, model=YoloConfig(anchors_per_level=1))
    assert make_plan(config, dataset, teacher).detector.anchors == teacher.detector.anchors
    with pytest.raises(JaxdetError, match=r"1 anchors each, but the student .* 2 anchors"):
        make_plan(configure(None, init=None), dataset, teacher)
    with pytest.raises(JaxdetError, match=r"classes \(taxiway\) that the model lacks"):
        in_classes_of(teacher, dataclasses.replace(dataset, class_names=("taxiway", "runway")))


def test_a_student_that_is_its_teacher_has_nothing_to_learn_from_it(finished):
    model = jaxdet.load(finished)
    detector, variables = model.detector.folded(model.variables)
    objective = Distilled(detector, detector, DistilConfig())
    variables = objective.with_adapters(variables) | {"teacher": variables}
    variables["params"]["adapters"] = {name: np.eye(len(x)) for name, x in variables["params"]["adapters"].items()}
    labels = Objects.from_quads([[[30, 10], [40, 10], [50, 40], [20, 40]]], [0]).take(None)
    images = np.random.default_rng(0).integers(256, size=(1, 64, 96, 3))
    terms = jax.jit(objective.loss)(variables, images, labels)[1].terms
    np.testing.assert_allclose([terms[name] for name in ("soft", "bounded", "hints")], 0, atol=1e-6)
