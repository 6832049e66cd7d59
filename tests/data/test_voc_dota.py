import io
import json
import random
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import shapely
from PIL import Image

from jaxdet.data import files as file_limits
from jaxdet.data.formats import markup, read_dataset, same_folder
from jaxdet.data.summary import summarise
from jaxdet.errors import JaxdetError

REAL_DATA = Path(__file__).parents[3] / "shared" / "data"
real_data = pytest.mark.skipif(not REAL_DATA.is_dir(), reason="the real data is absent")


def png(width=100, height=50):
    """A file whose header has this size. Indexing reads no more."""
    file = io.BytesIO()
    Image.new("RGB", (100, 50)).save(file, "PNG")
    data = file.getvalue()
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def element(tag, **children):
    return f"<{tag}>{''.join(f'<{name}>{value}</{name}>' for name, value in children.items())}</{tag}>"


def thing(name="car", box=(10.5, 5, 30, 25), more=""):
    corners = dict(zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))
    return f"<object><name>{name}</name>{more}{element('bndbox', **corners)}</object>"


def voc(*objects, width=100, height=50):
    """Objects start on line 3."""
    size = element("size", width=width, height=height)
    return "\n".join(["<annotation><filename>stale.jpg</filename>", size, *objects, "</annotation>"])


IMAGE = png()
VOC = voc(thing("big café"), thing("bus", (40, 10, 60, 45), "<difficult>1</difficult>"))
DOTA = "10.5 5 30 5 30 25 10.5 25 big café 0\n40 10 60 10 60 45 40 45 bus 1\n"
YOLO = "0 .5 .5 .2 .2"


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def read(root, suffix, labels, others=None):
    name = {"xml": "Annotations/a.xml", "txt": "labelTxt/a.txt"}[suffix]
    return read_dataset(write(root, {"images/a.png": IMAGE, name: labels, **(others or {})}))


def first(dataset):
    return dataset.splits["train"][0]


def names_by_split(dataset):
    return {split: [record.name for record in records] for split, records in dataset.splits.items()}


def assert_clean(dataset):
    record = first(dataset)
    assert (dataset.class_names, dataset.shape) == (("big café", "bus"), "box")
    assert record.labels.boxes.tolist() == [[10.5, 5, 30, 25], [40, 10, 60, 45]]
    assert (record.labels.classes.tolist(), record.difficult.tolist()) == ([0, 1], [False, True])


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        ("{}/a.1.png", "{}/a.1.xml"),
        ("{}/IMG.PNG", "{}/img.XML"),
        ("{}/JPEGImages/a.png", "{}/Annotations/a.xml"),
        ("images/{}/a.png", "annotations/{}/a.xml"),
        ("{}/img/a.png", "{}/ann/a.xml"),
        ("images/{0}/{0}.png", "xml/{}.xml"),
        ("{}/images/a.png", "{}/labelTxt/a.txt"),
        ("images/{}/a.png", "labels/{}/a.txt"),
        ("{}/images/a.png", "{}/labelTxt-v1.0/labelTxt/a.txt"),
        ("{}/a.png", "{}/a.txt"),
        ("{}_images/a.png", "{}_labels/a.xml"),
        ("{}/img/B.png", "{}/ann/b.xml"),
        ("{}/img/license_1.png", "{}/ann/license_1.xml"),
        ("{}/img/license_1.png", "{}/ann/license_1.txt"),
    ],
)
def test_layouts(tmp_path, images, labels):
    kind, train, val = ("dota", DOTA, DOTA * 2) if labels.endswith("txt") else ("voc", VOC, voc(*[thing("bus")] * 4))
    clutter = {
        "README.txt": YOLO,
        "anchors.txt": "10,13, 16,30, 33,23",
        "project.xml": "<a/>",
        "train/._a.xml": b"\xff",
    }
    write(tmp_path, {labels.format("train"): train, labels.format("valid"): val, **clutter})
    dataset = read_dataset(write(tmp_path, {images.format("train"): IMAGE, images.format("valid"): IMAGE}))
    assert names_by_split(dataset) == {"train": [images.format("train")], "val": [images.format("valid")]}
    assert (dataset.format, dataset.notes, dataset.splits["val"][0].labels.count) == (kind, (), 4)
    assert_clean(dataset)


