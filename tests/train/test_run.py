import dataclasses
import json
import logging
import struct
import time
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import masked_crc32c

import jaxdet
from jaxdet import JaxdetError
from jaxdet.data.formats import read_dataset
from jaxdet.detectors.protocol import LossDetails
from jaxdet.train import folder, loop, results
from jaxdet.train.log import read_log
from jaxdet.train.plan import initial_variables, make_plan
from jaxdet.train.step import gradients
from jaxdet.train.waiting import DataWait


def test_a_run_writes_its_folder(finished):
    names = {"model", "last", "checkpoints", "tensorboard", "log.jsonl", "metrics.json", "report.html", "run.json"}
    assert {path.name for path in finished.glob("[!.]*")} == {*names, "split.json"}
    metrics, record = (json.loads((finished / name).read_text()) for name in ("metrics.json", "run.json"))
    assert (metrics["steps"], metrics["resumed_at"], metrics["images"]) == (24, 0, 21)
    assert record["config"]["seed"] == 0 and record["starts"][0]["versions"]["jaxdet"] == jaxdet.__version__
    assert len(list((finished / "checkpoints").iterdir())) == 2


def read_events(path):
    data, events = path.read_bytes(), []
    while data:
        length, length_sum = struct.unpack_from("<QI", data)
        event, event_sum = struct.unpack_from(f"<{length}sI", data, 12)
        assert (length_sum, event_sum) == (masked_crc32c(data[:8]), masked_crc32c(event))
        events.append(Event.FromString(event))
        data = data[16 + length :]
    return events


def test_both_logs_hold_the_same_rows(finished):
    rows, (path,) = read_log(finished), (finished / "tensorboard").iterdir()
    assert [row["step"] for row in rows if "val_ap50" in row] == [10, 20, 24]
    losses = [row for row in rows if "loss" in row]
    assert losses[-1]["loss"] < losses[0]["loss"] and all(0 <= row["data_wait"] <= 1 for row in losses)
    for row, event in zip(rows, read_events(path)[2:], strict=True):
        assert {"step": event.step} | {x.tag: x.simple_value for x in event.summary.value} == pytest.approx(row, 1e-5)


def test_only_the_run_itself_speaks(configure, children, tmp_path):
    (child,) = children({"run": ("run", configure(tmp_path, steps=2))})
    lines = child.output.splitlines()
    assert [line.split()[0] for line in lines] == ["Data:", "Model:", "Batch", "50%", "100%"]


def test_a_wait_while_the_device_computes_is_no_data_wait():
    wait = DataWait()
    loaded = []

    def block_until_ready():
        while not loaded:
            time.sleep(0.001)

    with wait.loading(SimpleNamespace(block_until_ready=block_until_ready)):
        time.sleep(0.01)
    loaded.append(True)
    assert wait.seconds() == 0


def test_a_wait_after_the_device_has_finished_is_a_data_wait():
    wait = DataWait()
    with wait.loading(np.zeros(1)):
        wait._watcher.submit(time.sleep, 0.001).result()
    assert wait.seconds() > 0


def test_the_best_and_last_models_are_kept_and_patience_ends_a_run(
    configure, quick_train, last_checkpoint, monkeypatch, tmp_path, caplog
):
    scores, weights, validate = iter([0.2, 0.1, 0.5, 0.4, 0.3]), {}, results.validate

    def remembering(*arguments):
        row = validate(*arguments)
        weights[arguments[-1].step] = (tmp_path / "last" / "weights.safetensors").read_bytes()
        return row

    monkeypatch.setattr(results, "summarise", lambda _: {"ap50": 1, "ap50_95": next(scores)})
    monkeypatch.setattr(results, "validate", remembering)
    caplog.set_level(logging.INFO, "jaxdet")
    for _ in range(2):  # the same command again adds nothing
        metrics = quick_train(configure(tmp_path, validate_every=2, patience=2))
        assert (metrics["steps"], metrics["best_step"]) == (10, 6)
    assert (tmp_path / "model" / "weights.safetensors").read_bytes() == weights[6] != weights[10]
    assert "Stopped early at step 10" in caplog.text


def test_a_folder_in_use_is_refused(configure, quick_train, copied, contents):
    before = contents(copied)
    with folder.claim(copied), pytest.raises(JaxdetError, match="another run is using"):
        quick_train(configure(copied, steps=30))
    assert contents(copied) == before


