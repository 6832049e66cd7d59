import dataclasses
import io
import tracemalloc
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

from jaxdet.data.records import Record
from jaxdet.evaluate.examples import JPEG_BYTES, best_and_worst, pictures
from jaxdet.evaluate.matching import match
from jaxdet.evaluate.metrics import summarise
from jaxdet.evaluate.report import write_report
from jaxdet.geometry import Objects

QUAD = np.array([[50, 30], [56, 30], [62, 45], [44, 45]])
LABEL, NOTHING = Objects.from_quads(QUAD, [0]), Objects.from_quads([], [])
GREY = np.full((90, 120, 3), 100, np.uint8)
LOG = [{"step": step, "learning_rate": 1e-3, "loss": 9 / step, "loss_score": 0.0} for step in range(1, 2000)]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text, self.size = set(), [], "", path.stat().st_size
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def report(folder, labels, detections, *, name="runway", read=lambda: GREY, **options):
    matches = match(labels, detections, [name])
    records = [Record(f"{name}{index}.png", GREY.shape[:2], objects, read) for index, objects in enumerate(labels)]
    defaults = {"title": "Run", "metrics": summarise(matches), "config": {}, "log": [], "synthetic": False}
    data = {"matches": matches, "records": records, "detections": detections, "class_names": [name], "min_score": 0.4}
    write_report(folder / "report.html", **data, **defaults | options)
    return Page(folder / "report.html")


def drifting(count):
    """Detections that stray further in each frame, and jump off the label in the last third."""
    return [Objects.from_quads(QUAD + index / count + 9 * (3 * index >= 2 * count), [0]) for index in range(count)]


def test_the_report_is_small_self_contained_and_reads_only_what_it_shows(tmp_path):
    rng, reads = np.random.default_rng(0), []

    def read_noise():
        reads.append(1)
        return rng.integers(0, 256, (300, 400, 3), np.uint8)

    log = [*LOG, {"step": 500, "val_ap50": 0.9, "val_ap50_95": 0.6}]
    config = {"train": {"optimiser": {"decay": 0.0125}}}
    page = report(tmp_path, [LABEL] * 90, drifting(90), read=read_noise, log=log, config=config, synthetic=True)
    sources = [value for name, value in page.attributes if name in ("src", "href")]
    assert len(sources) == 5 + 2 * 10 and all(source.startswith("data:image/") for source in sources)
    assert not page.tags & {"script", "link"}
    assert len(reads) == 10 and page.size < 2e6 * 10 / 12
    for text in ("Synthetic data", "Corner error", "loss_score", "val_ap50_95", "train.optimiser", "0.0125"):
        assert text in page.text


@pytest.mark.filterwarnings("error")
def test_users_text_stays_text(tmp_path):
    text = '_$\\frac{$ "><blink x="1">&amp; 跑道'
    options = {"title": text, "config": {text: {text: [text]}}, "metrics": {text: text}}
    page = report(tmp_path, [LABEL], [LABEL], name=text, log=[{"step": 1, f"loss_{text}": 1.0}], **options)
    assert "blink" not in page.tags and "x" not in dict(page.attributes)
    assert f"{text}0.png" in page.text and f"loss_{text}" in page.text


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("labels", "detections", "log"),
    [
        ([], [], []),
        ([NOTHING], [LABEL], [{"step": 1, "loss": float("nan")}]),
        ([LABEL, NOTHING], [NOTHING, NOTHING], LOG[:1]),
        ([LABEL, NOTHING], [LABEL, Objects.from_quads(QUAD * 1e9, [0])], []),
    ],
)
def test_runs_with_little_to_show(tmp_path, labels, detections, log):
    page = report(tmp_path, labels, detections, log=log)
    assert "AP50" in page.text
    assert not any(word in page.text for word in ("nan", "None", "Synthetic"))


def test_boxes_on_16_bit_images(tmp_path):
    image = np.random.default_rng(0).integers(0, 4096, GREY.shape, np.uint16)
    page = report(tmp_path, [LABEL], [dataclasses.replace(LABEL, quads=None)], read=lambda: image)
    assert "box IoU" in page.text and "Found 1 of 1" in page.text and "Corner error" not in page.text


def test_examples_are_the_extremes_but_not_neighbours_or_empty_images():
    matches = match([LABEL] * 90 + [NOTHING], [*drifting(90), NOTHING], ["runway"])
    best, worst = best_and_worst(matches, 0.5)
    assert best == [0, 15, 30, 45]
    assert worst == [60, 66, 72, 78, 84, 54]


def test_sizes_and_anchors_are_reported(tmp_path):
    labels = [LABEL, Objects.from_quads(QUAD * 9, [0])]
    plain = report(tmp_path, labels, [LABEL, NOTHING])
    assert "Small, up to 32² px11.0001.000Large, from 96² px10.0000.000" in plain.text
    page = report(tmp_path, labels, [LABEL, NOTHING], anchor_fit={"AFK-MC²": [0.4, 0.6, 0.7], "<k-means>": [0.4]})
    assert "Anchors" not in plain.text and "best anchorAFK-MC²<k-means>" in page.text


def views(image, labels, detections, difficult=None):
    record = Record("a.png", image.shape[:2], labels, lambda: image, difficult)
    files, extent = pictures(record, detections, match([labels], [detections], ["a"], [difficult]), 0, 0.5)
    assert all(len(file) <= JPEG_BYTES for file in files)
    return [np.asarray(Image.open(io.BytesIO(file))).astype(int) for file in files], extent


def cyan(picture):
    return picture[..., 1:].min(-1) - picture[..., 0] > 80


def test_a_tiny_object_in_a_huge_image_is_shown_in_a_part_of_it():
    image = np.zeros((4000, 5000, 3), np.uint8)
    image[3030:3045, 4044:4062, 0] = 255
    tracemalloc.start()
    (wide, close), (width, _) = views(image, Objects.from_quads(QUAD + np.array([4000, 3000]), [0]), NOTHING)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert width < 1000 and peak < image.nbytes / 2
    for picture, least in (wide, 10), (close, 70):
        outline, red = (np.argwhere(mask) for mask in (cyan(picture), picture[..., 0] - picture[..., 1] > 128))
        assert np.ptp(outline[:, 1]) >= least
        np.testing.assert_allclose([outline.min(0), outline.max(0)], [red.min(0), red.max(0)], atol=3)


def test_large_objects_are_shown_in_the_whole_image():
    assert views(np.zeros((900, 1200, 3), np.uint8), Objects.from_quads(QUAD * 9, [0]), NOTHING)[1] == (1200, 900)


def test_a_crowd_is_not_hidden_by_its_outlines():
    origins = np.mgrid[0:1900:30, 0:1900:30].reshape(2, -1).T
    labels = Objects.from_quads(QUAD + origins[:, None], np.zeros(len(origins)))
    (wide, _), _ = views(np.zeros((2000, 2000, 3), np.uint8), labels, labels.take(slice(0, None, 2)))
    assert 0.02 < (wide.max(-1) > 100).mean() < 0.25


def test_a_difficult_label_is_not_shown_as_missed():
    labels = Objects.from_quads([QUAD - 30, QUAD + 30], [0, 0])
    (wide, close), _ = views(GREY, labels, NOTHING, np.array([True, False]))
    assert cyan(close).any() and not cyan(wide)[:150].any()
