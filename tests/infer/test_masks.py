import dataclasses
import importlib.util
import json

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pycocotools import mask as coco

from jaxdet.data import masks as host
from jaxdet.data.images import read_image, write_image
from jaxdet.errors import JaxdetError
from jaxdet.geometry import Objects
from jaxdet.infer.export import export, import_tensorflow
from jaxdet.infer.frames import video_writer
from jaxdet.infer.model import Model
from jaxdet.infer.patches import reframe
from jaxdet.infer.predict import predict_files
from jaxdet.infer.tiles import Tiling

CANVAS, NAMES = (32, 48), 3
needs_tensorflow = pytest.mark.skipif(not importlib.util.find_spec("tensorflow"), reason="needs the `export` extra")


@dataclasses.dataclass(frozen=True)
class BlobFinder:
    """Finds what is in view of each warm blob, one for each of the visible colours. Its boxes are a little loose."""

    channels = 4

    def folded(self, variables):
        return self, variables

    def detect(self, variables, images, min_score):
        return jax.vmap(lambda image: self._one(image, min_score))(images)

    def _one(self, image, min_score):
        masks = (image[..., :3].transpose(2, 0, 1) > 200) & (image[None, ..., 3] > 200)
        columns, rows = masks.any(1), masks.any(2)
        ends = [x.shape[1] - x[:, ::-1].argmax(1) for x in (columns, rows)]
        boxes = jnp.stack([columns.argmax(1), rows.argmax(1), *ends], 1) + jnp.array([[-1.3, -1.3, 1.3, 1.3]])
        cells = (
            boxes[:, :2, None] + (boxes[:, 2:] - boxes[:, :2])[..., None] * ((jnp.arange(28) + 0.5) / 28)[None, None]
        )
        x, y = (jax.nn.one_hot(jnp.floor(cells[:, axis]).astype(int), image.shape[1 - axis]) for axis in (0, 1))
        scores = jnp.where(masks.any((1, 2)), jnp.array([0.9, 0.8, 0.7]), 0)
        patches = 0.97 * y @ masks @ x.swapaxes(1, 2)  # at 1, a pixel midway between two cells would be a tie
        found = Objects(boxes, scores, jnp.arange(NAMES), (scores > 0) & (scores >= min_score), patches=patches)
        found = found.take(jnp.argsort(-scores))
        return jax.tree.map(lambda x: jax.vmap(jnp.where)(found.valid, x, jnp.zeros_like(x)), found)


WHOLE = Model(BlobFinder(), {}, ("red", "green", "blue"), CANVAS)
TILED = dataclasses.replace(WHOLE, tiling=Tiling(1, 12))


def scene(size, seed=0):
    """A visible image, its partner, and their masks: triangles, which a wrong stretch or shift would not match."""
    rng, masks = np.random.default_rng(seed), np.zeros((NAMES, *size), np.uint8)
    for mask in masks:
        start, extent = rng.uniform(0, 0.4, 2), rng.uniform(0.4, 0.7, 2)
        corners = start + extent * np.roll([[0, 0], [1, 0], [1, 1], [0, 1]], rng.integers(4), 0)[:3]
        cv2.fillPoly(mask, [(corners * size[::-1]).astype(np.int32)], 1)
    return np.ascontiguousarray(255 * masks.transpose(1, 2, 0)), 255 * masks.max(0), masks.astype(bool)


def iou(a, b):
    return (a & b).sum((1, 2)) / (a | b).sum((1, 2))


def test_patches_move_alike_on_the_host_and_under_jit():
    rng = np.random.default_rng(0)
    starts = rng.uniform(0, 20, (2, 9, 2))
    boxes, new = np.concatenate([starts, starts + rng.uniform(5, 40, starts.shape)], -1).astype(np.float32)
    patches = rng.random((9, 28, 28), np.float32)
    np.testing.assert_allclose(jax.jit(reframe)(patches, boxes, new), host.reframe(patches, boxes, new), atol=1e-4)


@pytest.mark.parametrize("size", [(32, 48), (32, 30), (64, 80)])
def test_masks_are_in_the_pixels_of_the_image(size):
    visible, infrared, masks = scene(size)
    assert iou(np.asarray(WHOLE(visible, infrared).masks), masks).min() > 0.8


def test_a_mask_stitched_across_seams_stays_on_its_object():
    for seed, size in enumerate([(30, 40), (32, 130), (90, 48), (110, 150), (130, 220)]):
        visible, infrared, masks = scene(size, seed)
        found = TILED(visible, infrared)
        assert found.classes.tolist() == [0, 1, 2]
        assert iou(np.asarray(found.masks), masks).min() > 0.88


def test_masks_read_like_an_array_and_cost_only_their_patches():
    found = WHOLE(*scene(CANVAS)[:2])
    array = np.asarray(found["masks"])
    assert (len(found.masks), found.masks.shape, array.dtype) == (3, array.shape, bool)
    np.testing.assert_array_equal(found.masks[-1], array[2])
    np.testing.assert_array_equal(found.masks[found.scores < 0.85], array[1:])
    np.testing.assert_array_equal(found.take(slice(1, 2)).masks, array[1:2])
    np.testing.assert_array_equal(coco.decode(found.masks.run_lengths()).transpose(2, 0, 1), array)
    huge = dataclasses.replace(found, size=(20_000, 20_000)).masks
    assert [coco.area(mask) for mask in huge.run_lengths()] == pytest.approx(array.sum((1, 2)).tolist())
    assert np.asarray(WHOLE(*scene(CANVAS)[:2], min_score=1).masks).shape == (0, *CANVAS)


