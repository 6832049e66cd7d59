import dataclasses
import io
import json
import subprocess
import sys
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from jaxdet.data.masks import label_patches
from jaxdet.data.records import Crowds, Dataset, Record
from jaxdet.errors import JaxdetError
from jaxdet.evaluate import run
from jaxdet.evaluate.examples import pictures
from jaxdet.evaluate.matching import match_records
from jaxdet.evaluate.metrics import breakdown, summarise
from jaxdet.evaluate.report import write_report
from jaxdet.geometry import Objects
from jaxdet.infer.masks import Detections
from jaxdet.infer.model import Model
from jaxdet.infer.pictures import as_rows

NAMES, SIZE = ("car", "van"), (300, 340)
SCORER = Path(__file__).parents[3] / "shared/tools/score.py"


def around(polygons, classes):
    boxes = np.reshape([[*polygon.min(0), *polygon.max(0)] for polygon in polygons], (-1, 4))
    return Objects.from_quads(boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]], classes)


def scenes(crowds):
    """Stars of all sizes, and detections of them: shifted, repeated, misnamed, and some in crowds."""
    rng, records, detections = np.random.default_rng(0), [], []
    turns = np.linspace(0, 2 * np.pi, 7)[:-1, None] + [0, np.pi / 2]
    for image, count in enumerate(rng.integers(0, 9, 30)):
        radii = rng.choice([10, 22, 45, 80], (count, 1, 1)) * rng.uniform(0.6, 1.1, (count, 6, 1))
        stars = rng.uniform(100, 200, (count, 1, 2)) + radii * np.sin(turns)
        outlines = [(star,) for star in stars]
        record = Record(f"{image}.png", SIZE, around(stars, rng.integers(0, 2, count)), None, outlines=outlines)
        source = np.repeat(np.arange(count), rng.integers(0, 4, count))
        found = dataclasses.replace(record.labels, quads=None, patches=label_patches(record)).take(source)
        boxes = found.boxes + rng.normal(0, 0.1, (len(source), 4)) * radii[source, 0]
        classes = np.where(rng.random(len(source)) < 0.7, found.classes, 1 - found.classes)
        found = dataclasses.replace(found, boxes=boxes, classes=classes, scores=rng.random(len(source)))
        detections.append(Detections.of(found, SIZE))
        if crowds and image % 2:
            wedge = np.array([[20.0, 20], [320, 20], [20, 280]])
            record = dataclasses.replace(record, crowds=Crowds(around([wedge], [image // 2 % 2]), [(wedge,)]))
        records.append(record)
    return records, detections


def annotations(record):
    for crowd, (objects, outlines) in enumerate([(record.labels, record.outlines), *filter(None, [record.crowds])]):
        for box, index, (polygon,) in zip(objects.boxes, objects.classes, outlines, strict=True):
            (mask,) = coco.frPyObjects([polygon.ravel().tolist()], *SIZE)
            row = {"segmentation": mask, "area": coco.area(mask), "bbox": [*box[:2], *(box[2:] - box[:2])]}
            yield row | {"category_id": int(index), "iscrowd": crowd}


def reference(records, detections, kind):
    """[thresholds, classes, all sizes and each]."""
    rows = [row | {"image_id": image} for image, record in enumerate(records) for row in annotations(record)]
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": image, "height": SIZE[0], "width": SIZE[1]} for image in range(len(records))],
        "categories": [{"id": 0}, {"id": 1}],
        "annotations": [row | {"id": number} for number, row in enumerate(rows, 1)],
    }
    truth.createIndex()
    results = [
        {"image_id": image, "category_id": int(index), "score": score}
        | ({"segmentation": mask} if kind == "segm" else {"bbox": [*box[:2], *(box[2:] - box[:2])]})
        for image, x in enumerate(detections)
        for index, score, box, mask in zip(x.classes, x.scores, x.boxes, x.masks.run_lengths(), strict=True)
    ]
    evaluator = COCOeval(truth, truth.loadRes(results), kind)
    evaluator.evaluate()
    evaluator.accumulate()
    return evaluator.eval["precision"][..., -1].mean(1)


def test_mask_and_box_ap_agree_with_pycocotools_by_class_and_size_among_crowds():
    records, detections = scenes(crowds=True)
    matches = match_records(records, detections, NAMES, "mask")
    assert matches.ignored[0].sum() > 5 < matches.of_boxes.ignored[0].sum()
    figures = summarise(matches) | breakdown(matches)
    for prefix, kind in ("", "segm"), ("box_", "bbox"):
        table = reference(records, detections, kind)
        assert table[0].min() > 0
        for key, expected in (f"{prefix}ap50", table[0]), (f"{prefix}ap50_95", table.mean(0)):
            assert figures[key] == pytest.approx(expected[:, 0].mean(), abs=1e-4)
            assert list(figures[f"{key}_by_class"].values()) == pytest.approx(expected[:, 0], abs=1e-4)
            assert list(figures[f"{key}_by_size"].values()) == pytest.approx(expected[:, 1:].mean(0), abs=1e-4)
    assert breakdown(match_records(records, detections, NAMES, "box")) == breakdown(matches.of_boxes)


def test_a_quad_in_a_crowd_is_not_judged():
    square = np.array([[0, 0], [10, 0], [10, 10], [0, 10]])
    crowds = Crowds(Objects.from_quads(10 * square + 50, [0]), [None])
    record = Record("a.png", SIZE, Objects.from_quads(square, [0]), None, crowds=crowds)
    found = Objects.from_quads([square + 60, square + 70, square + 146, square], [0] * 4)
    assert match_records([record], [found], NAMES, "quad").ignored[0].tolist() == [True, True, False, False]


@pytest.mark.skipif(not SCORER.exists(), reason="the independent scorer is not beside this checkout")
def test_the_figures_of_masks_agree_with_the_independent_scorer(tmp_path):
    records, detections = scenes(crowds=False)
    labels = [[{"class": NAMES[x["category_id"]], "mask": x["segmentation"]} for x in annotations(r)] for r in records]
    for name, images in ("truth", labels), ("found", [as_rows(found, NAMES) for found in detections]):
        lines = (json.dumps({"image": str(i), "detections": x}, default=bytes.decode) for i, x in enumerate(images))
        (tmp_path / name).write_text("\n".join(lines))
    printed = subprocess.check_output([sys.executable, SCORER, "truth", "found", "--shape", "mask"], cwd=tmp_path)
    figures = summarise(match_records(records, detections, NAMES, "mask"))
    assert {key: value for key, value in figures.items() if not key.startswith("box_")} == json.loads(printed)


@dataclasses.dataclass(frozen=True)
class Fixed:
    """Proposes two boxes. In the first it finds a triangle, as sure of it as the last channel is bright."""

    channels: int

    def folded(self, variables):
        return self, variables

    def proposals(self, variables, images, count):
        boxes = jnp.array([[[4.0, 4, 18, 18], [30, 0, 64, 20]]])
        return Objects(boxes, jnp.ones((1, 2)), jnp.zeros((1, 2), int), jnp.ones((1, 2), bool))

    def detect(self, variables, images, min_score):
        first = self.proposals(variables, images, 2).take((slice(None), slice(1)))
        return dataclasses.replace(first, scores=images[:, 0, :1, -1] / 255, patches=jnp.tri(28)[None, None])


def fixed(channels):
    return Model(Fixed(channels), {"params": {}}, ("van",), (32, 64))


@pytest.fixture
def pairs():
    triangle, wide = np.array([[8.0, 8], [36, 36], [8, 36]]), np.array([[60.0, 0], [128, 0], [128, 60], [60, 60]])
    visible, infrared = (np.full((64, 128, 3), level, np.uint8) for level in (51, 204))
    labels, outlines = around([triangle, wide], [1, 1]), [(triangle,), None]
    record = Record("a.png", (64, 128), labels, lambda: visible, outlines=outlines, read_infrared=lambda: infrared)
    return Dataset("coco", NAMES, "box", {"val": [record]})


def test_a_model_reads_the_channels_that_it_wants(pairs):
    assert [run.evaluate(fixed(n), pairs).detections[0].scores[0] for n in (3, 4)] == pytest.approx([0.2, 0.8])
    plain = dataclasses.replace(pairs.splits["val"][0], read_infrared=None, outlines=None)
    boxes = dataclasses.replace(pairs, splits={"val": [plain]})
    assert run.evaluate(fixed(3), boxes).matches.shape == "box"
    with pytest.raises(JaxdetError, match="no infrared"):
        run.evaluate(fixed(4), boxes)
    faulty = dataclasses.replace(boxes, pairing_fault="a.png: has no infrared partner")
    assert run.evaluate(fixed(3), faulty).matches.shape == "box"
    with pytest.raises(JaxdetError, match=r"a\.png: has no infrared partner"):
        run.evaluate(fixed(4), faulty)


def test_the_figures_and_the_report_have_masks_boxes_proposals_and_the_partner(pairs, tmp_path):
    evaluation = run.evaluate(fixed(4), pairs)
    figures = json.loads(json.dumps(run.figures(fixed(4), evaluation)))
    assert figures["ap50_by_size"] == figures["box_ap50_by_size"] == {"small": 1, "medium": 0}
    assert (figures["proposal_recall"], figures["proposal_recall_by_size"]) == (0.5, {"small": 1, "medium": 0})
    fields = {"title": "Run", "config": {}, "log": [], "class_names": NAMES, "min_score": 0.5, "synthetic": False}
    write_report(
        tmp_path / "r.html", metrics=figures, more_sections={"First": "<i>x</i>"}, **fields, **evaluation._asdict()
    )
    text = (tmp_path / "r.html").read_text()
    assert all(words in text for words in ("by mask IoU", "Box AP50", "Proposed"))
    assert text.index("<h2>First</h2>\n<i>x</i>") == text.index("<h2>")
    views, _ = pictures(evaluation.records[0], evaluation.detections[0], evaluation.matches, 0, 0.5)
    for view, level in zip(views[::2], (51, 204), strict=True):
        picture = np.asarray(Image.open(io.BytesIO(view)), int)
        inside, outside = (
            abs(picture[round(3.125 * y), round(3.125 * x)] - level).max() for x, y in [(14, 29), (29, 16)]
        )
        assert outside < 8 < 20 < inside


def test_gathering_across_processes_carries_patches():
    records, detections = (part[:5] for part in scenes(crowds=False))
    shares, sent = [detections[0::2], detections[1::2]], []

    def gather(share):
        def exchange(value):
            if isinstance(value, int):
                return np.array([len(found.valid) for found in detections])
            sent.append(value)
            return jax.tree.map(lambda *parts: np.stack(parts), sent[-1], sent[0])

        with (
            mock.patch("jax.process_count", lambda: 2),
            mock.patch.object(run.multihost_utils, "process_allgather", exchange),
        ):
            return run._gather(share, records)

    gather(shares[1])
    for found, expected in zip(gather(shares[0]), detections, strict=True):
        assert found.masks.run_lengths() == expected.masks.run_lengths()
