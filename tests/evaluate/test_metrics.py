import dataclasses
import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import shapely
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from jaxdet.data.records import Dataset, Record
from jaxdet.evaluate.matching import match
from jaxdet.evaluate.metrics import best_threshold, breakdown, image_counts, image_quality, summarise
from jaxdet.evaluate.pairs import PAIRS_PER_CHUNK, overlapping_pairs
from jaxdet.evaluate.run import evaluate
from jaxdet.geometry import Objects

NAMES = ("runway", "airport", "never labelled")
SCORER = Path(__file__).parents[3] / "shared/tools/score.py"
TRAPEZOID = np.array([[-0.5, -1], [0.5, -1], [1, 1], [-1, 1]])
NOTHING = Objects.from_quads([], [])


def scored(quads, classes, scores):
    return dataclasses.replace(Objects.from_quads(quads, classes), scores=np.asarray(scores, np.float32))


def without_quads(images):
    return [dataclasses.replace(objects, quads=None) for objects in images]


def scenes(seed, images=25, most=8):
    """Crowded trapezoids, and detections of them: noisy, repeated, misnamed, rewound, and with tied scores."""
    rng = np.random.default_rng(seed)
    labels, detections = [], []
    for count in rng.integers(0, most, images):
        quads = TRAPEZOID * rng.uniform(15, 25, (count, 1, 2)) + rng.uniform(40, 65, (count, 1, 2))
        quads += rng.normal(0, 1, quads.shape)
        classes = rng.integers(0, 2, count)
        source = np.repeat(np.arange(count), rng.integers(0, 4, count))
        found = quads[source] + rng.normal(0, 1, (len(source), 4, 2)) * rng.uniform(0.1, 4, (len(source), 1, 1))
        found = np.roll(found[:, :: rng.choice([1, -1])], rng.integers(4), 1)
        named = np.where(rng.random(len(source)) < 0.8, classes[source], rng.integers(0, 3, len(source)))
        labels.append(Objects.from_quads(quads, classes))
        detections.append(scored(found, named, rng.random(len(source)).round(2)))
    return labels, detections


def squares(xs, scores=None):
    quads = [[[x, 0], [x + 20, 0], [x + 20, 20], [x, 20]] for x in xs]
    return scored(quads, [0] * len(xs), [1] * len(xs) if scores is None else scores)


def naive_polygon_ap(labels, detections, index, threshold):
    free = [[shapely.Polygon(quad) for quad in objects.quads[objects.classes == index]] for objects in labels]
    total, correct, points = sum(map(len, free)), 0, []
    rows = [
        (score, image, shapely.Polygon(quad))
        for image, objects in enumerate(detections)
        for score, quad, named in zip(objects.scores, objects.quads, objects.classes, strict=True)
        if named == index
    ]
    for rank, (_, image, polygon) in enumerate(sorted(rows, key=lambda row: -row[0]), 1):
        ious = [(polygon & label).area / (polygon | label).area for label in free[image]]
        if max(ious, default=0) >= threshold:
            del free[image][np.argmax(ious)]
            correct += 1
        points.append((correct / total, correct / rank))
    return np.mean([max((p for r, p in points if r >= recall), default=0) for recall in np.linspace(0, 1, 101)])


def coco_of(images, difficult=None):
    """COCO ignores a label whose area is in no range, but for one detection only; so a difficult one is repeated."""
    annotations = []
    for image, objects in enumerate(images):
        flags = [False] * objects.count if difficult is None else difficult[image]
        rows = zip(objects.boxes.tolist(), objects.scores, objects.classes, flags, strict=True)
        for (x0, y0, x1, y1), score, index, ignored in rows:
            row = {"image_id": image, "category_id": int(index), "iscrowd": 0, "score": float(score)}
            row |= {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": -1 if ignored else (x1 - x0) * (y1 - y0)}
            annotations += [row | {"id": len(annotations) + 1 + copy} for copy in range(20 if ignored else 1)]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(len(images))],
        "categories": [{"id": index} for index in range(len(NAMES))],
        "annotations": annotations,
    }
    coco.createIndex()
    return coco


def write_jsonl(path, images):
    with path.open("w") as file:
        for image, objects in enumerate(images):
            fields = zip(objects.classes, objects.scores, objects.boxes, objects.quads, strict=True)
            rows = [
                {"class": NAMES[c], "score": float(s), "box": b.tolist(), "quad": q.tolist()} for c, s, b, q in fields
            ]
            print(json.dumps({"image": f"{image}.png", "detections": rows}), file=file)
    return path