@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        ({}, {"train": "a b.1 c d"}),
        ({"train": "a\nb.1", "val": "\ufeffc\r\n\r\n", "bus_train": "d -1"}, {"train": "a b.1", "val": "c"}),
        ({"trainval": "a\nb.1\nc", "val": "c", "test": "d"}, {"train": "a b.1", "val": "c", "test": "d"}),
        ({"trainval": "a.png\nC:\\set\\JPEGImages\\c.png", "test": "d  1"}, {"train": "a c", "test": "d"}),
        ({"train": "", "val": "JPEGImages/d.png Annotations/d.xml"}, {"train": "a b.1 c", "val": "d"}),
        ({"train2007": "A\nb.1", "val2007": "c.png,c.xml\nd;1"}, {"train": "a b.1", "val": "c d"}),
        ({"train_list": "a", "val_list": '"c.png","c.xml"'}, {"train": "a", "val": "c"}),
    ],
)
def test_image_sets(tmp_path, lists, expected):
    for name in "a", "b.1", "c", "d":
        write(tmp_path, {f"JPEGImages/{name}.png": IMAGE, f"Annotations/{name}.xml": VOC})
    write(tmp_path, {"SegmentationClass/a.png": IMAGE, "ImageSets/Segmentation/val.txt": "a"})
    dataset = read_dataset(write(tmp_path, {f"ImageSets/Main/{name}.txt": text for name, text in lists.items()}))
    assert {
        split: " ".join(Path(r.name).stem for r in records) for split, records in dataset.splits.items()
    } == expected
    assert f"left out {5 - len(' '.join(expected.values()).split())} images" in dataset.notes[0]


def test_each_year_of_a_devkit_has_its_own_lists(tmp_path):
    for year, split in ("VOC2007", "val"), ("VOC2012", "train"):
        write(
            tmp_path / year, {"JPEGImages/a.png": IMAGE, "Annotations/a.xml": VOC, f"ImageSets/Main/{split}.txt": "a"}
        )
    assert names_by_split(read_dataset(tmp_path)) == {
        "train": ["VOC2012/JPEGImages/a.png"],
        "val": ["VOC2007/JPEGImages/a.png"],
    }


def test_labels_never_go_to_another_image(tmp_path):
    files = {"train/a.png": IMAGE, "train/A.png": IMAGE, "train/a.xml": VOC, "train/b.xml": VOC, "val/b.png": IMAGE}
    dataset = read_dataset(write(tmp_path, files))
    assert [record.labels.count for records in dataset.splits.values() for record in records] == [0, 2, 0]
    assert "no val image has a label file" in dataset.notes[0] and "b.xml: skipped" in dataset.notes[1]
    with pytest.raises(JaxdetError, match=r"a\.xml: fits both .*x/a\.png and .*y/a\.png"):
        read_dataset(write(tmp_path / "two", {"x/a.png": IMAGE, "y/a.png": IMAGE, "z/a.xml": VOC}))


def test_an_orphan_does_not_label_an_image_of_another_split(tmp_path):
    files = {"train/img/1.png": IMAGE, "train/ann/1.xml": VOC, "train/ann/2.xml": VOC, "test/img/2.png": IMAGE}
    dataset = read_dataset(write(tmp_path, files))
    assert dataset.splits["test"][0].labels.count == 0
    assert "2.xml: skipped, as it has no image" in dataset.notes[1]


def test_one_file_beside_an_image_does_not_hide_the_label_folder(tmp_path):
    files = {"img/a.png": IMAGE, "img/b.png": IMAGE, "img/a.xml": voc(thing()), "xml/a.xml": VOC, "xml/b.xml": VOC}
    dataset = read_dataset(write(tmp_path, files))
    assert [record.labels.count for record in dataset.splits["train"]] == [1, 2]
    (note,) = dataset.notes
    assert note.startswith(f"{tmp_path}/xml/a.xml: skipped") and note.endswith("img/a.xml")


