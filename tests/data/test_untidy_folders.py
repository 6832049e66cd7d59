"""Folders as projects leave them: absent images, stray files, and the dialects of other tools."""

import numpy as np
import pytest

from jaxdet.data.formats import for_shape
from jaxdet.data.sources import open_data
from jaxdet.data.summary import summarise
from jaxdet.errors import JaxdetError
from tests.data.test_formats import BOX, IMAGE, QUADS, coco, cvat, first, label_file, labelme, names, write

LINE = "0 .5 .5 .2 .2\n"
YOLO = {"images/a.png": IMAGE, "labels/a.txt": LINE}
DOTA = "1 2 30 2 30 40 1 40 {} 0"


def voc(shape="<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>30</xmax><ymax>40</ymax></bndbox>"):
    return f"<annotation><object><name>car</name>{shape}</object></annotation>"


@pytest.mark.parametrize(
    "files",
    [
        YOLO | {"labels/b.txt": "4 .5 .5 .2 .2", "labels/notes.txt": "to do"},
        YOLO | {"labels/b.txt": LINE, "train.txt": "images/a.png\nC:\\old\\b.png"},
        {"train/images/a.png": IMAGE, "train/labels/a.txt": LINE, "val/labels/b.txt": LINE}
        | {"data.yaml": "train: train/images\nval: val/images"},
        {"a.png": IMAGE, "a.txt": DOTA.format("car"), "b.txt": DOTA.format("bus")},
        {"a.png": IMAGE, "a.xml": voc(), "b.xml": voc(), "ImageSets/train.txt": "a\nb"},
        {"a.png": IMAGE, "b.png": IMAGE, "a.xml": voc(), "b.xml": voc(), "ImageSets/train.txt": "a"},
        {"a.png": IMAGE, "a.json": coco([BOX, BOX | {"image_id": 1}], ["a.png", "b.png"])},
        *(
            dict([("a.png", IMAGE), *(label_file(kind, QUADS[:1], stem) for stem in "ab")])
            for kind in ("labelme", "vedai", "ucas-aod")
        ),
    ],
)
def test_labels_without_an_image_are_counted_but_not_learned(tmp_path, files):
    folders = [write(tmp_path / name, files) for name in "xy"]
    dataset = open_data(folders[0])
    summary = summarise(dataset)
    assert (summary["images"], summary["objects"], sum(summary["classes"].values())) == (1, 2, 2)
    assert len(dataset.class_names) == 1 and any("b." in note for note in dataset.notes)
    assert summarise(open_data(folders))["objects"] == 4


@pytest.mark.parametrize("files", [{"labels/a.txt": LINE}, {"Annotations/a.xml": voc()}])
def test_a_preview_does_not_hide_labels_without_images(tmp_path, files):
    dataset = open_data(write(tmp_path, files | {"preview.png": IMAGE}))
    assert not dataset.has_images and first(dataset).labels.count == 1 and "only the labels" in dataset.notes[0]


def test_stray_exports_are_passed_over(tmp_path):
    strays = {"old.json": coco([BOX], ["z.png"]), "meta.json": {"imagePath": "x"}, "results.csv": "epoch,loss"}
    dataset = open_data(write(tmp_path, YOLO | strays))
    assert dataset.format == "yolo" and f"give {tmp_path}:coco" in dataset.notes[0]
    with pytest.raises(JaxdetError, match="more than one format"):
        open_data(write(tmp_path, {"old.json": coco([BOX])}))
    assert open_data(write(tmp_path, {"data.yaml": "names: [car]"})).format == "yolo"


def test_two_cameras_with_their_own_labels_are_plain_images(tmp_path):
    stems = ["rgb/1", "rgb/2", "thermal/2", "thermal/3"]
    dataset = open_data(write(tmp_path, {f"{x}.png": IMAGE for x in stems} | {f"{x}.txt": LINE for x in stems}))
    assert not dataset.paired and names(dataset) == {"train": [f"{x}.png" for x in stems]}


def test_yolo_in_any_folder_or_alone_with_triangles_and_unnamed_classes(tmp_path):
    files = {"images/a.png": IMAGE, "annotations/a.txt": "2 .1 .2 .4 .2 .4 .8", "classes.txt": "car"}
    dataset = open_data(write(tmp_path, files))
    assert dataset.class_names == ("car", "1", "2") and "a.txt:1: class 2 is beyond the names" in dataset.notes[0]
    np.testing.assert_allclose(first(dataset).outlines[0][0], [[10, 10], [40, 10], [40, 40]])
    assert summarise(open_data(tmp_path / "annotations/a.txt"))["objects"] == 1
    write(tmp_path, {"annotations/a.png": IMAGE, "annotations/b.png": IMAGE})
    assert names(open_data(tmp_path / "annotations/a.txt")) == {"train": ["a.png"]}


def test_voc_with_four_corners(tmp_path):
    corners = zip(["left_top", "right_top", "right_bottom", "left_bottom"], QUADS[0], strict=True)
    tags = "".join(f"<x_{tag}>{x}</x_{tag}><y_{tag}>{y}</y_{tag}>" for tag, (x, y) in corners)
    dataset = open_data(write(tmp_path, {"a.xml": voc(f"<robndbox>{tags}</robndbox>")}))
    assert first(dataset).labels.quads.tolist() == QUADS[:1]


def test_labelme_polygons_of_one_group_are_one_object(tmp_path):
    parts = [("polygon", quad, {"group_id": 0}) for quad in QUADS]
    apart = ("polygon", QUADS[0], {"group_id": 0, "label": "bus"}), ("rectangle", [[1, 2], [5, 6]], {"group_id": 0})
    dataset = open_data(write(tmp_path, {"a.json": labelme(*parts, *apart), "a.png": IMAGE}))
    record = first(for_shape(dataset, "box"))
    assert record.labels.boxes.tolist() == [[8, 5, 70, 45], [8, 5, 34, 25], [1, 2, 5, 6]]
    assert [part.tolist() for part in record.outlines[0]] == QUADS
    assert summarise(dataset)["classes"] == {"bus": 1, "car": 3}


def test_cvat_subsets_with_the_same_names(tmp_path):
    box, subsets = '<box label="car" xtl="1" ytl="2" xbr="9" ybr="9"/>', ("Train", "Validation", "Test")
    write(tmp_path, {"a.xml": cvat("".join(f'<image name="a.png" subset="{x}">{box}</image>' for x in subsets))})
    assert summarise(open_data(tmp_path))["objects"] == 3
    dataset = open_data(write(tmp_path, {f"images/{x}/a.png": IMAGE for x in subsets}))
    assert list(names(dataset).values()) == [[f"images/{x}/a.png"] for x in subsets]


def test_cvat_skeletons_with_tracks_inside(tmp_path):
    skeletons = '<skeleton frame="0" outside="0"/><skeleton frame="1" outside="1"/>'
    body = f'<track label="man">{skeletons}<track label="head"><points frame="0" points="1,2"/></track></track>'
    assert summarise(open_data(write(tmp_path, {"a.xml": cvat(body)})))["classes"] == {"man": 1}


def test_a_title_above_json_is_named(tmp_path):
    name, text = label_file("coco", QUADS)
    with pytest.raises(JaxdetError, match=r"all\.json:1: not valid JSON"):
        open_data(write(tmp_path, {name: f"My labels\n{text}"}))
