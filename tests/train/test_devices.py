import dataclasses
import json
import re
import shutil
import signal
import socket
from unittest import mock

import jax
import numpy as np
import pytest

import jaxdet
from jaxdet import JaxdetError
from jaxdet.compress import Budget
from jaxdet.data.formats import read_dataset
from jaxdet.evaluate.run import evaluate
from jaxdet.train import ClusterConfig, CompressConfig, OptimiserConfig, TrainConfig
from jaxdet.train.cluster import join_cluster
from jaxdet.train.devices import batch_shape
from jaxdet.train.log import read_log
from jaxdet.train.loop import Interrupted


@pytest.fixture(scope="module")
def common_jobs(configure, finished, trapezoids):
    def jobs(root, **changes):
        shutil.copytree(finished, root / "resumed", dirs_exist_ok=True)
        return {
            "step": ("run", configure(root / "step", steps=1, **changes)),
            "resumed": ("run", configure(root / "resumed", steps=26, **changes)),
            "detections": ("detect", finished, trapezoids),
        }

    return jobs


@pytest.fixture(scope="module")
def one_device(common_jobs, quick_train, tmp_path_factory):
    root = tmp_path_factory.mktemp("one")
    jobs = common_jobs(root)
    return root, {name: quick_train(jobs[name][1]) for name in ("step", "resumed")}


@pytest.fixture(scope="module")
def four_devices(common_jobs, configure, children, tmp_path_factory):
    root = tmp_path_factory.mktemp("four")
    (child,) = children(common_jobs(root) | {"indivisible": ("run", configure(root / "no", batch=6))}, devices=4)
    return root, child.results


@pytest.fixture(scope="module")
def two_processes(common_jobs, configure, children, spoilt_data, late_image, tmp_path_factory):
    root, bad_train, bad_val = tmp_path_factory.mktemp("two"), spoilt_data(late_image[0]), spoilt_data("val1")
    with socket.create_server(("127.0.0.1", 0)) as unused:
        address = f"127.0.0.1:{unused.getsockname()[1]}"

    pruning = CompressConfig(enabled=True, share=1, keep=Budget(channels=0.7), multiple=2)

    def jobs(index):
        return common_jobs(root, cluster=ClusterConfig(address, 2, index)) | {
            "stopped": ("run", configure(root / "stopped"), signal.SIGTERM, 2),
            "bad_train": ("run", configure(root / "bad_train", data=bad_train)),
            "bad_val": ("run", configure(root / "bad_val", data=bad_val, steps=2)),
            "foreign": ("run", configure(root)),
            "compressed": ("run", configure(root / "compressed", steps=3, compress=pruning)),
        }

    leader, other = children(jobs(0), jobs(1), devices=2)
    return root, leader.results, other


def relative_error(arrays, wanted, prefix):
    ours, theirs = (np.concatenate([x[n].ravel() for n in wanted if n.startswith(prefix)]) for x in (arrays, wanted))
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


@pytest.mark.parametrize("layout", ["four_devices", "two_processes"])
def test_a_sharded_step_is_that_of_one_device(layout, request, one_device, last_checkpoint):
    runs = request.getfixturevalue(layout)[0] / "step", one_device[0] / "step"
    (arrays, _), (wanted, _) = map(last_checkpoint, runs)
    row, wanted_row = (read_log(run)[0] for run in runs)
    errors = {name: abs(row[name] / wanted_row[name] - 1) for name in ("loss", "gradient_norm")}
    errors["gradient"] = relative_error(arrays, wanted, "optimiser/mu/")  # after one step, a multiple of the gradient
    errors["statistics"] = relative_error(arrays, wanted, "variables/batch_stats/")
    print(errors)
    assert max(errors.values()) < 1e-5


@pytest.mark.parametrize("layout", ["four_devices", "two_processes"])
def test_a_run_resumes_on_other_devices(layout, request, one_device, last_checkpoint):
    root, outcomes, *_ = request.getfixturevalue(layout)
    assert [outcomes["resumed"][name] for name in ("resumed_at", "steps", "images")] == [24, 26, 21]
    starts = json.loads((root / "resumed" / "run.json").read_text())["starts"]
    assert [(len(start["devices"]), start["batch"]) for start in starts] == [(1, 8), (4, 8)]
    (arrays, _), (wanted, _) = last_checkpoint(root / "resumed"), last_checkpoint(one_device[0] / "resumed")
    assert relative_error(arrays, wanted, "variables/params/") < 1e-4


def test_each_validation_image_counts_once(finished, trapezoids, children, four_devices, two_processes):
    wanted = evaluate(jaxdet.load(finished), read_dataset(trapezoids)).detections
    assert len(wanted) == len({found.scores[0] for found in wanted}) == 21
    (two_devices,) = children({"detections": ("detect", finished, trapezoids)}, devices=2)
    for outcomes in two_devices.results, four_devices[1], two_processes[1], two_processes[2].results:
        for found, same in zip(outcomes["detections"], wanted, strict=True):
            np.testing.assert_allclose(found.scores[0], same.scores[0], 1e-4)
            np.testing.assert_allclose(found.quads[0], same.quads[0], atol=0.01)