@pytest.mark.parametrize("seed", [0, 1])
def test_polygon_ap_agrees_with_shapely(seed):
    labels, detections = scenes(seed)
    table = np.array([[naive_polygon_ap(labels, detections, c, t / 100) for t in range(50, 100, 5)] for c in (0, 1)])
    figures = summarise(match(labels, detections, NAMES))
    assert 0.1 < table.mean() < 0.9
    assert figures["ap50_95"] == pytest.approx(table.mean(), abs=1e-4)
    assert figures["ap50_by_class"] == pytest.approx({"runway": table[0, 0], "airport": table[1, 0]}, abs=1e-4)


def test_box_ap_agrees_with_pycocotools_over_several_chunks():
    labels, detections = scenes(2, images=50, most=40)
    pairs = sum((a.classes[:, None] == b.classes).sum() for a, b in zip(labels, detections, strict=True))
    assert pairs > PAIRS_PER_CHUNK
    reference = COCOeval(coco_of(labels), coco_of(detections), "bbox")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()
    figures = summarise(match(labels, without_quads(detections), NAMES))
    assert [figures["ap50_95"], figures["ap50"]] == pytest.approx(reference.stats[:2], abs=1e-4)


@pytest.mark.parametrize("share", [0, 0.25])
def test_classes_sizes_and_difficult_labels_agree_with_pycocotools(share):
    rng = np.random.default_rng(4)
    scales = rng.choice([0.4, 0.8, 1.5, 2.4, 4], 40)  # two of them put a crowd on a boundary between sizes
    labels, detections = (
        [
            scored(objects.quads * scale, objects.classes, objects.scores)
            for objects, scale in zip(kind, scales, strict=True)
        ]
        for kind in scenes(4, images=40, most=10)
    )
    difficult = [rng.random(objects.count) < share for objects in labels]
    reference = COCOeval(coco_of(labels, difficult), coco_of(detections), "bbox")
    reference.evaluate()
    reference.accumulate()
    table = reference.eval["precision"][:, :, :2, :, -1].mean(1)  # [thresholds, classes, all sizes and each]
    assert (table >= 0).all()
    matches = match(labels, without_quads(detections), NAMES, difficult)
    figures = summarise(matches) | breakdown(matches)
    for key, expected in ("ap50", table[0]), ("ap50_95", table.mean(0)):
        assert figures[key] == pytest.approx(expected[:, 0].mean(), abs=1e-4)
        assert [figures[f"{key}_by_class"][name] for name in NAMES[:2]] == pytest.approx(expected[:, 0], abs=1e-4)
        by_size = dict(zip(("small", "medium", "large"), expected[:, 1:].mean(0), strict=True))
        assert figures[f"{key}_by_size"] == pytest.approx(by_size, abs=1e-4)
    for key in "labels_by_class", "labels_by_size":
        assert sum(figures[key].values()) == sum((~flags).sum() for flags in difficult)


def test_difficult_labels_count_neither_way():
    plain = match([squares([0, 50])], [squares([0, 300], [0.8, 0.6])], NAMES)
    labels = [squares([0, 50, 100, 200]), Objects.from_quads(TRAPEZOID, [1])]
    detections = [squares([0, 300, 100, 101], [0.8, 0.6, 0.9, 0.7]), scored(TRAPEZOID + 9, [1], [0.9])]
    matches = match(labels, detections, NAMES, [np.array([False, False, True, True]), np.array([True])])
    assert summarise(matches) == summarise(plain) and breakdown(matches) == breakdown(plain)
    assert best_threshold(matches) == best_threshold(plain)
    np.testing.assert_array_equal(image_counts(matches, 0.5), [[1, 0], [1, 0], [1, 0]])


def test_a_records_difficult_flags_reach_the_matching():
    found = [(None, squares([0]))]
    model = SimpleNamespace(class_names=NAMES, detector=None, paired=False, stream=lambda *_, **__: found)
    record = Record("a.png", (20, 70), squares([0, 50]), read=None, difficult=np.array([False, True]))
    assert summarise(evaluate(model, Dataset("voc", NAMES, "box", {"val": [record]})).matches)["ap50"] == 1


def test_a_quad_is_sized_by_its_own_area_and_a_boundary_counts_on_both_sides():
    diamond, square = [[20, 0], [40, 20], [20, 40], [0, 20]], [[50, 0], [82, 0], [82, 32], [50, 32]]
    labels = [Objects.from_quads([diamond, square], [0, 0])]
    assert breakdown(match(labels, labels, NAMES))["labels_by_size"] == {"small": 2, "medium": 1}
    assert breakdown(match(labels, without_quads(labels), NAMES))["labels_by_size"] == {"small": 1, "medium": 2}


