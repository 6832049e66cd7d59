import csv
import importlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import filelock
import pytest

from experiments import ablate
from jaxdet.grids.file import read_grid
from jaxdet.grids.plan import plan_runs, trainings_of

FAKE_RECIPE = """
import os, signal, threading
from dataclasses import dataclass
from pathlib import Path

@dataclass(frozen=True)
class Config:
    data: Path | None = None
    out: Path = Path()
    preset: str = "fast"
    seed: int = 0
    steps: int = 10
    workers: int = 1
    fate: str = "finish"

PRESETS = {"fast": Config()}

def run(config):
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    config.out.mkdir(exist_ok=True)
    with open("starts", "a") as file:
        print(config.steps, config.seed, os.environ.get("CUDA_VISIBLE_DEVICES"), file=file)
    if config.fate == "raise" and not Path("mended").exists():
        raise ValueError("out of luck")
    if config.fate == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    if config.fate == "wait" and not (config.out / "checkpoint").exists():
        if stop.wait(60):
            (config.out / "checkpoint").touch()
        raise RuntimeError("stopped")
    return {"ap50": config.steps + config.seed, "corner_error_px": None, "ap50_by_class": {"a": 1.0}}
"""
FAKE, REAL = 'recipe = "fake_recipe"\n', 'recipe = "runway_quad"\n'


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    (tmp_path / "fake_recipe.py").write_text(FAKE_RECIPE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(ablate.__file__).parents[1]))
    monkeypatch.delenv("SLURM_ARRAY_TASK_ID", raising=False)
    monkeypatch.delitem(sys.modules, "fake_recipe", raising=False)
    importlib.invalidate_caches()


def write(text):
    Path("grid.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return Path("grid.toml")


def run(text, *arguments):
    ablate.main([str(write(text)), "--out", "out", *arguments])


def plan(text):
    return plan_runs(read_grid(write(text)), Path("out"))


def table(name="results.csv"):
    with Path("out", name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def starts():
    return [line.split() for line in Path("starts").read_text().splitlines()]


@pytest.mark.parametrize("name", ablate.SHIPPED)
def test_shipped_grids_are_valid_and_found_by_name(name, capsys):
    ablate.main([name, "--out", "out", "--list"])
    expected = {"runway_looks": 9, "runway_anchors": 9, "runway_iou": 3, "runway_topology": 3}
    lines = capsys.readouterr().out.splitlines()
    assert lines and len(lines) == expected.get(name, len(lines))
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (REAL + "[axes]\nmodel.ancors = ['ladder']", "did you mean 'model.anchors'"),
        (REAL + "[base]\nlearning_rate = 0.1", "did you mean 'optimiser.learning_rate'"),
        (REAL + "[axes]\nmodel.anchors = ['ladder', 'round']", "'sheared', not 'round'"),
        (REAL + "[axes]\nsteps = [1, 2.5]", "steps must be a whole number"),
        (REAL + "[base]\nsteps = true", "steps must be a whole number"),
        (REAL + "[base]\nminutes = nan", "minutes must be a number"),
        (REAL + "[base]\ndecode.vote = 'no'", "true or false"),
        (REAL + "[base]\nsize = [64]", r"size must be \[a whole number, a whole number\]"),
        (REAL + "[axes]\nmodel.shape = ['quad', 'box']\nmodel.anchors = ['sheared']", "needs quads.*'box'"),
        (REAL + "[base]\ndata = 'nowhere'", "no such file or folder: 'nowhere'"),
        (REAL + "[base]\npretrained = '.'", "cannot be read as safetensors"),
        (REAL + "base.pretrained = '.'\naxes.model.backbone = ['fine', 'resnet18']", "cannot vary"),
        (REAL + "[base]\ninit = '.'", "holds no model"),
        (REAL + "[axes]\nsteps = 3", "needs a list"),
        (REAL + "[axes]\nsteps = [3, 3]", "repeats a value"),
        (REAL + "[axes]\nsteps = [1]\n[variants.a]\nsteps = 2", "both by an axis and by variant 'a'"),
        (REAL + "[axes]\nseed = [1]", "give seeds as"),
        (REAL + "seeds = ['../a']", "seed must be a whole number"),
        (REAL + "[base]\nout = '..'", "chooses each run's"),
        (REAL + "preset = 'papre'", "did you mean 'paper'"),
        (REAL + "[axis]", "did you mean 'axes'"),
        (REAL + "variants.a = 1", "must be a table"),
        (REAL + f"[axes]\nsteps = {[*range(1, 101)]}\nbatch = {[*range(1, 12)]}", "limit of 1,000"),
        (REAL + "[base]\nminutes = 0,5", "not valid TOML.*line 3"),
        pytest.param(REAL + "seeds = " + "[" * 5000, "nested too deeply", id="deep"),
        (REAL.encode("utf-16"), "save it as UTF-8"),
        ("recipe = 'no_such_recipe'", "no recipe 'no_such_recipe'"),
        ("recipe = 'json'", "has no PRESETS"),
        ("", "names no recipe"),
    ],
)
def test_a_mistake_is_one_line_before_anything_runs(text, message):
    with pytest.raises(SystemExit, match=f"^error: grid.toml: .*{message}") as caught:
        run(text)
    assert "\n" not in str(caught.value)
    assert not Path("out").exists()