@pytest.mark.parametrize(("old", "new"), [("labelTxt/", "DOTA-v1.5_train/"), ("", "")])
def test_dotas_downloads_are_not_mixed(tmp_path, old, new):
    files = {"images/a.png": IMAGE, f"labelTxt-v1.0/{old}a.txt": DOTA, "labelTxt-v1.0/Train_Task2_gt/a.txt": DOTA * 2}
    dataset = read_dataset(write(tmp_path, files))
    assert_clean(dataset)
    assert len(dataset.notes) == 1 and "Train_Task2_gt: skipped" in dataset.notes[0]
    with pytest.raises(JaxdetError, match=r"both .*v1\.0.* and .*v1\.5.*keep one"):
        read_dataset(write(tmp_path, {f"labelTxt-v1.5/{new}a.txt": DOTA}))


def test_a_list_may_have_a_title_but_no_lost_first_image(tmp_path):
    dataset = read(tmp_path, "xml", VOC, {"train.txt": "File name\na"})
    assert dataset.notes == (f"{tmp_path}/train.txt:1: skipped a title line",)
    for lost in "lost", "image_1", "image 1.png", "image.png":
        with pytest.raises(JaxdetError, match=r"train\.txt:1: no such image"):
            read(tmp_path, "xml", VOC, {"train.txt": f"{lost}\na"})


def test_a_folder_is_the_same_with_a_format_or_a_yaml_file(tmp_path):
    write(tmp_path, {"d/data.yaml": "", "e/data.yaml": ""})
    assert same_folder(f"{tmp_path}/d:voc", tmp_path / "d") and same_folder(tmp_path / "d", tmp_path / "d/data.yaml")
    assert not same_folder(tmp_path / "d/data.yaml", tmp_path / "e/data.yaml")


def test_a_split_whose_only_file_is_damaged_is_not_taken_for_background(tmp_path):
    with pytest.raises(JaxdetError, match=r"b\.xml:1: not valid XML"):
        read_dataset(write(tmp_path, {"train/a.png": IMAGE, "train/a.xml": VOC, "val/b.png": IMAGE, "val/b.xml": "?"}))


@pytest.mark.parametrize(
    ("other", "name", "text"), [("voc", "Annotations/a.xml", VOC), ("dota", "labelTxt/a.txt", DOTA)]
)
def test_two_formats_are_both_named_and_either_can_be_chosen(tmp_path, other, name, text):
    write(tmp_path, {"images/a.png": IMAGE, "labels/a.txt": YOLO, name: text})
    with pytest.raises(JaxdetError, match=rf"yolo \(labels/a.txt\) and {other} \({name}\)") as error:
        read_dataset(tmp_path)
    as_yolo, as_other = str(error.value).split("giving ")[1].split(" or ")
    assert first(read_dataset(as_yolo)).labels.count == 1
    assert_clean(read_dataset(Path(as_other).resolve()))
    with pytest.raises(JaxdetError, match="'pascal' is not a format"):
        read_dataset(f"{tmp_path}:pascal")


