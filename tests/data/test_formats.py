"""COCO, LabelMe, CVAT, VIA, LARD, VEDAI and UCAS-AOD, and infrared pairs."""

import base64
import csv
import io
import json
import random
import re
from pathlib import Path

import cv2
import numpy as np
import pytest
import shapely
from pycocotools import mask as coco_masks

from jaxdet.data.formats import assemble, for_shape, read_dataset, run_lengths
from jaxdet.errors import JaxdetError

REAL_DATA = Path(__file__).parents[3] / "shared" / "data"
real_data = pytest.mark.skipif(not REAL_DATA.is_dir(), reason="the real data is absent")
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")


def png(width=100, height=50, value=0):
    return cv2.imencode(".png", np.full((height, width), value, np.uint8))[1].tobytes()


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content, indent=1, ensure_ascii=False)
        (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return root


def table(rows, separator=","):
    csv.writer(text := io.StringIO(), delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


def first(dataset):
    return next(iter(dataset.splits.values()))[0]


def names(dataset):
    return {split: [record.name for record in records] for split, records in dataset.splits.items()}


def coco(annotations, images=("a.png",), categories=((1, "car"),)):
    return {
        "images": [{"id": i, "file_name": name, "width": 100, "height": 50} for i, name in enumerate(images)],
        "annotations": [{"id": 7 + i, "image_id": 0, "category_id": 1} | x for i, x in enumerate(annotations)],
        "categories": [{"id": key, "name": name} for key, name in categories],
    }


def labelme(*shapes, **more):
    shapes = [{"label": "car", "points": points, "shape_type": kind, **rest} for kind, points, rest in shapes]
    return {"shapes": shapes, "imagePath": "..\\stale.png", "imageHeight": 50, "imageWidth": 100} | more


def cvat(body, meta=""):
    return f"<annotations>\n<version>1.1</version><meta>{meta}</meta>\n{body}\n</annotations>"


def cvat_image(*shapes, name="a.png"):
    return cvat("\n".join([f'<image name="{name}" width="100" height="50">', *shapes, "</image>"]))


def via_shape(quad):
    return {"name": "polygon", "all_points_x": [x for x, _ in quad], "all_points_y": [y for _, y in quad]}


def label_file(kind, quads, stem="a"):
    """The name and text of a file with these quads."""
    flat, image = [np.ravel(quad).tolist() for quad in quads], f"{stem}.png"
    if kind == "coco":
        content = coco([{"bbox": [1, 1, 5, 5], "segmentation": [row]} for row in flat], [f"C:\\old\\{image}"])
        return "all.json", json.dumps(content, indent=1, ensure_ascii=False)
    if kind == "labelme":
        return f"{stem}.json", json.dumps(labelme(*(("polygon", quad, {}) for quad in quads)), indent=1)
    if kind == "cvat":
        points = (";".join(f"{x},{y}" for x, y in quad) for quad in quads)
        return "annotations.xml", cvat_image(*(f'<polygon label="car" points="{x}"/>' for x in points), name=image)
    if kind == "via":
        regions = [{"shape_attributes": via_shape(quad), "region_attributes": {"kind": "car"}} for quad in quads]
        return "via.json", json.dumps({"a9": {"filename": image, "regions": regions}}, indent=1)
    if kind == "via csv":
        return "via.csv", table([image, 9, "{}", 2, 0, json.dumps(via_shape(x)), '{"kind":"car"}'] for x in quads)
    if kind == "lard":
        header = ["image", "height", "width", *(f"{axis}_{corner}" for corner in "ABCD" for axis in "xy")]
        rows = ([f"images/{image}", 50, 100, *row[:4], *row[6:], *row[4:6]] for row in flat)
        return "LARD.csv", table([header, *rows], ";")
    if kind == "vedai":
        rows = ([50.5, 25.5, 0.3, 1, 1, 0, *row[::2], *row[1::2]] for row in flat)
        return f"{stem}.txt", table(rows, " ")
    rows = ([*row, 10, *np.min(x, 0), *np.ptp(x, axis=0), ""] for row, x in zip(flat, quads, strict=True))
    return f"{stem}.txt", table(rows, "\t")


KINDS = ["coco", "labelme", "cvat", "via", "via csv", "lard", "vedai", "ucas-aod"]
QUADS = [[[10.5, 5], [30, 6], [34, 25], [8, 24]], [[50, 10], [70, 15], [66, 45], [45, 40]]]
HEXAGON = [[20, 10], [30, 10], [40, 20], [30, 30], [20, 30], [10, 20]]
BOX = {"bbox": [10, 5, 20, 20]}
IMAGE = png()


def assert_quads(record, quads):
    assert len(record.labels.quads) == len(quads)
    for found, quad in zip(record.labels.quads, quads, strict=True):
        assert shapely.Polygon(found).symmetric_difference(shapely.Polygon(quad)).area < 1e-2


@pytest.mark.parametrize("kind", KINDS)
def test_random_quads_come_back_from_a_folder_a_file_and_without_images(tmp_path, kind):
    rng = np.random.default_rng(0)
    quads = (np.array(QUADS[0]) + rng.uniform(-4, 4, (20, 4, 2)) + rng.uniform(-10, 40, (20, 1, 2))).round(2).tolist()
    name, text = label_file(kind, quads)
    bare = read_dataset(write(tmp_path, {name: text}))
    assert not bare.has_images
    with pytest.raises(JaxdetError, match="no such image"):
        first(bare).read()
    write(tmp_path, {"a.png": IMAGE})
    for dataset in bare, read_dataset(tmp_path), read_dataset(tmp_path / name):
        assert (dataset.format, dataset.shape, dataset.notes) == (kind.split()[0], "quad", ())
        assert_quads(first(dataset), quads)
        assert first(dataset).place(1).startswith(f"{tmp_path / name}:")
    assert dataset.has_images and first(dataset).read().shape == (50, 100, 3)


@pytest.mark.parametrize("kind", KINDS)
def test_files_as_people_save_them(tmp_path, kind):
    name, text = label_file(kind, QUADS, "взлёт 1.a")
    if kind in ("lard", "vedai", "ucas-aod"):
        text = re.sub(r"(?<=\d)\.(?=\d)", ",", text.replace(" ", ";") if kind == "vedai" else text)
    if kind == "via csv":
        text = table(csv.reader(io.StringIO(text)), ";")
    title = "My labels\n" if name.endswith((".csv", ".txt")) else ""
    saved = "\ufeff" + (title + text).replace("\n", "\r\n\r\n")
    files = {name: saved, f"._{name}": b"\0\5\x16\7", "Thumbs.db": b"\xd0\xcf", "взлёт 1.a.PNG": IMAGE}
    dataset = read_dataset(write(tmp_path, files))
    assert_quads(first(dataset), QUADS)
    assert names(dataset) == {"train": ["взлёт 1.a.PNG"]}
    assert dataset.notes == ((f"{tmp_path / name}:1: skipped a title line",) if title else ())


def outcome(root):
    try:
        record = first(for_shape(read_dataset(root), "quad"))
    except JaxdetError as error:
        return len(str(error).splitlines())
    assert np.isfinite(record.labels.quads).all()
    return "records"


MASK = {"size": [50, 100], "counts": [510, 10, 40, 10, 4430]}
PACKED = {"size": [50, 100], "counts": coco_masks.frPyObjects(MASK, 50, 100)["counts"].decode()}
TRACKS = cvat(
    """<track label="car">
    <box frame="1" outside="0" xtl="10" ytl="10" xbr="50" ybr="20" rotation="90"/>
    <box frame="2" outside="1" xtl="10" ytl="10" xbr="50" ybr="20"/></track>
    <track label="pool"><ellipse frame="1" cx="50" cy="25" rx="20" ry="10"/>
    <mask frame="2" rle="1, 3, 2" left="3" top="4" width="3" height="2"/><points frame="2" points="1,2"/></track>""",
    "<task><name>clip</name><start_frame>0</start_frame><stop_frame>2</stop_frame>"
    "<original_size><width>100</width><height>50</height></original_size></task>",
)
RICH = {
    "coco": coco([BOX | {"segmentation": MASK, "iscrowd": 1}, {"segmentation": PACKED}, {"segmentation": [HEXAGON]}]),
    "labelme": labelme(
        ("rectangle", [[30, 25], [10, 5]], {}),
        ("circle", [[50, 25], [50, 35]], {}),
        ("mask", [[3, 4], [5, 5]], {"mask": base64.b64encode(png(3, 2, 255)).decode()}),
        ("polygon", HEXAGON, {}),
        ("point", [[1, 2]], {}),
        ("linestrip", QUADS[0], {}),
        ("linestrip", [*QUADS[0], QUADS[0][0]], {}),
        imageData=base64.b64encode(png(value=9)).decode(),
    ),
    "via": {
        "_via_img_metadata": {
            "a": {
                "filename": "a.png",
                "regions": {
                    str(index): {"shape_attributes": shape, "region_attributes": {"note": "x", "Class": value}}
                    for index, (shape, value) in enumerate(
                        [
                            ({"name": "rect", "x": 10, "y": 5, "width": 20, "height": 20}, "1"),
                            ({"name": "ellipse", "cx": 50, "cy": 25, "rx": 20, "ry": 10, "theta": 1.5708}, {"bus": 1}),
                            ({"name": "point", "cx": 1, "cy": 2}, ""),
                        ]
                    )
                },
            }
        },
        "_via_attributes": {"region": {"Class": {"options": {"1": "car"}}}},
    },
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [*KINDS, "tracks", "masks"])
def test_damaged_text_gives_records_or_our_error(tmp_path, kind):
    others = {"tracks": ("a.xml", TRACKS), "masks": ("a.json", json.dumps(RICH["coco"]))}
    name, text = others.get(kind) or label_file(kind, QUADS)
    write(tmp_path, {"a.png": IMAGE})
    pieces = [*(bytes([byte]) for byte in b'019.,;-e \n\r\0:<>/&"\\\xff[]{}'), b"", b"e308", b"nan", "²\u2028".encode()]
    rng, outcomes = random.Random(0), set()
    for _ in range(100):
        data = bytearray(text.encode())
        for _ in range(rng.randint(1, 2)):
            start = rng.randrange(len(data))
            data[start : start + rng.randrange(2)] = rng.choice(pieces)
        outcomes.add(outcome(write(tmp_path, {name: bytes(data)})))
    assert outcomes == {"records", 1}


def slots(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", RICH)
def test_json_of_the_wrong_kinds_gives_records_or_our_error(tmp_path, kind):
    write(tmp_path, {"a.png": IMAGE} if kind != "labelme" else {})
    values = [None, True, 0, -3, 1e308, 10**400, float("nan"), "", "x\n\ud800", "5", [], [[]], [1, 2], {}, {"a": []}]
    rng, outcomes = random.Random(0), set()
    for _ in range(300):
        content = json.loads(json.dumps(RICH[kind]))
        parent, key = rng.choice(list(slots(content)))
        parent[key] = rng.choice(values)
        outcomes.add(outcome(write(tmp_path, {"a.json": json.dumps(content)})))
    assert outcomes == {"records", 1}


def test_coco_keeps_its_boxes_beside_masks_and_crowds(tmp_path):
    polygon = {"bbox": [9, 9, 32, 22], "segmentation": [np.ravel(HEXAGON).tolist()]}
    content = coco([polygon, BOX | {"segmentation": MASK, "iscrowd": 1}, {"segmentation": PACKED}, BOX, {}])
    dataset = read_dataset(write(tmp_path, {"a.png": IMAGE, "a.json": content}))
    record = first(dataset)
    assert (dataset.shape, dataset.has_masks, dataset.skipped) == ("box", True, {"a.png": (0,)})
    assert record.labels.boxes.tolist() == [[9, 9, 41, 31], [10, 10, 12, 20], [10, 5, 30, 25]]
    assert (record.outlines[0][0].tolist(), *record.outlines[1:]) == (HEXAGON, PACKED, None)
    assert (record.crowds.regions.boxes.tolist(), record.crowds.outlines) == ([[10, 5, 30, 25]], [PACKED])
    assert record.place(1).endswith("a.json: annotation 9") and "a.json: annotation 11: skipped" in dataset.notes[0]
    assert for_shape(dataset, "mask") is dataset
    quads = for_shape(dataset, "quad")
    around = shapely.Polygon(first(quads).labels.quads[0])
    assert quads.shape == "quad" and around.buffer(1e-3).contains(shapely.Polygon(HEXAGON)) and around.area <= 500
    assert first(quads).labels.boxes[1:].tolist() == record.labels.boxes[1:].tolist()


def test_a_box_written_as_a_polygon_is_no_mask(tmp_path):
    content = coco([BOX | {"segmentation": [[10, 5, 30, 5, 30, 25, 10, 25, 10, 5]]}])
    dataset = read_dataset(write(tmp_path, {"a.png": IMAGE, "a.json": content}))
    assert (dataset.shape, dataset.has_masks) == ("box", False)


def test_yolo_polygons_keep_their_outlines_and_give_tight_boxes(tmp_path):
    line = " ".join(map(str, [0, *(np.array(HEXAGON) / [100, 50]).ravel()]))
    files = {"a.png": IMAGE, "a.txt": f"\n{line}\n0 .1 .1 .3 .3 .3 .1 .1 .3", "notes.json": {"categories": [{"id": 0}]}}
    dataset = read_dataset(write(tmp_path, files))
    np.testing.assert_allclose(first(dataset).outlines[0][0], HEXAGON)
    assert first(dataset).lines.tolist() == [2, 3] and "a.txt:3: the quad is self-crossing" in dataset.notes[0]
    assert first(for_shape(dataset, "mask")).labels.boxes.tolist() == [[10, 10, 40, 30], [10, 5, 30, 15]]


def test_run_lengths_agree_with_pycocotools():
    rng = np.random.default_rng(0)
    for _ in range(50):
        bitmap, (left, top) = rng.random(rng.integers(2, 40, 2)) < rng.uniform(0.3, 1), rng.integers(-1, 12, 2)
        image = np.zeros((80, 80), np.uint8)
        image[top + 1 : top + 1 + len(bitmap), left + 1 : left + 1 + bitmap.shape[1]] = bitmap
        image = np.asfortranarray(image[1:21, 1:41])
        mask = run_lengths.from_bitmap(bitmap, left, top, (20, 40))
        assert np.array_equal(coco_masks.decode(mask), image) and run_lengths.checked_run_lengths(mask) == mask
        corners = np.argwhere(image.T)[:, None] + [[0, 0], [1, 0], [0, 1], [1, 1]]
        hulls = [shapely.MultiPoint(x.reshape(-1, 2)).convex_hull for x in (corners, run_lengths.extreme_points(mask))]
        assert hulls[0].equals(hulls[1])


@pytest.mark.parametrize(
    "layout",
    [
        ("annotations/instances_{}2017.json", "{}2017/a.png"),
        ("{}/_annotations.coco.json", "{}/a.png"),
        ("{}.json", "images/{}/a.png"),
        ("{}/labels.json", "{}/data/a.png"),
    ],
)
def test_coco_layouts_and_classes_by_name(tmp_path, layout):
    categories = {"train": [(10, "bus"), (0, "unused"), (1, "car")], "valid": [(1, "bus"), (2, "car")]}
    for split, own in categories.items():
        write(tmp_path, {layout[0].format(split): coco([BOX], categories=own), layout[1].format(split): IMAGE})
    dataset = read_dataset(tmp_path)
    assert names(dataset) == {"train": [layout[1].format("train")], "val": [layout[1].format("valid")]}
    assert dataset.class_names == ("unused", "car", "bus")
    assert [records[0].labels.classes.tolist() for records in dataset.splits.values()] == [[1], [2]]


def test_listed_images_that_are_absent_repeated_or_outside(tmp_path):
    images = ["a.png", "../../lost.png", "a.png"]
    content = coco([BOX | {"image_id": index, "category_id": 3} for index in range(4)], images)
    dataset = read_dataset(write(tmp_path, {"a.png": IMAGE, "b.png": IMAGE, "a.json": content}))
    assert (dataset.class_names, first(dataset).labels.classes.tolist()) == (("car", "3"), [1, 1])
    assert names(dataset) == {"train": ["a.png"]}
    assert [record.name for record in dataset.imageless] == ["lost.png", "image id 3"]
    assert "lost.png and its 1 labels" in dataset.notes[0] and "b.png" in dataset.notes[2]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.json": coco([]) | {"images": [{"id": 4, "file_name": x} for x in "ab"]}}, "two images have the id 4"),
        ({"a.json": coco([{"bbox": [1, 2, 3, 4, 5]}])}, r"annotations\[0\]: `bbox` must be"),
        ({"a.json": coco([{"bbox": [0.1, 0.2, 0.3, 0.4]}])}, "look like fractions"),
        ({"a.json": coco([{"segmentation": MASK | {"counts": "99"}}])}, "do not add up"),
        ({"a.json": coco([BOX]), "a.png": png(50, 100)}, "the size is 100×50, but the image is 50×100"),
        ({"a.json": coco([BOX]), "b.json": coco([BOX])}, r"a\.json and .*b\.json; give the path of one"),
        ({"a.json": coco([BOX] * 4)}, "more objects in one image than the limit of 3"),
        ({"a.json": '{"shapes": [], "x":' + "[" * 100_000}, "nested deeper than the limit"),
        ({"a.json": '{"shapes": [],\n}'}, r"a\.json:\d: not valid JSON"),
        ({"a.xml": '<!DOCTYPE a [<!ENTITY e "car">]>' + cvat_image('<box label="&e;"/>')}, "not expanded"),
        ({"a.xml": cvat_image('<box label="a" xtl="1"/>')}, "a.xml:4: the <box> has no `ytl`"),
        ({"a.json": coco([BOX]), "a.xml": cvat_image()}, r"coco \(a\.json\) and cvat \(a\.xml\).*:coco or .*:cvat"),
    ],
)
def test_refusals(tmp_path, monkeypatch, files, message):
    monkeypatch.setattr(assemble, "MAX_OBJECTS", 3)
    with pytest.raises(JaxdetError, match=message):
        read_dataset(write(tmp_path, {"a.png": IMAGE} | files))


def test_labelme_shapes_and_the_image_inside(tmp_path):
    dataset = read_dataset(write(tmp_path, {"a.json": RICH["labelme"], "b.json": labelme(), "c.json": {"x": 1}}))
    record = first(for_shape(dataset, "box"))
    boxes = [[10, 5, 30, 25], [40, 15, 60, 35], [3, 4, 6, 6], [10, 10, 40, 30], [8, 5, 34, 25]]
    np.testing.assert_allclose(record.labels.boxes, boxes, atol=1e-3)
    assert np.array_equal(record.read(), np.full((50, 100, 3), 9)) and dataset.skipped == {"a": (0, 0)}
    places = [note.removeprefix(f"{tmp_path}/").partition(": skipped")[0] for note in dataset.notes]
    assert places == ["b.json", "c.json", "a.json: shapes[4]", "a.json: shapes[5]"]


def test_cvat_tracks(tmp_path):
    dataset = read_dataset(write(tmp_path, {"a.xml": TRACKS} | {f"images/frame_00000{i}.PNG": IMAGE for i in range(3)}))
    background, one, two = dataset.splits["train"]
    assert (background.labels.count, one.sequence, one.lines.tolist()) == (0, "clip", [4, 6])
    np.testing.assert_allclose(one.labels.boxes, [[25, -5, 35, 35], [30, 15, 70, 35]], atol=1e-3)
    assert np.argwhere(coco_masks.decode(two.outlines[0])).tolist() == [[4, 4], [4, 5], [5, 3]]
    assert dataset.notes == (f"{tmp_path}/a.xml:7: skipped a label with no area: a <points>",)


def test_via_projects(tmp_path):
    dataset = read_dataset(write(tmp_path, {"a.json": RICH["via"], "a.png": IMAGE}))
    assert (dataset.class_names, first(dataset).labels.classes.tolist()) == (("bus", "car", "object"), [1, 0])
    np.testing.assert_allclose(first(dataset).labels.boxes, [[10, 5, 30, 25], [40, 5, 60, 45]], atol=1e-3)
    assert "'Class' is taken as the class" in dataset.notes[0] and "regions[2] of a.png: skipped" in dataset.notes[1]


def test_lard_version_2_and_ucas_classes(tmp_path):
    text = "image,width,height,airport,runway,x_TR,y_TR,x_TL,y_TL,x_BL,y_BL,x_BR,y_BR\na.png,100,50,X,20,"
    record = first(read_dataset(write(tmp_path / "lard", {"a.csv": text + "30,6,10.5,5,8,24,34,25"})))
    assert_quads(record, QUADS[:1])
    assert (record.size, record.sequence) == ((50, 100), "X-20")
    row = label_file("ucas-aod", QUADS[:1])[1]
    files = {"CAR/a.txt": row, "PLANE/labels/a.txt": row, "Annotations/b.txt": f"ship\t{row}"}
    assert read_dataset(write(tmp_path / "ucas", files)).class_names == ("CAR", "PLANE", "ship")


@pytest.mark.parametrize(
    ("visible", "infrared", "labels", "kind"),
    [
        ("Vehicules512/{}_co.png", "Vehicules512/{}_ir.png", "Annotations512/{}.txt", "vedai"),
        ("images/{}_co.png", "images/{}_ir.png", "labels/{}.txt", "yolo"),
        ("visible/train/{}.png", "infrared/train/{}.png", "labels/train/{}.txt", "yolo"),
        ("images/RGB/{}.png", "images/thermal/{}.png", "labels/{}.txt", "yolo"),
        ("train/images/{}.png", "train/ir/{}.png", "train/labels/{}.txt", "yolo"),
        ("rgb/{}.png", "ir/{}.png", "Annotations/{}.json", "labelme"),
        ("visible/{}.png", "infrared/{}.png", "all.json", "coco"),
    ],
)
def test_pairs(tmp_path, visible, infrared, labels, kind):
    texts = {"yolo": "0 .5 .5 .2 .2", "coco": coco([BOX, BOX | {"image_id": 1}], ["1.png", "2.png"])}
    for i in 1, 2:
        text = texts.get(kind) or label_file(kind, QUADS[:1])[1]
        write(tmp_path, {visible.format(i): IMAGE, infrared.format(i): png(value=i), labels.format(i): text})
    dataset = read_dataset(tmp_path)
    assert dataset.paired and not dataset.notes and names(dataset) == {"train": [visible.format(i) for i in (1, 2)]}
    assert [(x.read_infrared().max(), x.labels.count) for x in dataset.splits["train"]] == [(1, 1), (2, 1)]
    lone = read_dataset(write(tmp_path, {infrared.format(3): IMAGE}))
    assert lone.paired and names(lone) == names(dataset) and lone.notes[0].endswith(infrared.format(3))
    resized = read_dataset(write(tmp_path, {infrared.format(2): png(40)}))
    assert f"{infrared.format(2)}: is 40×50, but its partner" in resized.pairing_fault
    (tmp_path / infrared.format(2)).unlink()
    single = read_dataset(tmp_path)
    assert f"{visible.format(2)}: has no infrared partner" in single.pairing_fault
    for faulty in resized, single:
        assert not faulty.paired and names(faulty) == names(dataset) and faulty.pairing_fault in faulty.notes[-1]


@real_data
@pytest.mark.parametrize(
    ("folder", "files", "pattern"),
    [
        ("nwpu-masks", "*.json", r'"bbox"'),
        ("vedai", "*.txt", r"(?m)^\d"),
        ("formats/vedai", "*.txt", r"(?m)^\d"),
        ("formats/ucas-aod", "*.txt", r"(?m)^-?\d"),
        ("formats/labelme", "*.json", r'"points"'),
        ("formats/cvat", "*.xml", r'<(box|polyline) (?![^>]*outside="1")'),
        ("formats/via", "*.csv", r"all_points_x"),
        ("formats/lard", "*.csv", r"\.jpeg;"),
    ],
)
def test_real_counts_equal_the_files(folder, files, pattern):
    dataset = read_dataset(REAL_DATA / folder)
    found = sum(record.labels.count for records in dataset.splits.values() for record in records)
    expected = sum(len(re.findall(pattern, file.read_text())) for file in (REAL_DATA / folder).rglob(files))
    assert found + sum(map(len, dataset.skipped.values())) == expected > 0