def test_the_way_a_file_is_saved_does_not_matter():
    clean = plan(REAL + "[axes]\nmodel.scale = [1.0, 2.0]\n")
    assert plan('\ufeffrecipe\t= "experiments.runway_quad"\r\n\r\n[axes.model]\r\nscale = [1, 2]') == clean
    assert plan(REAL + '[axes]\n"model.scale" = [1, 2]') == clean


def test_values_take_the_types_of_their_fields():
    (only,) = plan(REAL + "preset = 'paper'\n[base]\nsize = [64, 96]\nsteps = 'None'")
    config = only.training.config
    assert (config.size, config.steps, config.model.backbone) == ((64, 96), None, "darknet53")


def test_a_shared_training_does_not_depend_on_the_order_of_its_cells():
    grid = REAL + "[base]\ndecode.vote = false\n[axes]\nsimulator.val_look = {}\ndecode.nms_threshold = {}"
    looks, thresholds = ["visible", "infrared"], [0.11, 0.22]
    (one,) = trainings_of(plan(grid.format(looks, thresholds)))
    (other,) = trainings_of(plan(grid.format(looks[::-1], thresholds[::-1])))
    assert one == other and len(one.scorings) == 4
    assert one.config.simulator.val_look == "mixed" and one.config.decode.nms_threshold not in thresholds
    assert not one.config.decode.vote


def test_changed_labels_make_another_training(trapezoids):
    shutil.copytree(trapezoids, "data")
    (before,) = plan(REAL + "[base]\ndata = 'data'")
    Path("data/labels/val/val0.txt").write_text("")
    (after,) = plan(REAL + "[base]\ndata = 'data'")
    assert before.training.folder != after.training.folder


def test_results_and_resuming(capsys):
    grid = FAKE + "seeds = [0, 2]\n[axes]\nsteps = [1, 5]"
    run(grid)
    assert [(row["steps"], row["ap50_mean"], row["seeds"]) for row in table()] == [("1", "2", "2"), ("5", "6", "2")]
    assert float(table()[0]["ap50_std"]) == pytest.approx(2**0.5)
    assert [row["ap50"] for row in table("runs.csv")] == ["1", "3", "5", "7"]
    assert "| 5 | 6.000 ± 1.414 | 2 of 2 | finished |" in Path("out/results.md").read_text("utf-8")
    assert Path("out/results.png").read_bytes().startswith(b"\x89PNG")
    earlier = {path: path.read_bytes() for path in Path("out").glob("trainings/*/scores-*")}

    run(grid, "--set", "workers=3")
    assert len(starts()) == 4
    run(grid.replace("5", "7"))
    assert [steps for steps, *_ in starts()[4:]] == ["7", "7"]
    assert table()[1]["ap50_mean"] == "8"
    assert "kept, but not reported (2)" in capsys.readouterr().err
    assert len(earlier) == 4 and all(path.read_bytes() == content for path, content in earlier.items())


def test_the_command_line_holds_in_every_cell():
    run(FAKE + "seeds = [0, 1]\n[variants]\na = {steps = 99}\nb = {}", "--steps", "3", "--seeds", "4")
    assert [row["ap50_mean"] for row in table()] == ["7", "7"]
    assert "replaced the variants' steps" in Path("out/results.md").read_text("utf-8")
    run(FAKE + "[axes]\nsteps = [50, 60]", "--set", "steps=3", "--seeds", "4")
    assert [(row["steps"], row["ap50_std"]) for row in table()] == [("3", "")]
    assert len(starts()) == 1


