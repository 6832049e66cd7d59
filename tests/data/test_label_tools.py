"""`inspect`, `convert`, combined sources and TensorFlow Datasets."""

import argparse
import dataclasses
import json
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import shapely
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from jaxdet.cli import data_commands
from jaxdet.data.augment import AugmentConfig
from jaxdet.data.convert.run import convert, convert_labels
from jaxdet.data.formats import read_dataset
from jaxdet.data.framing import Framing
from jaxdet.data.loader import Samples
from jaxdet.data.records import Crowds, Dataset, Record
from jaxdet.data.sources import includes, open_data
from jaxdet.data.splits import split_to_json, with_validation
from jaxdet.data.tfds.shards import library
from jaxdet.errors import JaxdetError
from jaxdet.geometry import Objects

NAMES = ("plane", "跑道", "007")


def command(*arguments):
    parser = argparse.ArgumentParser()
    data_commands.add_to(parser.add_subparsers())
    options = vars(parser.parse_args(list(map(str, arguments))))
    options.pop("command")(**options)


def scene(rng, name, shape="quad", dtype=np.uint8):
    height, width = rng.integers(40, 90, 2).tolist()
    count = rng.integers(1, 5) if name[-5] != "2" else 0
    quads = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * rng.uniform(5, 9, (count, 1, 2))
    quads += rng.uniform(0, (width, height), (count, 1, 2)) + rng.uniform(-2, 2, (count, 4, 2)) * (shape == "quad")
    image = rng.integers(0, np.iinfo(dtype).max, (height, width, 3), dtype)
    labels = Objects.from_quads(quads, rng.integers(0, 3, count))
    return Record(name, (height, width), labels, lambda: image, rng.random(count) < 0.3)


def random_data(seed, shape="quad", dtype=np.uint8):
    rng = np.random.default_rng(seed)
    splits = {s: [scene(rng, f"{s}/a b.é{i}.png", shape, dtype) for i in range(5)] for s in ("train", "val", "test")}
    return Dataset("made", NAMES, shape, splits)


def flags(record):
    return [False] * record.labels.count if record.difficult is None else record.difficult.tolist()


def assert_same(found, wanted, difficult=True):
    assert (found.shape, list(found.splits)) == (wanted.shape, list(wanted.splits))
    for split, records in wanted.splits.items():
        for one, other in zip(found.splits[split], records, strict=True):
            assert (Path(one.name).name, one.size) == (Path(other.name).name, other.size)
            assert [found.class_names[i] for i in one.labels.classes] == [NAMES[i] for i in other.labels.classes]
            np.testing.assert_allclose(one.labels.quads, other.labels.quads, atol=1e-4)
            np.testing.assert_array_equal(one.read(), other.read(), strict=True)
            assert not difficult or flags(one) == flags(other)


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, int):
            cv2.imwrite(str(root / name), np.random.default_rng(content).integers(0, 255, (50, 100, 3), np.uint8))
        else:
            (root / name).write_text(content)
    return root


def rich_data():
    """With all that a record can hold."""
    data = random_data(0, dtype=np.uint16)
    first = data.splits["train"][0]
    runs = coco_masks.encode(np.asfortranarray(np.tri(*first.size, dtype=np.uint8)))
    runs["counts"] = runs["counts"].decode()
    pentagon = np.array([[10, 10], [20.1, 8], [26, 17], [19, 25], [9, 21]], np.float32)
    labels = Objects.from_quads([[[9, 8], [26, 8], [26, 25], [9, 25]]] * 3, [0, 1, 2])
    outlines = [(pentagon,), runs, None]
    data.splits["train"][0] = dataclasses.replace(
        first, labels=labels, difficult=np.arange(3) == 2, outlines=outlines, crowds=Crowds(labels.take([1]), [runs])
    )
    for records in data.splits.values():
        records[:] = [dataclasses.replace(x, read_infrared=lambda x=x: x.read()[::-1], sequence="v") for x in records]
    return data


