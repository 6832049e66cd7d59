import dataclasses
import json
import logging
import resource
import shutil
import signal
from pathlib import Path

import jax
import numpy as np
import pytest

from jaxdet import JaxdetError
from jaxdet.data.formats import read_dataset
from jaxdet.train import OptimiserConfig, checkpoints, results
from jaxdet.train.arrays import from_arrays, to_arrays
from jaxdet.train.log import read_log
from jaxdet.train.loop import Interrupted
from jaxdet.train.step import initial_state


@pytest.fixture
def assert_like_finished(finished, last_checkpoint):
    def check(out):
        (arrays, position), (wanted, wanted_position) = last_checkpoint(out), last_checkpoint(finished)
        assert {name: x.tobytes() for name, x in arrays.items()} == {name: x.tobytes() for name, x in wanted.items()}
        assert dataclasses.replace(position, seconds=0) == dataclasses.replace(wanted_position, seconds=0)
        for name in "model", "last":
            ours, theirs = (json.loads((run / name / "model.json").read_text()) for run in (out, finished))
            assert ours | {"config": None} == theirs | {"config": None}  # the weights' hash is among them

    return check


def newest(out):
    return max((out / "checkpoints").glob("[0-9]*"))


def test_killed_twice_ends_like_a_run_left_alone(configure, children, quick_train, assert_like_finished, tmp_path):
    config = configure(tmp_path)
    (child,) = children({"term": ("run", config, signal.SIGTERM, 1), "kill": ("run", config, signal.SIGKILL, 23)})
    assert child.code == -signal.SIGKILL
    assert quick_train(config)["resumed_at"] == 20
    assert_like_finished(tmp_path)
    starts = [start["step"] for start in json.loads((tmp_path / "run.json").read_text())["starts"]]
    assert len(starts) == 3 and 1 < starts[1] <= 10
    steps = [row["step"] for row in read_log(tmp_path) if "loss" in row]
    assert steps == sorted(set(steps))


def test_a_run_that_dies_in_its_first_validation_goes_on(configure, quick_train, assert_like_finished, tmp_path):
    validate = results.validate

    def dying(*arguments):
        validate(*arguments)
        raise Interrupted

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(results, "validate", dying)
        quick_train(configure(tmp_path))
    assert quick_train(configure(tmp_path))["resumed_at"] == 10
    assert_like_finished(tmp_path)


def test_an_unreadable_image_keeps_the_work(
    configure, quick_train, spoilt_data, late_image, trapezoids, assert_like_finished, tmp_path
):
    name, step = late_image
    config = configure(tmp_path, data=spoilt_data(name))
    with pytest.raises(JaxdetError, match=rf"^.*{name}\.png.*stopped at step {step};.*$"):
        quick_train(config)
    shutil.copytree(trapezoids, config.data, dirs_exist_ok=True)
    assert quick_train(config)["resumed_at"] == step > 0
    assert_like_finished(tmp_path)


def test_time_already_spent_counts(configure, quick_train, tmp_path):
    config = configure(tmp_path, steps=2, minutes=60)
    quick_train(config)
    state, position, _ = checkpoints.restore(tmp_path / "checkpoints", config.optimiser)
    checkpoints.save(tmp_path / "checkpoints", state, dataclasses.replace(position, seconds=3600 - 1e-6))
    metrics = quick_train(dataclasses.replace(config, steps=100))
    assert metrics["steps"] == 3 and metrics["minutes"] >= 60
    assert quick_train(dataclasses.replace(config, steps=100))["steps"] == 3
    assert quick_train(dataclasses.replace(config, steps=100, minutes=600, workers=2))["steps"] == 100


def test_more_steps_extend_a_run_and_the_same_add_nothing(configure, quick_train, copied, assert_like_finished):
    assert quick_train(configure(copied))["resumed_at"] == 24
    assert_like_finished(copied)
    metrics = quick_train(configure(copied, steps=27))
    assert (metrics["resumed_at"], metrics["steps"]) == (24, 27)


def test_a_lost_model_is_made_again(configure, quick_train, copied):
    shutil.rmtree(copied / "model")
    assert quick_train(configure(copied))["best_step"] == 24


def test_a_changed_config_is_refused_with_its_fields(configure, quick_train, copied, contents):
    before, config = contents(copied), configure(copied, seed=1, steps=20)
    config = dataclasses.replace(config, optimiser=dataclasses.replace(config.optimiser, momentum=0.5))
    with pytest.raises(JaxdetError, match=r"steps was 24, not 20; seed was 0, not 1; optimiser.momentum was 0.9, not"):
        quick_train(config)
    assert contents(copied) == before