def test_failed_cells_are_reported_and_tried_again():
    grid = FAKE + "[axes]\nfate = ['raise', 'die', 'finish']"
    with pytest.raises(SystemExit, match="2 of 3 trainings failed"):
        run(grid)
    expected = [("failed", "ValueError: out of luck"), ("failed", "killed by signal 9"), ("finished", "")]
    assert [(row["status"], row["error"]) for row in table()] == expected
    assert "out of luck" in Path("out/results.md").read_text("utf-8")
    Path("mended").touch()
    with pytest.raises(SystemExit, match="1 of 3"):
        run(grid)
    assert [row["status"] for row in table()] == ["finished", "failed", "finished"]


def test_job_array(monkeypatch):
    grid = FAKE + "[axes]\nsteps = [1, 2]"
    run(grid, "--index", "1")
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "0")
    with pytest.raises(SystemExit, match="1 of 2"):
        run(grid, "--collect")
    assert [row["status"] for row in table()] == ["unfinished", "finished"]
    run(grid)
    assert [steps for steps, *_ in starts()] == ["2", "1"]
    assert [row["status"] for row in table()] == ["finished", "finished"]
    with pytest.raises(SystemExit, match="indices are 0-1"):
        run(grid, "--index", "2")


def test_side_by_side_on_the_visible_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    run(FAKE + "seeds = [0, 1, 2]", "--gpus", "2")
    assert {gpu for *_, gpu in starts()} == {"4", "6"}
    with pytest.raises(SystemExit, match="names 2"):
        run(FAKE, "--gpus", "3")


def test_a_training_in_use_is_left_alone():
    (only,) = plan(FAKE)
    only.training.folder.mkdir(parents=True)
    with filelock.FileLock(only.training.folder / ".lock"), pytest.raises(SystemExit, match="1 of 1"):
        run(FAKE)
    assert not Path("starts").exists()


def test_other_results_are_not_overwritten():
    Path("out").mkdir()
    Path("out/results.csv").write_text("mine")
    with pytest.raises(SystemExit, match="not a grid's"):
        run(FAKE)


def test_sigterm_reaches_the_cell_and_the_grid_goes_on_later():
    grid = FAKE + "[axes]\nfate = ['wait', 'finish']"
    with subprocess.Popen([sys.executable, "-m", "experiments.ablate", write(grid), "--out", "out"]) as process:
        while process.poll() is None and not Path("starts").exists():
            time.sleep(0.05)
        os.kill(process.pid, signal.SIGTERM)
    assert process.returncode == 1
    assert len(list(Path("out").glob("trainings/*/run/checkpoint"))) == len(starts()) == 1
    assert [row["status"] for row in table()] == ["unfinished", "unfinished"]
    run(grid)


def test_names_stay_text():
    names = ["=1+1", "../../up", "a|b\n<i>*c*", r"$\nosuch$", "红外"]
    run(FAKE + "[variants]\n" + "".join(f"{json.dumps(name)} = {{}}\n" for name in names))
    assert [row["variant"] for row in table()] == ["'=1+1", "../../up", "a|b <i>*c*", r"$\nosuch$", "红外"]
    assert r"| a\|b &lt;i&gt;\*c\* |" in Path("out/results.md").read_text("utf-8")
    assert {r"$\nosuch$", "红外"} <= set(ElementTree.parse("out/results.svg").getroot().itertext())
    assert [path.name[:6] for path in Path("out/trainings").iterdir()] == ["seed0-"]


def test_two_real_cells_share_one_training(trapezoids):
    grid = REAL + "[base]\nmodel.scale = 0.5\n[variants]\nall = {}\none = {decode.max_detections = 1}"
    run(grid, "--data", str(trapezoids), "--steps", "60")
    (folder,) = Path("out/trainings").iterdir()
    everything, one = table("runs.csv")
    assert float(everything["ap50"]) == json.loads((folder / "run/metrics.json").read_text())["ap50"]
    assert (one["steps"], one["images"], one["parameters"]) == ("60", "21", everything["parameters"])
    assert one["ap50_95"] != everything["ap50_95"]