def test_a_list_of_pairs_equals_its_pairs():
    visible, infrared, _ = zip(scene(CANVAS), scene((40, 40)), strict=True)
    for found, pair in zip(WHOLE.predict(visible, infrared), zip(visible, infrared, strict=True), strict=True):
        np.testing.assert_array_equal(found.masks, WHOLE(*pair).masks)


def test_a_missing_unwanted_or_unlike_partner_is_refused(tmp_path):
    visible, infrared, _ = scene(CANVAS)
    plain = dataclasses.replace(WHOLE, detector=object())
    for call, message in [
        (lambda: WHOLE(visible), "takes a pair"),
        (lambda: WHOLE(np.dstack([visible, infrared])), "takes a pair"),
        (lambda: WHOLE.predict([visible]), "takes a pair"),
        (lambda: list(TILED.stream(np.asarray, [visible])), "takes a pair"),
        (lambda: WHOLE.predict([visible] * 2, [infrared]), "differ in length"),
        (lambda: WHOLE.predict([visible], [infrared[1:]]), "pair 0: .* 48×31"),
        (lambda: plain(visible, infrared), "takes one image"),
        (lambda: predict_files(plain, tmp_path, tmp_path / "out", infrared=tmp_path), "takes no --infrared"),
    ]:
        with pytest.raises(JaxdetError, match=message):
            call()


def write(root, **images):
    for name, image in images.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        write_image(root / name, image)


@pytest.mark.parametrize(
    ("names", "source", "option", "reported"),
    [
        (("1_co.png", "1_ir.png"), ".", None, "1_co.png"),
        (("1_co.png", "1_ir.tif"), "1_co.png", None, "1_co.png"),
        (("1_co.png", "1_ir.png"), ".", ".", "1_co.png"),
        (("visible/a/1.png", "infrared/a/1.bmp"), ".", None, "visible/a/1.png"),
        (("Visible/1.2.png", "Infrared/1.2.png"), "Visible", None, "1.2.png"),
        (("a/1.png", "warm/a/1.tif"), ".", "warm", "a/1.png"),
        (("a.png", "b.png"), "a.png", "b.png", "a.png"),
    ],
)
def test_files_find_their_partners_and_get_masks(tmp_path, names, source, option, reported):
    (visible, infrared, _), root, out = scene(CANVAS), tmp_path / "in", tmp_path / "out"
    write(root, **dict(zip(names, (visible, infrared), strict=True)))
    assert predict_files(WHOLE, root / source, out, infrared=option and root / option).errors == []
    line = json.loads((out / "detections.jsonl").read_text())
    assert line["image"] == reported
    found = coco.decode([row["mask"] for row in line["detections"]]).transpose(2, 0, 1)
    np.testing.assert_array_equal(found, WHOLE(visible, infrared).masks)
    assert read_image(out / "pictures" / reported).shape == (32, 2 * 48, 3)


def test_a_bad_pair_is_named_and_costs_the_others_nothing(tmp_path):
    (visible, infrared, _), root = scene(CANVAS), tmp_path / "in"
    write(root, **{f"{n}_co.png": visible for n in range(4)}, **{f"{n}_ir.png": infrared for n in (0, 3, 4)})
    write(root, **{"2_ir.png": infrared[1:], "3_ir.tif": infrared})
    with video_writer(root / "clip.mp4", 25) as add:
        add(visible)
    outcome = predict_files(WHOLE, root, tmp_path / "out")
    errors = "\n".join(map(str, outcome.errors))
    assert outcome.images == 1
    for message in "1_co.png: has no", "2_ir.png: the visible", "3_co.png: its", "4_ir.png: has no", "clip.mp4: this":
        assert message in errors


@needs_tensorflow
@pytest.mark.parametrize("model", [WHOLE, dataclasses.replace(TILED, infrared_bits=16)], ids=["whole", "tiled"])
def test_the_saved_model_takes_pairs_and_gives_masks_or_patches(model, tmp_path):
    export(model, tmp_path)
    tf = import_tensorflow()
    loaded = tf.saved_model.load(str(tmp_path))
    for size, channels in ((25, 30), 1), ((70, 90), 3):
        visible, infrared, _ = map(np.stack, zip(scene(size), scene(size, 1), strict=True))
        visible[0, ..., 0] = visible[1, ..., 1:] = 0
        infrared = infrared[..., None].repeat(channels, 3).astype(f"uint{model.infrared_bits}")
        outputs = loaded.signatures["serving_default"](images=visible, infrared=infrared)
        small = loaded.signatures["patches"](images=visible, infrared=infrared)
        assert (outputs["masks"].shape, outputs["masks"].dtype) == ((2, 2, *size), tf.bool)
        assert outputs.keys() ^ small.keys() == {"masks", "patches"}
        for index, found in enumerate(model.predict(visible, infrared)):
            masks, padding = np.split(outputs["masks"][index].numpy(), [found.count])
            assert outputs["count"][index] == found.count and not padding.any()
            assert iou(masks, np.asarray(found.masks)).min() > 0.99
            np.testing.assert_allclose(small["patches"][index, : found.count], found.patches, atol=0.02)
    assert loaded.detect(images=visible, infrared=infrared, min_score=1.0)["masks"].shape == (2, 0, *size)
    with pytest.raises(tf.errors.InvalidArgumentError, match="height and width"):
        loaded.serve(visible, infrared[:, :1])