@pytest.mark.parametrize("shape", ["box", "quad"])
@pytest.mark.parametrize("seed", range(3))
def test_labels_survive_every_format_in_turn(tmp_path, seed, shape):
    wanted = found = random_data(seed, shape)
    order = np.random.default_rng(seed).permutation(["coco", "dota"]).tolist()
    for target in *order, "yolo":
        notes = convert_labels(found, target, tmp_path / target).notes
        found = read_dataset(tmp_path / target)
        assert found.format == target
        assert_same(found, wanted, difficult=target != "yolo")
    assert any("no difficult flag" in note for note in notes)


def test_pycocotools_loads_the_labels(tmp_path):
    data = rich_data()
    convert_labels(data, "coco", tmp_path)
    truth = COCO(tmp_path / "annotations/instances_train.json")
    polygon, painted, quad, crowd = truth.imgToAnns[1]
    first = data.splits["train"][0]
    assert polygon["area"] == pytest.approx(shapely.Polygon(first.outlines[0][0]).area, rel=0.05)
    np.testing.assert_array_equal(truth.annToMask(painted), np.tri(*first.size))
    assert (quad["bbox"], truth.annToMask(quad).sum(), crowd["iscrowd"]) == ([9, 8, 17, 17], 17 * 17, 1)
    assert truth.cats[painted["category_id"]]["name"] == NAMES[1]


@pytest.mark.parametrize(
    ("target", "lost"),
    [("coco", ["infrared", "video"]), ("yolo", ["1 crowd", "painted", "difficult"]), ("dota", ["no masks: 2"])],
)
def test_what_is_lost_is_said(tmp_path, target, lost):
    notes = convert_labels(rich_data(), target, tmp_path).notes
    assert all(any(words in note for note in notes) for words in lost)


@pytest.mark.parametrize("target", ["coco", "yolo", "dota"])
def test_odd_names_stay_inside_and_apart(tmp_path, target):
    rng = np.random.default_rng(0)
    names = ["../../up.png", str(tmp_path / "abs.png"), "..\\..\\up.png", "a/x.png", "a/x.jpg", "a/X.png", "b/x.png"]
    names += ["a_x.png", ".hidden.png", "classes.png", "nul.png", "x" * 300 + ".png", "new\nline.png"]
    data = Dataset("made", ("../../a", "a b", "a-b"), "quad", {"train": [scene(rng, name) for name in names]})
    out = tmp_path / "deep/down/out"
    done = convert_labels(data, target, out)
    assert all(file.is_relative_to(out) for file in tmp_path.rglob("*") if file.is_file())
    found, renamed = read_dataset(out), json.loads((out / "renamed.json").read_text())
    counts = {renamed.get(record.name, Path(record.name).name): record.labels.count for record in found.splits["train"]}
    assert counts == {record.name: record.labels.count for record in data.splits["train"]}
    assert len(found.class_names) == 3 and "new names" in done.notes[-1]


def test_nothing_is_overwritten_and_a_failure_leaves_nothing(tmp_path):
    with pytest.raises(JaxdetError, match="exists already"):
        convert_labels(random_data(0), "yolo", write(tmp_path / "used", {"mine.txt": "mine"}))
    data = random_data(0)
    data.splits["test"][4] = dataclasses.replace(data.splits["test"][4], read=lambda: read_dataset(tmp_path / "absent"))
    with pytest.raises(JaxdetError, match="absent"):
        convert_labels(data, "yolo", tmp_path / "new")
    assert [file.name for file in tmp_path.glob("*/*")] == ["mine.txt"]


def test_fractions_without_images_do_not_become_pixels(tmp_path):
    with pytest.raises(JaxdetError, match="needs the images' sizes"):
        convert([write(tmp_path / "in", {"a.txt": "0 0.5 0.5 0.2 0.2"})], "dota", tmp_path / "out")


