import itertools

import jax
import numpy as np
import pytest

from jaxdet.detectors.rcnn import build_rcnn
from jaxdet.detectors.rcnn.fusion import first_share
from jaxdet.errors import JaxdetError

DETECTOR = build_rcnn(1, paired=True)


@pytest.fixture(scope="module")
def variables():
    return jax.jit(DETECTOR.fusion_trainer.init)(jax.random.key(0, impl="unsafe_rbg"))


def test_the_rule_blends_similar_sources_and_otherwise_picks_the_more_active():
    activity = np.float32(np.random.default_rng(0).lognormal(size=(1, 2, 6, 7)))
    expected = np.zeros((6, 7))
    for y, x in itertools.product(range(6), range(7)):
        a, b = activity[0, :, max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2]
        similar = 2 * (a * b).sum() / (a**2 + b**2).sum() >= 0.6
        expected[y, x] = a.mean() / (a.mean() + b.mean()) if similar else a.mean() > b.mean()
    assert 0.2 < np.isin(expected, (0, 1)).mean() < 0.9
    np.testing.assert_allclose(jax.jit(first_share)(activity, 0.6)[0, 0], expected, atol=1e-5)


def test_what_shows_in_one_source_keeps_its_contrast_and_colour_stays(variables):
    pair = np.tile(np.uint8([110, 90, 70, 120]), (1, 41, 95, 1))
    pair[0, 18:24, 20:26, :3] -= 60
    pair[0, 18:24, 70:76, 3] += 60
    fused = np.asarray(jax.jit(DETECTOR.fuse)(variables, pair))[0]
    ground = fused[3, 47]
    assert (ground - fused[20, 22] > 48).all()  # an average would keep 30
    assert (fused[20, 72] - ground > 48).all()
    np.testing.assert_allclose(fused[..., 0] - fused[..., 2], 40, atol=1e-3)


def test_the_loss_measures_reconstruction(variables):
    pair = np.random.default_rng(0).integers(60, 200, (1, 16, 16, 4), np.uint8)
    loss = jax.jit(lambda variables: DETECTOR.fusion_trainer.loss(variables, pair, None)[1].terms)
    near, silent = loss(variables), loss(jax.tree.map(np.zeros_like, variables))
    assert near["mse"] < 0.05 < 0.8 < silent["mse"]
    assert near["ssim"] < 0.05 < 0.8 < silent["ssim"]


def test_its_variables_are_the_detectors_fixed_layers(variables):
    whole = jax.eval_shape(DETECTOR.init, jax.random.key(0))
    assert variables["params"].keys() == DETECTOR.fixed_layers < whole["params"].keys()


def test_data_without_infrared_has_no_fusion():
    detector = build_rcnn(1)
    assert (detector.fusion, detector.channels, detector.fixed_layers) == (None, 3, frozenset())
    with pytest.raises(JaxdetError, match="no fusion network"):
        detector.fuse({}, np.zeros((1, 8, 8, 4)))
