import json
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import pytest

from experiments import runway_quad
from jaxdet import load
from jaxdet.cli import main
from jaxdet.cli.recipe import run_recipe
from jaxdet.data.formats import read_dataset
from jaxdet.infer.pictures import as_rows

SCORER = Path(__file__).parents[2] / "shared" / "tools" / "score.py"


def jaxdet(*arguments):
    main([str(argument) for argument in arguments])


def failure(command, *arguments):
    with pytest.raises(SystemExit) as stopped:
        command(*arguments)
    message = stopped.value.code
    assert message.startswith("error: ")
    assert "\n" not in message
    return message


def recipe(*arguments):
    run_recipe(runway_quad.PRESETS, runway_quad.run, [str(argument) for argument in arguments])


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_run_learns_and_writes_what_it_promises(trained_run):
    metrics = json.loads((trained_run / "metrics.json").read_text())
    assert metrics["ap50"] > 0.95
    assert metrics["corner_error_px"] < 2.5
    assert (metrics["steps"], metrics["resumed_at"], metrics["synthetic"]) == (300, 0, False)
    assert lines(trained_run / "log.jsonl")[-1]["step"] == 300
    assert "<html" in (trained_run / "report.html").read_text()


def test_evaluate_repeats_the_figures_of_the_run(trained_run, trapezoids, capsys):
    jaxdet("evaluate", trained_run / "model", trapezoids, "--json")
    figures, metrics = json.loads(capsys.readouterr().out), json.loads((trained_run / "metrics.json").read_text())
    for key in "ap50", "ap50_95", "precision", "corner_error_px", "ap50_by_class", "images":
        assert figures[key] == metrics[key]
    jaxdet("evaluate", trained_run, trapezoids, "--json", "--split", "train")
    assert json.loads(capsys.readouterr().out)["images"] == 48


def test_evaluate_pairs_classes_by_name(trained_run, trapezoids, tmp_path, capsys):
    data = shutil.copytree(trapezoids, tmp_path / "data")
    (data / "data.yaml").write_text("train: images/train\nval: images/val\nnames: {7: runway}\n")
    for path in data.glob("labels/*/*.txt"):
        path.write_text("7" + path.read_text()[1:])
    jaxdet("evaluate", trained_run, data, "--json")
    assert json.loads(capsys.readouterr().out)["ap50_by_class"]["runway"] > 0.95
    (data / "data.yaml").write_text("train: images/train\nval: images/val\nnames: {7: apron}\n")
    assert "classes" in failure(jaxdet, "evaluate", trained_run, data)


@pytest.mark.skipif(not SCORER.exists(), reason="the independent scorer is absent")
def test_an_independent_scorer_agrees_with_the_run(trained_run, trapezoids, tmp_path):
    jaxdet("predict", trained_run, trapezoids / "images/val", "--out", tmp_path, "--min-score", 0.001, "--no-pictures")
    truth = [
        {"image": r.name, "detections": as_rows(r.labels, ["runway"])} for r in read_dataset(trapezoids).splits["val"]
    ]
    (tmp_path / "truth.jsonl").write_text("\n".join(map(json.dumps, truth)))
    command = [sys.executable, SCORER, tmp_path / "truth.jsonl", tmp_path / "detections.jsonl", "--shape", "quad"]
    theirs, ours = json.loads(subprocess.check_output(command)), json.loads((trained_run / "metrics.json").read_text())
    for key, value in theirs.items():
        assert ours[key] == pytest.approx(value, abs=2e-3)


