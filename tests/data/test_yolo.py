import json
import random
from pathlib import Path

import numpy as np
import pytest
import shapely
from PIL import Image

from jaxdet.data.formats import read_dataset
from jaxdet.data.summary import summarise
from jaxdet.errors import JaxdetError

REAL_DATA = Path(__file__).parents[3] / "shared" / "data"
BOX = "0 0.5 0.5 0.2 0.4\n"
TRAPEZOID = "1 0.4 0.2 0.6 0.2 0.9 0.8 0.1 0.8\n"
IMAGE = None


def write(root, files):
    """Write text, bytes, or for IMAGE a picture 100 wide and 50 high."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is IMAGE:
            Image.new("RGB", (100, 50)).save(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def read_one(root, labels, others=None):
    dataset = read_dataset(write(root, {"images/a.png": IMAGE, "labels/a.txt": labels, **(others or {})}))
    return dataset, dataset.splits["train"][0].labels


def names_by_split(dataset):
    return {split: [record.name for record in records] for split, records in dataset.splits.items()}


@pytest.mark.parametrize(
    ("train", "val", "others"),
    [
        ("images/train", "images/val", {}),
        ("train/images", "valid/images", {"README.roboflow.txt": "Exported"}),
        ("Train", "Validation", {}),
        ("images/train2017/clip", "images/val2017/clip", {}),
        ("images/x", "images/y", {"data.yaml": "path: /home/someone/set\ntrain: images/x\nval: images/y\ntest:"}),
        ("images/x", "images/y", {"set.yml": "train: [images/x]\nvalidation: ['images\\y']", "hyp.yaml": "lr: 1"}),
        ("train/images", "valid/images", {"data.yaml": "train: ../train/images\nval: ../valid/images"}),
        ("train/images", "valid/images", {"data.yaml": "train: C:\\set\\train\\images\nval: /no/set/val/images"}),
        (
            "images",
            "images",
            {"data.yaml": "train: t.txt\nval: v.txt", "t.txt": "./images/a.1.png", "v.txt": "images/b.JPG"},
        ),
        ("obj", "obj", {"train.txt": "\ufeffdata/obj/a.1.png\r\n\r\n", "valid.txt": "C:\\set\\obj\\b.JPG"}),
    ],
)
def test_layouts(tmp_path, train, val, others):
    labels = {f"{train}/a.1.txt": BOX, f"{val}/b.TXT": BOX * 2, f"{val}/._b.txt": b"\xff"}
    write(tmp_path, {name.replace("images", "labels"): text for name, text in labels.items()})
    dataset = read_dataset(write(tmp_path, {f"{train}/a.1.png": IMAGE, f"{val}/b.JPG": IMAGE, **others}))
    assert names_by_split(dataset) == {"train": [f"{train}/a.1.png"], "val": [f"{val}/b.JPG"]}
    assert [records[0].labels.count for records in dataset.splits.values()] == [1, 2]
    assert dataset.notes == ()


def test_yaml_elsewhere_with_a_path(tmp_path):
    write(tmp_path, {"set/x/a.png": IMAGE, "set/x/a.txt": BOX, "configs/my.yaml": "path: ../set\ntrain: x"})
    assert names_by_split(read_dataset(tmp_path / "configs/my.yaml")) == {"train": ["x/a.png"]}


def test_a_sibling_folder_is_not_taken_for_the_local_one(tmp_path):
    write(tmp_path, {"one/x/a.png": IMAGE, "one/x/a.txt": BOX, "two/x/b.png": IMAGE})
    write(tmp_path, {"one/data.yaml": "train: [x, ../two/x]"})
    assert names_by_split(read_dataset(tmp_path / "one")) == {"train": ["x/a.png", "../two/x/b.png"]}


def test_box(tmp_path):
    dataset, labels = read_one(tmp_path, BOX)
    record = dataset.splits["train"][0]
    assert (dataset.format, dataset.shape, record.size, record.read().shape) == ("yolo", "box", (50, 100), (50, 100, 3))
    np.testing.assert_allclose(labels.boxes, [[40, 15, 60, 35]])


@pytest.mark.parametrize(
    "corners",
    [
        [[40, 10], [60, 10], [90, 40], [10, 40]],
        [[40, 10], [60, 10], [250, 90], [-130, 90]],
        [[10, 10], [50, 20], [90, 10], [50, 45]],
    ],
    ids=["trapezoid", "outside", "concave"],
)
def test_corners_are_kept_as_given(tmp_path, corners):
    dataset, labels = read_one(tmp_path, BOX + "0 " + " ".join(f"{x / 100} {y / 50}" for x, y in corners))
    assert dataset.shape == "quad"
    np.testing.assert_allclose(labels.quads[1], corners, atol=1e-4)


@pytest.mark.parametrize("line", ["0 .1 .1 .9 .1 .1 .9 .9 .9", "0 .1 .1 .9 .9 .9 .1 .1 .9"])
def test_a_self_crossing_quad_is_untangled(tmp_path, line):
    assert shapely.Polygon(read_one(tmp_path, line)[1].quads[0]).area == pytest.approx(80 * 40)


def test_a_polygon_gets_a_tight_enclosing_quad(tmp_path):
    rng = np.random.default_rng(0)
    polygons = [rng.random((count, 2)) for count in range(5, 40)]
    polygons.append(np.array([[0.1, 0.1], [0.5, 0.1], [0.9, 0.1], [0.5, 0.9], [0.1, 0.1]]))
    _, labels = read_one(tmp_path, "\n".join("0 " + " ".join(map(str, points.ravel())) for points in polygons))
    for points, quad in zip(polygons, labels.quads, strict=True):
        hull = shapely.MultiPoint(points * [100, 50]).convex_hull
        assert shapely.Polygon(quad).buffer(0.01).contains(hull)
        assert shapely.Polygon(quad).area <= hull.minimum_rotated_rectangle.area + 0.01


@pytest.mark.parametrize(
    ("others", "names"),
    [
        ({}, "0 1 2 3"),
        ({"data.yaml": "names: {1: no, 3: 007, 4: unused}"}, "0 no 2 007 unused"),
        ({"data.yaml": "\ufeffnames: [a, b, c, 滑走路]\r\n"}, "a b c 滑走路"),
        ({"labels/classes.txt": "\ufeffa\r\nb\r\nc\r\nd\r\n\r\n"}, "a b c d"),
        ({"obj.names": "a\nb\nc\ne\u0301"}, "a b c \xe9"),
    ],
)
def test_class_ids_are_not_remapped(tmp_path, others, names):
    dataset, labels = read_one(tmp_path, "3 .5 .5 .1 .1\n1 .5 .5 .1 .1", others)
    assert (dataset.class_names, labels.classes.tolist(), dataset.notes) == (tuple(names.split()), [3, 1], ())


def test_empty_and_missing_label_files_are_background(tmp_path):
    dataset, _ = read_one(tmp_path, BOX, {"images/b.png": IMAGE, "labels/b.txt": "\n", "images/c.png": IMAGE})
    assert [record.labels.quads.shape for record in dataset.splits["train"]] == [(1, 4, 2), (0, 4, 2), (0, 4, 2)]


def test_no_label_is_dropped_from_a_crowd(tmp_path):
    assert read_one(tmp_path, BOX * 3000)[1].count == 3000


def test_what_is_skipped_is_noted_and_counted(tmp_path):
    lines = BOX + "\n0 .5 .5 0 .1\n1 .1 .1 .2 .2 .3 .3 .4 .4"
    dataset, labels = read_one(tmp_path, lines, {"labels/lost.txt": BOX, "preview.png": IMAGE})
    assert labels.count == 1
    for place in ("preview.png", "lost.txt", "a.txt:3", "a.txt:4"):
        assert sum(place in note for note in dataset.notes) == 1
    summary = json.loads(json.dumps(summarise(dataset)))
    assert (summary["images"], summary["objects"], summary["skipped"]) == (1, 4, 2)
    assert summary["classes"] == {"0": 3, "1": 1}
    assert summary["splits"] == {"train": {"images": 1, "objects": 3}}
    assert (summary["image_size"]["width"]["max"], summary["object_size"]["height"]["median"]) == (100, 20)


def test_missing_and_unlabelled_splits_are_noted(tmp_path):
    config = "train: images\nval: val/images\ntest: more"
    dataset, _ = read_one(tmp_path, BOX, {"data.yaml": config, "more/b.png": IMAGE})
    assert list(dataset.splits) == ["train", "test"]
    assert "'val/images', which does not exist" in dataset.notes[0]
    assert "no test image has a label file" in dataset.notes[1]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\n" + text.replace("\n", " \n\n"),
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace(" ", ","),
        lambda text: text.replace(" ", ", "),
        lambda text: text.replace(".", ","),
        lambda text: text.replace(" ", ";").replace(".", ",") + ";;;;\n",
        lambda text: "Labels 2024\nclass x y w h\n# checked\n" + text,
        lambda text: text.replace("0 ", "0.0 ").replace("1 0.4", "1.0e+00 4e-1"),
    ],
)
def test_files_as_people_save_them(tmp_path, save):
    _, clean = read_one(tmp_path / "clean", BOX + TRAPEZOID)
    _, saved = read_one(tmp_path / "saved", save(BOX + TRAPEZOID))
    np.testing.assert_array_equal(saved.quads, clean.quads)
    np.testing.assert_array_equal(saved.classes, clean.classes)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 .5 .5 .1", "found 3"),
        ("0 .5 .5 .1 .1 .9", "found 5"),
        ("0 .5 .5 nan .1", "finite"),
        ("0 .5 .5 wide .1", "'wide'"),
        ("0 50 25 20 10", "pixels"),
        ("0 5.5 2.5 2 3", "pixels"),
        ("0,0,5,0,5,0,1,0,1", "pixels"),
        ("0 .5 .5 -.1 .1", "negative"),
        ("-1 .5 .5 .1 .1", "whole number"),
        ("0.5 .5 .5 .1 .1", "whole number"),
        ("99999999 .5 .5 .1 .1", "9999"),
        ("car .5 .5 .1 .1", "'car'"),
        ("some words", "'some'"),
        ("0 .5 .5 .1 .1 .9 7", "track number"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    with pytest.raises(JaxdetError, match=rf"a\.txt:3: .*{cause}"):
        read_one(tmp_path, f"{BOX}\n{line}", {"data.yaml": "names: [a, b]"})


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"labels/a.txt": BOX.encode("utf-16")}, "a.txt: not UTF-8"),
        ({"labels/a.txt": "not a label"}, "a.txt:1"),
        ({"labels/a.txt": "car .5 .5 .1 .1\n" + BOX}, "a.txt:1"),
        ({"labels/a.txt": ""}, "no YOLO labels"),
        ({"images/a.png": b""}, "a.png: the file is empty"),
        ({"data.yaml": "names: [a\ntrain: x"}, "data.yaml:2: not valid YAML"),
        ({"data.yaml": "- a"}, "expected keys"),
        ({"data.yaml": "names: a"}, "`names` must"),
        ({"data.yaml": "names: {a: 0}"}, "class id"),
        ({"data.yaml": "train: {a: b}"}, "`train` must"),
        ({"data.yaml": "train: absent"}, "'absent', which does not exist"),
        ({"data.yaml": "kpt_shape: [4, 2]"}, "keypoint"),
        ({"data.yaml": "[" * 5000}, "nested deeper"),
        ({"data.yaml": "a: &a x\nb: [" + "*a, " * 200 + "]"}, "aliases"),
        ({"data.yaml": "#" * 2**21}, "larger than"),
        ({"one.yaml": "names: [a]", "two.yaml": "names: [b]"}, "one.yaml and two.yaml"),
        ({"train.txt": "images/a.png\nimages/lost.png"}, "train.txt:2: no such image"),
    ],
)
def test_a_bad_file_is_named_in_one_line(tmp_path, files, message):
    with pytest.raises(JaxdetError, match=message) as error:
        read_one(tmp_path, BOX, files)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("ending", ["", "_list", "2017"])
def test_lists_as_people_save_them(tmp_path, ending):
    lists = {f"train{ending}.txt": "image,label\nimages/a.png,labels/a.txt", f"val{ending}.txt": "Images/B.PNG;1"}
    dataset, _ = read_one(tmp_path, BOX, {"images/b.png": IMAGE, **lists})
    assert names_by_split(dataset) == {"train": ["images/a.png"], "val": ["images/b.png"]}
    assert "txt:1: skipped a title line" in dataset.notes[0]


@pytest.mark.parametrize(("above", "alone"), [("", "class x y w h"), ("Labels 2024\n", "Labels 2024")])
def test_a_title_alone_is_background(tmp_path, above, alone):
    dataset, _ = read_one(tmp_path, above + BOX, {"images/b.png": IMAGE, "labels/b.txt": alone})
    assert [record.labels.count for record in dataset.splits["train"]] == [1, 0]
    assert "b.txt:1: skipped a title line" in dataset.notes[-1]
    with pytest.raises(JaxdetError, match=r"b\.txt:1"):
        read_one(tmp_path, above + BOX, {"labels/b.txt": "car .5"})


def test_folders_without_data(tmp_path):
    with pytest.raises(JaxdetError, match="absent: no such"):
        read_dataset(tmp_path / "absent")
    with pytest.raises(JaxdetError, match="no images"):
        read_dataset(tmp_path)
    with pytest.raises(JaxdetError, match="no YOLO labels"):
        read_dataset(write(tmp_path, {"a.png": IMAGE}))
    with pytest.raises(JaxdetError, match="expected a folder"):
        read_dataset(tmp_path / "a.png")


@pytest.mark.parametrize("name", ["labels/a.txt", "data.yaml"])
def test_damaged_files_give_records_or_our_error(tmp_path, name):
    files = {"labels/a.txt": BOX + TRAPEZOID, "data.yaml": "path: .\ntrain: [images]\nnames: {0: a, 1: b}\n"}
    write(tmp_path, {"images/a.png": IMAGE, **files})
    rng = random.Random(0)
    for _ in range(200):
        text = list(files[name])
        for _ in range(2):
            text[rng.randrange(len(text))] = rng.choice("019.,;-e \n\0:[]{}*&!?'²")
        try:
            dataset = read_dataset(write(tmp_path, {name: "".join(text)}))
        except JaxdetError:
            continue
        json.dumps(summarise(dataset), allow_nan=False)


@pytest.mark.skipif(not REAL_DATA.is_dir(), reason="the real data is absent")
@pytest.mark.parametrize("name", ["runway-approach", "aircraft-side", "formats/yolo", "formats/yolo-obb"])
def test_real_counts_equal_the_files(name):
    lines = [line for file in (REAL_DATA / name).rglob("*.txt") for line in file.read_text().splitlines()]
    assert summarise(read_dataset(REAL_DATA / name))["objects"] == sum(bool(line.strip()) for line in lines)