@pytest.fixture
def predicted(tmp_path):
    """Labels as a benchmark, with ids of its own, and the same labels as detections."""
    data = dataclasses.replace(random_data(1), class_ids=(4, 9, 20))
    records = [dataclasses.replace(record, difficult=None) for record in data.splits["val"]]
    data = dataclasses.replace(data, splits={"val": records})
    convert_labels(data, "coco", tmp_path / "truth")
    lines = []
    for record in records[::-1]:
        columns = record.labels.classes, record.labels.boxes.tolist(), record.labels.quads.tolist()
        found = [{"class": NAMES[c], "score": 0.75, "box": b, "quad": q} for c, b, q in zip(*columns, strict=True)]
        lines.append(json.dumps({"image": Path(record.name).name, "detections": found}))
    write(tmp_path, {"run/detections.jsonl": "\n".join(lines)})
    return data


@pytest.mark.parametrize("kind", ["bbox", "segm"])
def test_results_take_a_benchmarks_ids(tmp_path, predicted, kind):
    file = tmp_path / "truth/annotations/instances_val.json"
    command("convert", tmp_path / "run", "--to", "coco", "--out", tmp_path / "out", "--images", file)
    truth = COCO(file)
    scores = COCOeval(truth, truth.loadRes(str(tmp_path / "out/results.json")), kind)
    scores.evaluate(), scores.accumulate(), scores.summarize()
    assert scores.stats[0] == pytest.approx(1)


@pytest.mark.parametrize("target", ["coco", "yolo", "dota"])
def test_predictions_become_labels(tmp_path, predicted, target):
    convert([tmp_path / "run/detections.jsonl"], target, tmp_path / "out", tmp_path / "truth/images/val")
    found = read_dataset(tmp_path / "out")
    records = sorted(found.splits["train"], key=lambda record: record.name)
    assert_same(dataclasses.replace(found, splits={"val": records}), predicted)


def test_predictions_without_images(tmp_path):
    found = [{"class": "../small car", "score": 0.25, "box": [1, 2, 30, 40.5], "track": 1}]
    lines = [{"image": "a b.mp4", "frame": 7, "detections": found}, {"image": "P1.png", "detections": found}]
    run = write(tmp_path / "run", {"detections.jsonl": "\n".join(map(json.dumps, lines))})
    convert([run], "dota", tmp_path / "dota")
    quads, boxes = (file.read_text().splitlines() for file in sorted(tmp_path.glob("dota/Task*/*small-car.txt")))
    assert (quads[0], boxes[1]) == ("a_b_000007 0.25 1 2 30 2 30 40.5 1 40.5", "P1 0.25 1 2 30 40.5")
    assert any("only results.json" in note for note in convert([run], "coco", tmp_path / "coco").notes)
    with pytest.raises(JaxdetError, match="--images"):
        convert([run], "yolo", tmp_path / "yolo")


def test_damaged_predictions_convert_or_get_our_error(tmp_path):
    row = {"class": "a", "score": 0.5, "box": [1, 2, 3, 4], "mask": {"size": [5, 6], "counts": [7, 2, 21]}}
    line = {"image": "a.png", "size": [5, 6], "detections": [row]}
    odd = None, "", "..", 1e99, -1, [], [[1]], [1, 2], {}, {"size": 1}, "\ud800"
    cases = [line | {key: value} for key in (*line, "frame") for value in odd]
    cases += [line | {"detections": [row | {key: value}]} for key in (*row, "quad") for value in odd]
    refused = 0
    for index, case in enumerate(cases):
        file = write(tmp_path, {"d.jsonl": f"\n{json.dumps(case)}"}) / "d.jsonl"
        try:
            convert([file], ("coco", "dota", "yolo")[index % 3], tmp_path / str(index))
        except JaxdetError as error:
            refused += "d.jsonl:2: " in str(error)
    assert len(cases) / 2 < refused < len(cases)