@pytest.mark.parametrize("name", ["notes.txt", "run.json", ""])
def test_a_foreign_out_is_left_as_it_is(name, configure, quick_train, tmp_path):
    file = tmp_path / "out" / name
    file.parent.mkdir(exist_ok=True)
    file.write_text('{"format": 1}')
    with pytest.raises(JaxdetError, match="choose another --out"):
        quick_train(configure(tmp_path / "out"))
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [file] and file.read_text() == '{"format": 1}'


def test_a_loss_that_is_not_finite_stops_the_run_unsaved(configure, quick_train, copied, contents, monkeypatch):
    before = contents(copied / "checkpoints") | contents(copied / "model")
    monkeypatch.setattr(loop, "learning_rate", lambda *_: np.inf)
    with pytest.raises(JaxdetError, match="the loss is not finite by step 2"):
        quick_train(configure(copied, steps=29))
    assert contents(copied / "checkpoints") | contents(copied / "model") == before


def test_a_last_step_that_spoils_the_weights_is_not_saved(configure, quick_train, copied, contents, monkeypatch):
    before = contents(copied / "checkpoints")
    monkeypatch.setattr(loop, "learning_rate", lambda *_: np.inf)
    with pytest.raises(JaxdetError, match="not finite by step 25"):
        quick_train(configure(copied, steps=25))
    assert contents(copied / "checkpoints") == before


def test_accumulation_gives_the_whole_batch_its_mean_gradient():
    def loss(variables, images, labels, dtype):
        error = jnp.mean((images * variables["params"]["gain"] - labels) ** 2)
        return error, LossDetails({"error": error}, variables["batch_stats"] + 1)

    detector, variables = SimpleNamespace(loss=loss), {"params": {"gain": jnp.float32(2)}, "batch_stats": jnp.int32(0)}
    data = np.random.default_rng(0).normal(size=(2, 1, 12)).astype(np.float32)
    whole, parts = (gradients(detector, variables, *x, "float32") for x in (data, data.reshape(2, 3, 4)))
    np.testing.assert_allclose([parts[0]["gain"], parts[2]["loss"]], [whole[0]["gain"], whole[2]["loss"]], 1e-6)
    assert (whole[1], parts[1]) == (1, 3)


@pytest.fixture
def other_classes(trapezoids):
    return dataclasses.replace(read_dataset(trapezoids), class_names=("taxiway", "runway"))


def test_init_keeps_the_graph_and_the_classes_that_it_knows(configure, other_classes, finished):
    config, source = configure(None, init=finished), jaxdet.load(finished)
    plan = make_plan(config, other_classes)
    params = initial_variables(config, plan, other_classes)["params"]
    for name, old in source.variables["params"].items():
        wanted = np.insert(old["kernel"], -1, 0, -1) if name in plan.detector.graph.outputs else old["kernel"]
        np.testing.assert_array_equal(params[name]["kernel"], wanted)


def test_reinitialising_keeps_the_graph_alone(configure, trapezoids, finished):
    config, source, dataset = (
        configure(None, init=finished, reinitialise=True),
        jaxdet.load(finished),
        read_dataset(trapezoids),
    )
    plan = make_plan(config, dataset)
    assert plan.detector.graph == source.detector.graph
    assert all(stats["batches"] == 0 for stats in initial_variables(config, plan, dataset)["batch_stats"].values())


def test_a_frozen_backbone_holds_still_until_it_thaws(configure, quick_train, tiny_model, last_checkpoint, tmp_path):
    before = jaxdet.load(tiny_model).variables["params"]

    def moved(frozen):
        optimiser = dataclasses.replace(configure(None).optimiser, frozen=frozen)
        quick_train(configure(tmp_path / str(frozen), steps=4, optimiser=optimiser))
        after = last_checkpoint(tmp_path / str(frozen))[0]
        return {name for name in before if (before[name]["kernel"] != after[f"variables/params/{name}/kernel"]).any()}

    assert moved(0.5) == set(before)
    assert set(before) - moved(1.0) == {"conv1", "conv2"}


def test_other_classes_train_in_bfloat16_with_accumulation(
    configure, quick_train, other_classes, last_checkpoint, tmp_path
):
    quick_train(configure(tmp_path, steps=10, precision="bfloat16", device_batch=4), other_classes)
    model, (arrays, position) = jaxdet.load(tmp_path), last_checkpoint(tmp_path)
    assert model.class_names == ("taxiway", "runway") and model.detector.graph["conv1"].width == 6
    assert position.samples == 80 and arrays["variables/batch_stats/conv1/batches"] == 20
    assert {x.dtype.name for x in arrays.values()} == {"float32", "int32"}
    losses = [row["loss"] for row in read_log(tmp_path) if "loss" in row]
    assert losses[-1] < losses[0]