def test_predict_writes_a_line_and_a_picture_for_each_image(trained_run, trapezoids, tmp_path):
    source = tmp_path / "in"
    (source / "跑道").mkdir(parents=True)
    image = cv2.imread(str(trapezoids / "images/val/val0.png"))
    (source / "跑道" / "a b.PNG").write_bytes(cv2.imencode(".png", image)[1])
    cv2.imwrite(str(source / "blank.jpg"), np.zeros((50, 300), np.uint8))
    (source / "broken.jpg").write_text("not a picture")
    assert "broken.jpg" in failure(jaxdet, "predict", trained_run, source, "--out", tmp_path / "out")
    blank, runway = lines(tmp_path / "out" / "detections.jsonl")
    assert blank == {"image": "blank.jpg", "detections": []}
    assert runway["image"] == "跑道/a b.PNG"
    assert [list(row) for row in runway["detections"]] == [["class", "score", "box", "quad"]]
    drawn = cv2.imdecode(np.fromfile(tmp_path / "out/pictures/跑道/a b.PNG", np.uint8), cv2.IMREAD_COLOR)
    assert 0 < (drawn != image).mean() < 0.5


def test_predict_overwrites_nothing(trained_run, trapezoids, tmp_path):
    command = "predict", trained_run, trapezoids / "images/val/val0.png", "--out", tmp_path
    jaxdet(*command)
    before = (tmp_path / "detections.jsonl").read_text()
    assert "exists already" in failure(jaxdet, *command)
    assert (tmp_path / "detections.jsonl").read_text() == before


def test_an_interrupted_prediction_does_not_look_finished(trained_run, trapezoids, tmp_path):
    command = "predict", trained_run, trapezoids / "images/val", "--out", tmp_path
    with mock.patch("jaxdet.infer.pictures.as_rows", side_effect=KeyboardInterrupt), pytest.raises(SystemExit):
        jaxdet(*command)
    assert not (tmp_path / "detections.jsonl").exists()
    jaxdet(*command)
    assert len(lines(tmp_path / "detections.jsonl")) == 21


def test_boxes_with_no_split_train_a_box_detector_and_evaluate_on_what_it_held_out(trapezoids, tmp_path, capsys):
    data = shutil.copytree(trapezoids / "images/train", tmp_path / "data")
    for record in read_dataset(trapezoids).splits["train"]:
        low, high = record.labels.boxes.reshape(2, 2) / (96, 64)
        (data / Path(record.name).with_suffix(".txt").name).write_text(
            "0 {} {} {} {}".format(*(low + high) / 2, *high - low)
        )
    recipe("--data", data, "--out", tmp_path / "run", "--steps", 300, "--model.scale", 0.5)
    capsys.readouterr()
    jaxdet("evaluate", tmp_path / "run", data, "--json")
    figures = json.loads(capsys.readouterr().out)
    assert (figures["split"], figures["images"], figures["corner_error_px"]) == ("val", 7, None)
    assert figures["ap50"] > 0.9
    assert load(tmp_path / "run")(record.read()).quads is None


def test_inspect_counts(trapezoids, capsys):
    jaxdet("inspect", trapezoids, "--json")
    summary = json.loads(capsys.readouterr().out)
    assert [summary[key] for key in ("format", "images", "objects", "classes")] == ["yolo", 69, 69, {"runway": 69}]


def test_bad_input_gets_one_line_and_leaves_no_run(trapezoids, tmp_path):
    data, out = shutil.copytree(trapezoids, tmp_path / "data"), tmp_path / "out"
    assert "absent: no such" in failure(recipe, "--data", tmp_path / "absent", "--out", out)
    assert "minutes must be above 0" in failure(recipe, "--minutes", 0, "--out", out)
    (data / "labels/train/train3.txt").write_text("\n0 0.5 0.5 oops 0.1\n")
    assert "train3.txt:2" in failure(recipe, "--data", data, "--out", out)
    (data / "labels/train/train3.txt").unlink()
    (data / "images/val/val2.png").write_text("not a picture")
    assert "val2.png" in failure(recipe, "--data", data, "--out", out)
    assert not out.exists()


def test_flags_override_the_chosen_preset():
    seen = []

    def run(config):
        seen.append(config)
        return {}

    run_recipe(runway_quad.PRESETS, run, ["--preset", "paper", "--model.scale", "0.25"])
    assert (seen[0].model.backbone, seen[0].model.scale, seen[0].optimiser.method) == ("darknet53", 0.25, "sgd")


def test_help_does_not_import_jax():
    code = "import sys, jaxdet.cli; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[1]).returncode == 0