def test_inspect_names_each_problem(tmp_path, capsys):
    good = "10 10 30 10 30 20 10 20 car 0\n"
    bad = "5 5 5 5 5 5 5 5 car 0\n10 10 30 20 30 10 10 20 car 0\n90 10 120 10 120 20 90 20 bus 0\n"
    files = {"train/a.png": 1, "train/b.png": 2, "val/copy.png": 1, "val/c.png": 3, "train/a.txt": good + bad}
    data = write(tmp_path / "data", files | dict.fromkeys(["train/lost.txt", "val/c.txt"], good))
    command("inspect", data, "--json", "--out", tmp_path / "out")
    report = json.loads(capsys.readouterr().out)
    assert {problem["kind"]: Path(problem["place"]).name for problem in report["problems"]} == {
        "no_area": "a.txt:2",
        "self_crossing": "a.txt:3",
        "outside": "a.txt:4",
        "no_image": "lost.txt",
        "duplicate": "copy.png",
    }
    assert (len(report["problems"]), report["classes"]) == (5, {"bus": 1, "car": 5})
    assert report["anchors"]["mean_iou"]["3"] == 1 and report["object_scales"]["tiny"] == 3
    command("inspect", data, "--out", tmp_path / "out")
    assert "a.txt:4: the label reaches 20 px outside" in capsys.readouterr().out
    assert len({file.read_bytes() for file in (tmp_path / "out").iterdir()}) == 1 < len(list(tmp_path.glob("out/*")))


def test_inspect_draws_labels_without_images(tmp_path, capsys):
    data = write(tmp_path / "data", {"a.txt": "0 0.5 0.25 0.5 0.25\n"})
    command("inspect", data, "--json", "--out", tmp_path)
    report = json.loads(capsys.readouterr().out)
    assert (report["classes"], report["problem_counts"]) == ({"0": 1}, {"no_image": 1})
    rows, columns = np.nonzero(np.ptp(cv2.imread(report["contact_sheet"])[:300], axis=2) > 40)
    np.testing.assert_allclose([columns.min(), rows.min(), columns.max(), rows.max()], [82, 40, 242, 120], atol=3)


def test_sources_combine_by_class_name(tmp_path):
    one, other = random_data(0), random_data(1, "box")
    other = dataclasses.replace(other, class_names=("bird", "007", "plane"), splits={"train": other.splits["train"]})
    paths = tmp_path / "a/data", tmp_path / "b/data"
    for data, path in zip((one, other), paths, strict=True):
        convert_labels(data, "yolo", path)
    assert split_to_json(open_data([paths[1]])) == split_to_json(read_dataset(paths[1]))
    both = open_data(paths)
    assert (both.class_names, both.shape, with_validation(both) is both) == ((*NAMES, "bird"), "quad", True)
    found = {r.name: [both.class_names[i] for i in r.labels.classes] for s in both.splits.values() for r in s}
    assert len(found) == 20 and split_to_json(both)["val"][-1] == "data-2/images/train/a b.é4.png"
    for record in other.splits["train"]:
        assert found[f"data-2/images/{record.name}"] == [other.class_names[i] for i in record.labels.classes]
    assert includes([*paths, "tfds:absent"], paths[1] / "data.yaml") and not includes(paths[0], paths[1])
    with pytest.raises(JaxdetError, match="twice"):
        open_data([*paths, f"{paths[0]}:yolo"])


