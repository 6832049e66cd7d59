import csv
import dataclasses
import json

import chex
import cv2
import jax
import numpy as np
import pytest

import jaxdet
from jaxdet.data.images import read_image, write_image
from jaxdet.detectors.rcnn import build_rcnn
from jaxdet.infer import fuse
from jaxdet.infer.model import Model
from jaxdet.infer.saved import save
from jaxdet.nets.ssim import ssim


@pytest.fixture(scope="module")
def model():
    detector = build_rcnn(1, paired=True)
    return Model(detector, jax.jit(detector.fusion.init)(jax.random.key(0)), ("car",), (64, 64), infrared_bits=16)


def pair(height, width):
    return cv2.resize(np.random.default_rng(0).integers(0, 256, (40, 50, 4), np.uint8), (width, height))


def test_a_model_of_pairs_is_saved_with_its_inputs(model, tmp_path):
    save(model, tmp_path / "model")
    loaded = jaxdet.load(tmp_path / "model")
    assert json.loads((tmp_path / "model" / "model.json").read_text())["input"]["names"] == ["images", "infrared"]
    assert (loaded.detector, loaded.paired, loaded.bits, loaded.infrared_bits) == (model.detector, True, 8, 16)
    chex.assert_trees_all_equal(loaded.variables["params"], model.variables["params"])


def test_windows_leave_no_seam(model):
    image = pair(512, 512)
    whole = np.asarray(jax.jit(model.detector.fuse)(model.variables, image[None]))[0]
    assert np.quantile(abs(fuse.fuser(model)(image) - whole)[56:-56, 56:-56], 0.9999) < 0.51


@pytest.mark.parametrize("size", [(40, 50), (6, 30)])
def test_the_measures_agree_with_their_definitions(size):
    def measures(grey, sources):
        shares = np.bincount(grey.ravel()) / grey.size
        correlation = np.mean([np.corrcoef(grey.ravel(), source.ravel())[0, 1] for source in sources])
        return -sum(p * np.log2(p) for p in shares if p), jax.jit(ssim)(grey[None], sources).mean(), correlation

    image = pair(*size)
    picture = image[..., :3] // 3 + image[..., 3:] // 2
    grey, visible = (cv2.cvtColor(x, cv2.COLOR_RGB2GRAY) for x in (picture, image[..., :3]))
    expected = measures(grey, np.stack([visible, image[..., 3]]))
    np.testing.assert_allclose(fuse.quality(picture, image), expected, atol=2e-4)


def test_folders_of_mixed_sizes_are_fused_once_and_a_bad_pair_is_named(model, tmp_path):
    day, night, out = tmp_path / "day", tmp_path / "night", tmp_path / "out"
    day.mkdir(), night.mkdir()
    for name, image in ("a.png", pair(30, 41)), ("b.png", pair(1, 1)), ("c.png", pair(9, 9)):
        write_image(day / name, image[..., :3])
        write_image(night / name, image[..., 3])
    (night / "c.png").unlink()
    done = fuse.fuse_files(model, day, night, out)
    assert done.pairs == 2 and "c.png: has no infrared partner" in str(*done.errors)
    np.testing.assert_array_equal(read_image(out / "pictures/a.png"), fuse.fuser(model)(pair(30, 41)))
    rows = list(csv.DictReader((out / "quality.csv").read_text().splitlines()))
    assert [row["method"] for row in rows] == ["network", "average"] * 2
    assert done.means["average"]["ssim"] == pytest.approx(np.mean([float(x["ssim"]) for x in rows[1::2]]), abs=1e-4)
    with pytest.raises(jaxdet.JaxdetError, match="exists already"):
        fuse.fuse_files(model, day / "a.png", night / "a.png", out)
    with pytest.raises(jaxdet.JaxdetError, match="no fusion network"):
        fuse.fuse_files(dataclasses.replace(model, detector=build_rcnn(1)), day, night, tmp_path / "other")