def test_a_batch_that_does_not_divide_is_refused(four_devices):
    root, outcomes = four_devices
    assert str(outcomes["indivisible"]) == "--batch 6 does not divide among 4 devices"
    assert not (root / "no").exists()


def test_a_signal_to_one_process_stops_both_with_a_checkpoint(two_processes, last_checkpoint):
    root, outcomes, other = two_processes
    step = last_checkpoint(root / "stopped")[1].step
    for error in outcomes["stopped"], other.results["stopped"]:
        assert isinstance(error, Interrupted) and f"stopped at step {step};" in str(error)


def test_an_error_in_one_process_stops_both(two_processes, late_image, last_checkpoint):
    root, outcomes, other = two_processes
    for job, cause in ("bad_train", f"{late_image[0]}.png"), ("bad_val", "val1.png"), ("foreign", "not a run's"):
        errors = outcomes[job], other.results[job]
        assert all(isinstance(error, JaxdetError) for error in errors) and any(cause in str(e) for e in errors)
    assert [last_checkpoint(root / job)[1].step for job in ("bad_train", "bad_val")] == [late_image[1], 2]


def test_two_processes_compress_together(two_processes):
    root, outcomes, other = two_processes
    for metrics in outcomes["compressed"], other.results["compressed"]:
        assert metrics["steps"] == 3 and metrics["compression"]["kept"]["channels"] <= 0.7
    assert len(json.loads((root / "compressed/stages/tuned/run.json").read_text())["starts"][0]["devices"]) == 4


def test_only_the_leader_speaks(two_processes):
    # JAX's CPU collectives announce themselves, from several threads at once.
    lines = two_processes[2].output.splitlines()
    assert [line for line in lines if line.strip() and not re.search(r"Gloo|connected|ranks|^[\d\s:]+$", line)] == []


def test_work_per_device_falls_in_proportion_and_nothing_is_gathered(tiny_model, children):
    jobs = {devices: ("cost", tiny_model, OptimiserConfig("sgd"), devices, 64, (256, 320)) for devices in (1, 2, 4, 8)}
    (child,) = children(jobs, devices=8)
    print(child.results)
    for devices, (flops, moves) in child.results.items():
        assert flops * int(devices) == pytest.approx(child.results["1"][0], 0.1)
        assert moves == []


def test_the_default_detector_gathers_nothing(trained_run, children):
    (child,) = children({"cost": ("cost", trained_run, OptimiserConfig(), 4, 8, (64, 96))}, devices=4)
    assert child.results["cost"][1] == []


@pytest.mark.parametrize(
    "backend, devices, suited, settings, earlier, wanted",
    [
        ("cpu", 1, 8, {}, None, (1, 8)),
        ("cpu", 3, 8, {}, None, (1, 9)),
        ("cpu", 16, 8, {}, None, (1, 16)),
        ("cpu", 1, 8, {"batch": 20}, None, (4, 5)),
        ("cpu", 1, 8, {}, 64, (8, 8)),
        ("gpu", 1, 8, {}, None, (1, 8)),
        ("gpu", 8, 8, {}, None, (1, 64)),
        ("gpu", 8, 8, {"batch": 16}, None, (1, 16)),
        ("gpu", 2, 8, {}, 64, (2, 32)),
        ("gpu", 6, 8, {}, 64, (1, 66)),
        ("gpu", 1, 64, {"device_batch": 4}, None, (16, 4)),
        ("tpu", 16, 64, {"device_batch": 4}, None, (1, 64)),
    ],
)
def test_the_batch_suits_the_devices(backend, devices, suited, settings, earlier, wanted):
    config = TrainConfig(optimiser=OptimiserConfig(batch=suited), **settings)
    with mock.patch.object(jax, "default_backend", lambda: backend):
        assert batch_shape(config, devices, earlier) == wanted


@pytest.fixture
def initialize(monkeypatch):
    for name in "SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(jax.distributed, "initialize", mock.Mock())
    return jax.distributed.initialize


@pytest.mark.parametrize(
    "environment, launcher, local",
    [
        ({"SLURM_STEP_NUM_TASKS": "8", "SLURM_STEP_NUM_NODES": "2"}, "slurm", None),
        ({"SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_NUM_NODES": "2"}, "slurm", [0, 1]),
        ({"OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_LOCAL_SIZE": "1"}, "ompi", [0, 1]),
    ],
)
def test_a_launcher_is_found(environment, launcher, local, initialize, monkeypatch):
    join_cluster(ClusterConfig())
    initialize.assert_not_called()
    for name, value in (environment | {"CUDA_VISIBLE_DEVICES": "2,3"}).items():
        monkeypatch.setenv(name, value)
    join_cluster(ClusterConfig())
    given = initialize.call_args.kwargs
    assert (given["cluster_detection_method"], given["local_device_ids"]) == (launcher, local)


@pytest.mark.parametrize("changes", [{"processes": None}, {"process_id": 2}, {"coordinator": "127.0.0.1"}])
def test_bad_cluster_flags_are_refused(changes, initialize):
    with pytest.raises(JaxdetError, match="--cluster"):
        join_cluster(dataclasses.replace(ClusterConfig("127.0.0.1:1234", 2, 0), **changes))
    initialize.assert_not_called()