@pytest.fixture
def tfds(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    return library()


def test_tfds_loses_nothing(tmp_path, tfds):
    wanted = rich_data()
    assert not convert_labels(wanted, "tfds", tmp_path / "mine").notes
    found = open_data("tfds:mine:1.*.*")
    assert_same(found, wanted)
    assert split_to_json(found) == split_to_json(wanted) == split_to_json(open_data(tmp_path / "mine"))
    one, other = (data.splits["train"][0] for data in (found, wanted))
    np.testing.assert_equal((one.outlines, one.read_infrared()), (other.outlines, other.read_infrared()))
    assert (one.crowds.outlines, one.crowds.regions.classes, one.sequence) == (other.crowds.outlines, [1], "v")
    streams = (Samples(data.splits["train"], Framing((64, 64)), AugmentConfig(), 0) for data in (found, wanted))
    np.testing.assert_array_equal(*(samples.batch(np.array([11, 3]))[0] for samples in streams))


def test_tfds_itself_reads_ours_and_we_need_no_tensorflow(tmp_path, tfds, trapezoids):
    command("convert", trapezoids, "--to", "tfds", "--out", tmp_path / "mine")
    record = read_dataset(trapezoids).splits["val"][3]
    example = tfds.builder_from_directory(tmp_path / "mine/1.0.0").as_data_source("validation")[3]
    np.testing.assert_array_equal(example["image"], record.read())
    np.testing.assert_allclose(
        np.array(example["objects"]["bbox"])[:, [1, 0, 3, 2]] * (96, 64, 96, 64), record.labels.boxes, 1e-5
    )
    code = "import sys, jaxdet.data.sources as s; s.open_data('tfds:mine').splits['val'][0].read(); "
    code += "sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2]).returncode == 0


def test_tfrecords_with_the_features_of_coco(tmp_path, tfds):
    kinds, folder = tfds.features, tmp_path / "theirs/2017/1.10.0"
    objects = {"label": kinds.ClassLabel(names=["a", "b"]), "bbox": kinds.BBoxFeature(), "is_crowd": np.bool_}
    features = {"image": kinds.Image(), "image/filename": kinds.Text(), "objects": kinds.Sequence(objects)}
    boxes = [(0.1, 0.2, 0.5, 0.6), (0.5, 0.5, 0.5, 0.9), (0.0, 0.0, 1.0, 1.0)]
    rows = [{"label": "b", "bbox": kinds.BBox(*box), "is_crowd": index == 2} for index, box in enumerate(boxes)]
    write(tmp_path, {"x.png": 0, "theirs/.config/metadata.json": '{"default_config_name": "2017"}'})
    examples = ({"image": str(tmp_path / "x.png"), "image/filename": "x.png", "objects": x} for x in ([], rows))
    serialised = map(kinds.FeaturesDict(features).serialize_example, examples)
    folder.mkdir(parents=True)
    shard = folder / "theirs-validation.tfrecord-00000-of-00001"
    shard.write_bytes(b"".join(struct.pack("<QI", len(data), 0) + data + bytes(4) for data in serialised))
    splits = [tfds.core.SplitInfo("validation", [2], 0)]
    tfds.folder_dataset.write_metadata(data_dir=folder, features=features, split_infos=splits, check_data=False)
    for other in "2017/1.9.0", "2014/2.0.0":
        shutil.copytree(folder, tmp_path / "theirs" / other, ignore=shutil.ignore_patterns("*record*"))
    data = open_data("tfds:theirs")
    empty, record = data.splits["val"]
    np.testing.assert_allclose(record.labels.boxes, [[20, 5, 60, 25]], 1e-6)
    np.testing.assert_array_equal(record.read(), cv2.imread(str(tmp_path / "x.png"))[..., ::-1])
    assert (data.class_names, data.shape, record.labels.classes, empty.labels.count) == (("a", "b"), "box", [1], 0)
    assert (data.skipped, record.crowds.regions.count, empty.name != record.name) == ({record.name: (1,)}, 1, True)
    shard.write_bytes(shard.read_bytes()[:-9])
    cases = {"theirs/2017": "truncated", "theirs/2014": "no such file", "theirs:3.0.0": "not prepared", "../x": "NAME"}
    for name, message in cases.items():
        with pytest.raises(JaxdetError, match=message):
            open_data(f"tfds:{name}")