def test_changed_labels_are_refused(configure, quick_train, copied, trapezoids):
    dataset = read_dataset(trapezoids)
    fewer = dataclasses.replace(dataset, splits={**dataset.splits, "train": dataset.splits["train"][1:]})
    with pytest.raises(JaxdetError, match="other images or labels"):
        quick_train(configure(copied), fewer)


def truncate_arrays(path):
    for file in (file for file in (path / "arrays").rglob("*") if file.is_file() and file.parent.name == "d"):
        file.write_bytes(file.read_bytes()[:10])


def change_position(path):
    file = path / "checkpoint.json"
    file.write_text(file.read_text().replace('"step": 24', '"step": 23'))


@pytest.mark.parametrize("damage", [truncate_arrays, change_position, lambda path: shutil.rmtree(path / "arrays")])
def test_a_damaged_checkpoint_falls_back(damage, configure, quick_train, copied, assert_like_finished, caplog, capfd):
    path = newest(copied)
    damage(path)
    quick_train(configure(copied))
    (warning,) = (record.message for record in caplog.records if record.levelno >= logging.WARNING)
    assert f"{path} is damaged; going back" in warning
    assert capfd.readouterr() == ("", "")
    assert_like_finished(copied)


def test_a_run_with_no_sound_checkpoint_is_refused(configure, quick_train, copied, contents):
    for path in (copied / "checkpoints").iterdir():
        truncate_arrays(path)
    before = contents(copied)
    with pytest.raises(JaxdetError, match="every checkpoint is damaged"):
        quick_train(configure(copied))
    assert contents(copied) == before


def test_a_newer_format_is_not_taken_for_damage(configure, quick_train, copied):
    file = newest(copied) / "checkpoint.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": checkpoints.FORMAT + 1}))
    with pytest.raises(JaxdetError, match="newer jaxdet"):
        quick_train(configure(copied))


def test_a_full_disk_loses_no_checkpoint(configure, copied, contents, caplog):
    folder = copied / "checkpoints"
    before, (state, position, _) = contents(folder), checkpoints.restore(folder, configure(copied).optimiser)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(JaxdetError, match=r"^.*cannot write a checkpoint, and the earlier ones stand: .*large.*$"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
        try:
            checkpoints.save(folder, state, position)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(folder) == before and len(list(folder.iterdir())) == 2
    assert not caplog.records


@pytest.mark.parametrize("writer", ["log.Log.write", "checkpoints.write_json", "results.saved.write_atomically"])
def test_a_full_disk_gives_one_line_and_the_run_goes_on_later(writer, configure, quick_train, copied, contents):
    def full(*_):
        raise OSError(28, "No space left on device")

    config, before = configure(copied, steps=26), contents(copied / "model")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(JaxdetError, match=f"^{copied}.*: No space left.*$"):
        patch.setattr(f"jaxdet.train.{writer}", full)
        quick_train(config)
    assert contents(copied / "model") == before
    assert quick_train(config)["resumed_at"] >= 24


@pytest.mark.parametrize(
    "method, quantities",
    [("sgd", {"trace"}), ("adamw", {"count", "mu", "nu"}), ("muon", {"count", "count'", "mu", "nu", "ns_coeffs"})],
)
def test_stored_names_are_those_of_format_1(method, quantities):
    config, rng = OptimiserConfig(method), np.random.default_rng(0)
    variables = {"params": {"conv1": {"kernel": np.zeros((1, 1, 2, 3)), "bias": np.zeros(3)}}, "batch_stats": {}}
    state = jax.tree.map(lambda x: rng.normal(size=x.shape), initial_state.eval_shape(variables, config))
    arrays = to_arrays(state)
    names = [name.split("/")[1:] for name in arrays if name.startswith("optimiser/")]
    assert {name[0] for name in names} == quantities
    assert {tuple(name[1:]) for name in names} <= {(), ("conv1", "kernel"), ("conv1", "bias")}
    jax.tree.map(np.testing.assert_array_equal, from_arrays(arrays, config), state)


def test_a_checkpoint_of_format_1_opens_whole(last_checkpoint):
    fixture = Path(__file__).parents[1] / "fixtures" / "format-1"
    arrays, position = last_checkpoint(fixture)
    (index,) = fixture.glob("checkpoints/*/checkpoint.json")
    assert arrays.keys() == {name for name, _, _ in json.loads(index.read_text())["arrays"]}
    assert (position.step, position.samples, arrays["step"]) == (4, 32, 4)