def declared(text, encoding):
    return f'<?xml version="1.0" encoding="{encoding}"?>\n{text}'


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + VOC.replace("\n", "\r\n"),
        "\n\n" + declared(VOC.replace(">", ">\n\t"), "utf-8"),
        VOC.replace("10.5", "10,5").replace("big café", "big \t cafe\u0301"),
        VOC.replace("annotation", "Annotation").replace("xmin", "XMin").replace(">1<", ">True<"),
        VOC.replace(">100<", ">0<").replace(">50<", ">0<"),
        VOC.replace(">100<", "><").replace(">50<", ">50.0<"),
        VOC.replace("é", "&#233;").replace("bus", "<![CDATA[bus]]><!-- checked -->"),
        VOC.replace("<object>", "<objects><object/><object>").replace("</object>", "</object></objects>"),
        VOC.replace("xmin", "?").replace("xmax", "xmin").replace("?", "xmax"),
        '<!DOCTYPE annotation SYSTEM "absent.dtd">' + VOC,
        declared(VOC, "utf-16"),
        *(declared(VOC, name).encode(name) for name in ("utf-16", "utf-16-be", "utf-32", "windows-1252", "gbk")),
    ],
    ids=lambda _: "",
)
def test_xml_as_people_save_it(tmp_path, saved):
    assert_clean(read(tmp_path, "xml", saved))


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeffimagesource:GoogleEarth\r\ngsd:null\r\n" + DOTA.replace("\n", "\r\n"),
        "\n" + DOTA.replace(" ", "\t").replace("\n", "\t\n\n"),
        DOTA.replace(".", ","),
        DOTA.replace(" ", ";").replace(".", ","),
        DOTA.replace(" ", ", "),
        "GSD: 0.1\nx1 y1 x2 y2 x3 y3 x4 y4 class difficult\n# checked\n" + DOTA,
        DOTA.replace("é 0", "é").replace("bus 1", "bus 2"),
        DOTA.replace("é 0", "é 00").replace("bus 1", "bus True"),
        DOTA.replace(" ", ",").replace("big,café", '"big café"'),
        "\n".join(",".join(f'"{field}"' for field in line.split()) for line in DOTA.splitlines()),
        DOTA.replace("60 45 40 45", "40 45 60 45"),
    ],
    ids=lambda _: "",
)
def test_dota_as_people_save_it(tmp_path, saved):
    assert_clean(read_dataset(write(tmp_path, {"a.png": IMAGE, "a.txt": saved})))


def test_dota_quads_and_names(tmp_path):
    dataset = read(tmp_path, "txt", "40 10 60 10 150 70 -9 40 Boeing 737\n1 1 9 1 9 9 1 9 7 0\n1 1 9 1 9 9 1 9 A 320 0")
    assert (dataset.shape, dataset.class_names, first(dataset).difficult) == (
        "quad",
        ("7", "A 320", "Boeing 737"),
        None,
    )
    assert first(dataset).labels.quads[0].tolist() == [[40, 10], [60, 10], [150, 70], [-9, 40]]
    assert first(dataset).labels.classes.tolist() == [2, 0, 1]


def test_a_rotated_box_turns_clockwise_on_screen(tmp_path):
    box = element("robndbox", cx=50, cy=25, w=40, h=10, angle=0.5)
    dataset = read(tmp_path, "xml", voc(f"<object><name>a</name>{box}</object>"))
    expected = shapely.affinity.rotate(shapely.box(30, 20, 70, 30), 0.5, use_radians=True)
    assert dataset.shape == "quad"
    assert shapely.Polygon(first(dataset).labels.quads[0]).hausdorff_distance(expected) < 1e-4


def test_what_is_skipped_is_noted_and_counted(tmp_path):
    part = f"<part><name>wheel</name>{element('bndbox', xmin=1, ymin=1, xmax=2, ymax=2)}</part>"
    text = voc(thing("Car", (5, 5, 5, 9)), thing(more=part), thing(more="<difficult>1</difficult>"))
    dataset = read(tmp_path, "xml", text, {"images/b.png": IMAGE, "Annotations/b.xml": voc()})
    assert first(dataset).labels.boxes.tolist() == [[10.5, 5, 30, 25]] * 2
    assert first(dataset).difficult.tolist() == [False, True]
    for cause in ("a.xml:3: skipped a label with no area", "a.xml:4: skipped a <part>", "only in letter case"):
        assert sum(cause in note for note in dataset.notes) == 1
    summary = summarise(dataset)
    assert [summary[key] for key in ("objects", "skipped", "difficult", "background_images")] == [3, 1, 1, 1]
    assert summary["classes"] == {"Car": 1, "car": 2}


