import json
import shutil
from pathlib import Path

import chex
import cv2
import numpy as np
import pytest

import jaxdet
from jaxdet.data.formats import read_dataset
from jaxdet.infer.saved import save

FIXTURES = Path(__file__).parent.parent / "fixtures"


@pytest.fixture(scope="module")
def model(trained_run):
    return jaxdet.load(trained_run / "model")


@pytest.fixture(scope="module")
def records(trapezoids):
    return read_dataset(trapezoids).splits["val"]


def test_a_trapezoid_comes_back_as_a_trapezoid(model, records):
    found = model(records[0].read())
    assert found.count == 1
    assert found["quads"].shape == (1, 4, 2)
    assert isinstance(found.boxes, np.ndarray)
    assert jaxdet.geometry.quad_iou(found.quads, records[0].labels.quads) > 0.75  # its box would reach 0.68


@pytest.mark.parametrize("zoom", [0.75, 3, 7.5])
def test_detections_are_in_the_pixels_of_any_size(model, records, zoom):
    image = records[0].read()
    resized = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST_EXACT)
    np.testing.assert_allclose(model(resized).quads[0] / zoom, model(image).quads[0], atol=1.5)


def test_grey_alpha_and_sixteen_bits_give_the_same_runway(model, records):
    grey = records[0].read()[..., 0]
    for image in np.dstack([grey] * 4), grey[..., None], grey.astype(np.uint16) * 16, grey.astype(np.uint16) + 9000:
        np.testing.assert_allclose(model(image).quads, model(grey).quads, atol=0.5)


@pytest.mark.parametrize("shape", [(64, 96), (1, 1), (1, 900)])
def test_a_blank_image_has_no_detections(model, shape):
    found = model(np.zeros(shape, np.uint8))
    assert (found.count, found.boxes.shape, found.quads.shape) == (0, (0, 4), (0, 4, 2))


def test_a_higher_threshold_only_shortens_the_result(model, records):
    many, few = model(records[1].read(), min_score=0.001), model(records[1].read())
    assert many.count > few.count > 0
    assert (np.diff(many.scores) <= 0).all()
    chex.assert_trees_all_close(many.take(slice(few.count)), few, atol=1e-4)


def test_a_batch_equals_its_images(model, records):
    images = [record.read() for record in records[:3]]
    chex.assert_trees_all_equal(model.predict(np.stack(images)), [model(image) for image in images])


def test_saving_changes_nothing(model, records, tmp_path):
    save(model, tmp_path / "copy")
    chex.assert_trees_all_equal(jaxdet.load(tmp_path / "copy")(records[0].read()), model(records[0].read()))


def test_format_1_opens_and_detects_as_when_it_was_written():
    expected = json.loads((FIXTURES / "format-1" / "detections.jsonl").read_text())["detections"]
    model = jaxdet.load(FIXTURES / "format-1" / "model")
    found = model(cv2.imread(str(FIXTURES / "format-1" / "frame.png"))[..., ::-1])
    assert [model.class_names[index] for index in found.classes] == [row["class"] for row in expected] != []
    np.testing.assert_allclose(found.quads, [row["quad"] for row in expected], atol=0.05)
    np.testing.assert_allclose(found.scores, [row["score"] for row in expected], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("model.json", lambda data: data.replace(b'"format": 1', b'"format": 2'), "format 2 is newer"),
        ("model.json", lambda data: data[:500], "model.json: damaged"),
        ("model.json", lambda data: b"[]", "model.json: damaged"),
        ("model.json", lambda data: data.replace(b'"op": "add"', b'"op": "sub"'), "model.json: damaged"),
        ("model.json", lambda data: data.replace(b'"conv1"', b'"other"'), "model.json: damaged"),
        ("model.json", None, "not a model folder"),
        ("weights.safetensors", lambda data: data[:-1] + bytes([data[-1] ^ 1]), "weights.safetensors: damaged"),
        ("weights.safetensors", None, "weights.safetensors: No such file"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(tmp_path, name, damage, message):
    path = shutil.copytree(FIXTURES / "format-1" / "model", tmp_path / "model") / name
    if damage:
        path.write_bytes(damage(path.read_bytes()))
    else:
        path.unlink()
    with pytest.raises(jaxdet.JaxdetError, match=message):
        jaxdet.load(path.parent)