def test_the_search_along_x_loses_no_pair():
    rng = np.random.default_rng(0)
    starts, groups = rng.uniform(-300, 300, (2, 300, 2)) * [1, 0.05], rng.integers(0, 3, (2, 300))
    a, b = np.concatenate([starts, starts + 2 ** rng.uniform(3, 7, starts.shape)], -1).astype(np.float32)
    p, q = shapely.box(*a.T)[:, None], shapely.box(*b.T)
    shared = shapely.area(shapely.intersection(p, q))
    expected = np.argwhere(
        (shared >= 0.1 * (shapely.area(p) + shapely.area(q) - shared)) & (groups[0, :, None] == groups[1])
    )
    rows, columns, _ = overlapping_pairs(a, groups[0], b, groups[1], 0.1)
    assert len(expected) > 500 and sorted(map(list, zip(rows, columns, strict=True))) == expected.tolist()


@pytest.mark.skipif(not SCORER.exists(), reason="the independent scorer is not beside this checkout")
@pytest.mark.parametrize("shape", ["box", "quad"])
def test_every_figure_agrees_with_the_independent_scorer(tmp_path, shape):
    labels, detections = scenes(3, images=60)
    files = write_jsonl(tmp_path / "truth.jsonl", labels), write_jsonl(tmp_path / "found.jsonl", detections)
    expected = json.loads(subprocess.check_output([sys.executable, SCORER, *files, "--shape", shape]))
    figures = summarise(match(labels, detections if shape == "quad" else without_quads(detections), NAMES))
    assert json.dumps(figures) == json.dumps(expected)


def test_an_iou_equal_to_a_threshold_reaches_it():
    inside = Objects.from_quads([[0, 0], [13, 0], [13, 20], [0, 20]], [0])
    assert match([squares([0])], without_quads([inside]), NAMES).hits.sum() == 4


@pytest.mark.parametrize(
    ("labels", "detections"),
    [([], []), ([NOTHING], [NOTHING]), ([squares([0])], [NOTHING]), ([NOTHING], [squares([0])])],
)
def test_empty_sets_score_zero(labels, detections):
    matches = match(labels, detections, NAMES)
    figures = json.loads(json.dumps(summarise(matches) | breakdown(matches), allow_nan=False))
    assert [figures[key] for key in ("ap50", "ap50_95", "detection_probability", "precision")] == [0, 0, 0, 0]
    assert figures["corner_error_px"] is None
    assert best_threshold(matches) == 0.5
    assert np.isfinite(image_quality(matches, 0.5)).all()


def test_unequal_image_counts_are_refused():
    with pytest.raises(ValueError, match="2 images"):
        match([NOTHING, NOTHING], [NOTHING], NAMES)


@pytest.mark.parametrize(
    ("hit_scores", "false_scores", "expected"),
    [
        ([0.9] * 200, [0.3] * 50, 0.6),
        ([0.9] * 199 + [0.32], [0.3] * 50, 0.6),  # one weak hit does not drag the threshold down to the false alarms
        ([0.9] * 200, [0.3] * 50 + [0.85], 0.6),
        ([0.2], [], 0.12),
        ([0.01], [], 0.05),
    ],
)
def test_the_threshold_lies_in_the_middle_of_the_good_range(hit_scores, false_scores, expected):
    labels = [squares([0])] * len(hit_scores) + [NOTHING] * len(false_scores)
    detections = [squares([0], [score]) for score in hit_scores + false_scores]
    assert best_threshold(match(labels, detections, NAMES)) == pytest.approx(expected, abs=0.011)


def test_image_quality_falls_with_offsets_misses_and_false_alarms():
    labels = [squares([0]), squares([0]), squares([0, 50]), squares([0]), NOTHING]
    detections = [squares([0, 50], [0.9, 0.1]), squares([5]), squares([0]), squares([50]), NOTHING]
    matches = match(labels, detections, NAMES)
    np.testing.assert_allclose(image_quality(matches, 0.5), [1, 0.6, 2 / 3, 0, 1], atol=1e-5)
    np.testing.assert_array_equal(image_counts(matches, 0.5), [[1, 1, 1, 0, 0], [0, 0, 1, 1, 0], [0, 0, 0, 1, 0]])