def test_a_satellite_image_is_within_the_limits(tmp_path):
    text = "19990 19990 19999 19990 19999 19999 19990 19999 plane 0\n" * 3000
    record = first(read(tmp_path, "txt", text, {"images/a.png": png(20_000, 20_000)}))
    assert (record.size, record.labels.count) == ((20_000, 20_000), 3000)


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        ("xml", voc(thing(), width=200), "2: the size is 200×50, but the image is 100×50"),
        ("xml", voc(thing(), width=50, height=100), "2: .*EXIF"),
        ("xml", "\n\n" + voc(thing("")), "5: .*no <name>"),
        ("xml", voc("<object><name>a</name></object>"), "3: .*no <bndbox>"),
        ("xml", voc(thing().replace("ymax", "top")), "3: <bndbox> has no <ymax>"),
        ("xml", voc(thing(more="<bndbox/>")), "3: a second <bndbox>"),
        ("xml", voc(thing(more="<difficult>very</difficult>")), "3: .*'very'"),
        ("xml", voc(thing(box=(1, 2, "nan", 4))), "3: in <xmax>, 'nan'"),
        ("xml", voc(thing(box=(1, 2, 1e30, 4))), "3: .*far outside"),
        ("xml", voc(thing(box=(0.1, 0.2, 0.5, 1))), "3: .*fractions"),
        ("xml", voc(thing("R&D")), "3: not valid XML"),
        ("xml", VOC[:-20], "4: not valid XML"),
        ("xml", VOC.encode("latin-1"), "3: not UTF-8"),
        ("xml", declared(VOC, "martian"), "1: 'martian'"),
        ("xml", "", "1: the file is empty"),
        ("xml", voc(thing().replace("object", "item")), "3: a <bndbox> must be in an <object>"),
        ("txt", DOTA + "1 1 9 1 9 9 1 9 car 0 1", "3: expected 8 numbers"),
        ("txt", DOTA + "1 1 9 1 9 9 1 9 car 01", "3: '01' may be a flag"),
        ("xml", "<svg/>", "1: expected Pascal VOC"),
        ("xml", '<!DOCTYPE annotation [<!ENTITY e "car">]>' + voc(thing("&e;")), "1: .*not expanded"),
        ("xml", '<!DOCTYPE annotation SYSTEM "absent.dtd">' + voc(thing("&e;")), "3: .*not expanded"),
        ("xml", voc("<a>" * 5000), "3: nested deeper"),
        ("txt", DOTA + "1 1 9 1 9 9 1 car 0", "3: 'car' is not a finite number"),
        ("txt", DOTA + "1 1 9 1 9 9 1 9", "3: expected 8 numbers"),
        ("txt", DOTA + "1 1 9 1 9 9 1 9 0 5 car 0", "3: expected 8 numbers"),
        ("txt", DOTA.replace("\n", ""), "1: expected 8 numbers"),
        ("txt", DOTA + "1 1 9 1 9 9 1 9 car 0.93", "3: the difficult flag"),
        ("txt", ".1 .1 .9 .1 .9 .9 .1 .9 car 0", "1: .*fractions"),
        ("txt", ("\n" + DOTA).encode("latin-1"), " not UTF-8 text at line 2"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_bad_file_is_named_with_its_line(tmp_path, suffix, text, message):
    with pytest.raises(JaxdetError, match=rf"a\.{suffix}:{message}") as error:
        read(tmp_path, suffix, text, {"Annotations/b.xml": VOC} if suffix == "xml" else {})
    assert "\n" not in str(error.value)


def test_limits_and_missing_parts(tmp_path, monkeypatch):
    with pytest.raises(JaxdetError, match=r"train\.txt:2: no such image: 'lost'"):
        read(tmp_path / "listed", "xml", VOC, {"ImageSets/train.txt": "a\nlost"})
    with pytest.raises(JaxdetError, match="both the images and the labels"):
        read_dataset(tmp_path / "listed/Annotations").splits["train"][0].read()
    with pytest.raises(JaxdetError, match="no label file has an object"):
        read(tmp_path / "empty", "txt", "gsd:1")
    monkeypatch.setattr(markup, "MAX_XML_ELEMENTS", 10)
    with pytest.raises(JaxdetError, match="more elements than"):
        read(tmp_path / "large", "xml", VOC)
    with (tmp_path / "large/Annotations/a.xml").open("ab") as file:
        file.truncate(file_limits.MAX_TEXT_BYTES + 1)
    with pytest.raises(JaxdetError, match="larger than the limit"):
        read_dataset(tmp_path / "large")


def test_random_labels_survive_both_formats(tmp_path):
    rng = np.random.default_rng(0)
    boxes = np.sort(rng.uniform(-20, 120, (50, 2, 2)), 1).reshape(-1, 4).tolist()
    rows = list(
        zip(boxes, rng.choice(["b", "a c", "滑走路"], 50).tolist(), rng.integers(0, 2, 50).tolist(), strict=True)
    )
    texts = {
        "xml": voc(*(thing(name, box, f"<difficult>{flag}</difficult>") for box, name, flag in rows)),
        "txt": "\n".join(f"{a} {b} {c} {b} {c} {d} {a} {d} {name} {flag}" for (a, b, c, d), name, flag in rows),
    }
    for suffix, text in texts.items():
        dataset = read(tmp_path / suffix, suffix, text)
        record = first(dataset)
        np.testing.assert_allclose(record.labels.boxes, boxes, atol=1e-4)
        assert [dataset.class_names[index] for index in record.labels.classes] == [row[1] for row in rows]
        assert record.difficult.tolist() == [row[2] for row in rows]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["Annotations/a.xml", "labelTxt/a.txt", "ImageSets/Main/train.txt"])
