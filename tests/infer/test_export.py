import dataclasses
import importlib.util
import json
import subprocess
import sys

import cv2
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdet
from jaxdet.cli import main
from jaxdet.data.images import find_images, read_image
from jaxdet.geometry import Objects
from jaxdet.infer.export import export, import_tensorflow
from jaxdet.infer.model import Model

needs_tensorflow = pytest.mark.skipif(not importlib.util.find_spec("tensorflow"), reason="needs the `export` extra")

MIN_SCORE = 0.3
TENSORFLOW_ALONE = """
import json, sys
sys.modules.update(jax=None, jaxlib=None, jaxdet=None)
import numpy as np, tensorflow as tf
loaded = tf.saved_model.load(sys.argv[1])
found = loaded.signatures["serving_default"](images=tf.constant(np.load(sys.argv[2])))
names = tf.io.read_file(loaded.class_names).numpy().decode().splitlines()
print(json.dumps([names, found["quads"][0, : found["count"][0]].numpy().tolist()]))
"""


@dataclasses.dataclass(frozen=True)
class PixelReader:
    """A detector of boxes, one for each value of its input, scored by that value."""

    def folded(self, variables):
        return self, variables

    def detect(self, variables, images, min_score):
        scores = images.reshape(images.shape[0], -1) / 255
        boxes = jnp.broadcast_to(jnp.array([-1.0, 2, 3, 100]), (*scores.shape, 4))
        return Objects(boxes, scores, jnp.zeros(scores.shape, int), scores >= min_score)


def pixel_reader(bits=8):
    return Model(PixelReader(), {}, ("pixel",), canvas=(12, 16), min_score=0, bits=bits)


def serve(loaded, images):
    return {name: x.numpy() for name, x in loaded.signatures["serving_default"](images=images).items()}


def assert_agree(outputs, model, images, pixels=0.5, score=0.01):
    for index, image in enumerate(images):
        expected = model(image)
        assert outputs["count"][index] == expected.count
        for name in outputs.keys() - {"count"}:
            found, padding = np.split(outputs[name][index], [expected.count])
            np.testing.assert_allclose(found, expected[name], atol=score if name == "scores" else pixels)
            assert not padding.any()


@pytest.fixture(scope="module")
def model(trained_run):
    return dataclasses.replace(jaxdet.load(trained_run), min_score=MIN_SCORE)


@pytest.fixture(scope="module")
def images(trapezoids):
    return np.stack([read_image(path) for path in find_images(trapezoids / "images" / "val")[:5]])


@pytest.fixture(scope="module")
def command(trained_run, tmp_path_factory):
    out = tmp_path_factory.mktemp("export") / "new" / "1"
    arguments = ["export", trained_run, "--out", out, "--min-score", str(MIN_SCORE)]
    return out, subprocess.run([sys.executable, "-m", "jaxdet", *arguments], capture_output=True, text=True)


@pytest.fixture(scope="module")
def loaded(command):
    return import_tensorflow().saved_model.load(str(command[0]))


@needs_tensorflow
def test_the_command_prints_one_line_and_leaves_one_folder(command):
    out, result = command
    assert (result.returncode, result.stderr, result.stdout.count("\n")) == (0, "", 1)
    assert list(out.parent.iterdir()) == [out]


@needs_tensorflow
@pytest.mark.parametrize("batch", [1, 2, 5])
@pytest.mark.parametrize("size", [(96, 64), (250, 167), (77, 51), (130, 110)])
def test_agrees_with_jax(loaded, model, images, batch, size):
    resized = np.stack([cv2.resize(image, size) for image in images[:batch]])
    outputs = serve(loaded, resized)
    assert outputs.keys() == {"boxes", "scores", "classes", "count", "quads"}
    assert outputs["count"].any()
    assert_agree(outputs, model, resized)


@needs_tensorflow
def test_a_trapezoid_stays_a_trapezoid(loaded, images):
    corners = serve(loaded, images[:1])["quads"][0, 0]
    top, bottom = np.ptp(corners[corners[:, 1].argsort(), 0].reshape(2, 2), axis=1)
    assert bottom > 1.5 * top


@needs_tensorflow
def test_an_image_without_detections(loaded, model, images):
    batch = np.stack([np.full_like(images[0], 60), images[0]])
    outputs = serve(loaded, batch)
    assert outputs["count"][0] == 0
    assert_agree(outputs, model, batch)


@needs_tensorflow
def test_loads_with_tensorflow_alone(command, model, images, tmp_path):
    np.save(tmp_path / "images.npy", images[:1])
    arguments = [sys.executable, "-c", TENSORFLOW_ALONE, command[0], tmp_path / "images.npy"]
    names, quads = json.loads(subprocess.run(arguments, capture_output=True, check=True).stdout)
    assert names == ["runway"]
    np.testing.assert_allclose(quads, model(images[0]).quads, atol=0.5)


@needs_tensorflow
def test_is_lowered_for_accelerators(loaded):
    library = loaded.signatures["serving_default"].graph.as_graph_def().library
    calls = [node for function in library.function for node in function.node_def if node.op == "XlaCallModule"]
    assert {tuple(node.attr["platforms"].list.s) for node in calls} == {(b"CPU", b"CUDA", b"TPU")}


@needs_tensorflow
@pytest.mark.parametrize("bits", [8, 16])
def test_the_detector_sees_the_same_pixels(bits, tmp_path):
    model, rng = pixel_reader(bits), np.random.default_rng(0)
    export(model, tmp_path)
    loaded = import_tensorflow().saved_model.load(str(tmp_path))
    for size in (12, 16), (12, 9), (24, 32), (48, 64), (101, 163), (7, 11), (5, 3), (1, 1), (1, 90):
        images = rng.normal([[[[0.3]]], [[[0.6]]]], 0.05, (2, *size, 3))
        images[0, 0, 0, 0] = 0.99  # a hot pixel
        images = (images * 2**bits).astype(f"uint{bits}")
        outputs = serve(loaded, images)
        assert "quads" not in outputs
        assert_agree(outputs, model, images, pixels=1e-3, score=1e-6)


@needs_tensorflow
def test_a_wrong_export_is_refused_even_if_nothing_reaches_the_least_score(tmp_path, monkeypatch):
    import_tensorflow()
    monkeypatch.setattr("jaxdet.infer.serving_pixels.fill_with_mean", lambda padded, _: jnp.zeros_like(padded))
    with pytest.raises(jaxdet.JaxdetError, match="disagrees with JAX"):
        export(pixel_reader(), tmp_path / "new" / "out", min_score=1)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("out", [".", "notes.txt"])
def test_never_overwrites(tmp_path, out):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(jaxdet.JaxdetError, match="exists and is not empty"):
        export(pixel_reader(), tmp_path / out)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("min_score", [-0.1, 1.5, float("nan")])
def test_refuses_an_impossible_score(tmp_path, min_score):
    with pytest.raises(jaxdet.JaxdetError, match="from 0 to 1"):
        export(pixel_reader(), tmp_path, min_score)


def test_without_tensorflow_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    monkeypatch.setattr("jaxdet.cli.commands._load", lambda *_: pixel_reader())
    with pytest.raises(SystemExit, match=r"^error: .*pip install 'jaxdet\[export\]'$"):
        main(["export", "model", "--out", str(tmp_path / "out")])
    assert not any(tmp_path.iterdir())