def test_damaged_files_give_records_or_our_error(tmp_path, name):
    turned = f"<object><name>a</name>{element('robndbox', cx=50, cy=25, w=40, h=10, angle=0.5)}</object>"
    texts = {"Annotations": declared(voc(thing(), turned), "utf-8"), "labelTxt": DOTA, "ImageSets": "a\nimages/a.png 1"}
    write(tmp_path, {"images/a.png": IMAGE, **({"Annotations/a.xml": VOC} if "Sets" in name else {})})
    pieces = [*(bytes([byte]) for byte in b'019.,;-e \n\r\0:<>/&"\\\xff'), b"", b"e308", b"nan", "²\u2028".encode()]
    rng, outcomes = random.Random(0), set()
    for _ in range(200):
        data = bytearray(texts[name.split("/")[0]].encode())
        for _ in range(rng.randint(1, 3)):
            start = rng.randrange(len(data))
            data[start : start + rng.randrange(2)] = rng.choice(pieces)
        try:
            json.dumps(summarise(read_dataset(write(tmp_path, {name: bytes(data)}))), allow_nan=False)
            outcomes.add("records")
        except JaxdetError as error:
            outcomes.add(len(str(error).splitlines()))
    assert outcomes == {"records", 1}


@real_data
@pytest.mark.parametrize("name", ["runway-cockpit", "road-litter", "aerial-airport"])
def test_real_validation_labels_equal_the_truth(name):
    dataset = read_dataset(REAL_DATA / name)
    rows = map(json.loads, (REAL_DATA / "truth" / f"{name}.jsonl").read_text().splitlines())
    truth = {row["image"]: row["detections"] for row in rows}
    assert dataset.shape == "box" and len(dataset.splits["val"]) == len(truth)
    for record in dataset.splits["val"]:
        labels = truth[Path(record.name).name]
        np.testing.assert_allclose(record.labels.boxes, np.reshape([x["box"] for x in labels], (-1, 4)), atol=1e-3)
        assert [dataset.class_names[index] for index in record.labels.classes] == [x["class"] for x in labels]


@real_data
@pytest.mark.parametrize(("name", "word"), [("rolabelimg", "<object>"), ("dota", "-vehicle")])
def test_real_counts_equal_the_files(name, word):
    files = [file for file in (REAL_DATA / "formats" / name).rglob("*") if file.suffix in (".xml", ".txt")]
    summary = summarise(read_dataset(REAL_DATA / "formats" / name))
    assert (summary["shape"], summary["objects"]) == ("quad", sum(file.read_text().count(word) for file in files))
