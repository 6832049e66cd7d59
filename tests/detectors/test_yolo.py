import dataclasses
import json

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from experiments.runway_quad import PRESETS
from jaxdet import geometry
from jaxdet.detectors.yolo import DecodeConfig, LossConfig, Yolo, YoloConfig, build_yolo, coding, decode
from jaxdet.detectors.yolo.assign import assign
from jaxdet.detectors.yolo.losses import image_loss
from jaxdet.geometry import Objects
from jaxdet.nets.network import count_parameters

PAPER = PRESETS["paper"]
TRAPEZOID = np.array([[36.0, 10], [44, 10], [58, 40], [22, 40]])
LAYOUT = coding.Layout(
    geometry.quad_anchors([[12, 12], [24, 24], [40, 40], [70, 70]])[::4].reshape(2, 2, 4, 2),
    np.array([8, 16]),
    np.array([[12, 8], [6, 4]]),
)


def stacked(*images, size=2):
    return jax.tree.map(lambda *rows: np.stack(rows), *(objects.padded(size) for objects in images))


def test_the_paper_network_is_yolov3():
    labels = [Objects.from_quads([TRAPEZOID], [0])]
    detector = build_yolo(80, labels, dataclasses.replace(PAPER.model, shape="box", anchors="clustered"))
    assert count_parameters(jax.eval_shape(detector.init, jax.random.key(0))) == 61_949_149
    assert sum(node.op == "conv" for node in detector.graph.nodes) == 75
    assert detector.graph.flops(416, 416) / 1e9 == pytest.approx(65.86, abs=0.01)


def test_the_paper_head_has_twelve_anchors_of_fifteen_numbers():
    detector = build_yolo(2, [Objects.from_quads([TRAPEZOID], [0])], PAPER.model, PAPER.loss, PAPER.decode)
    assert [detector.graph[name].width for name in detector.graph.outputs] == [12 * 15] * 3
    assert Yolo.from_json(json.loads(json.dumps(detector.to_json()))) == detector


def test_a_trapezoid_survives_encoding_at_any_slot():
    slots = LAYOUT.slots(jnp.arange(LAYOUT.starts[-1]))
    decoded = coding.decode_quads(coding.encode_quads(TRAPEZOID, slots), slots)
    np.testing.assert_allclose(decoded, np.broadcast_to(TRAPEZOID, decoded.shape), atol=1e-4)


def test_slots_are_numbered_as_the_maps_are_flattened():
    maps = [np.zeros((1, rows, columns, 2 * 6)) for columns, rows in LAYOUT.cells]
    maps[1][0, 3, 2, 6] = 1  # level 1, row 3, column 2, anchor 1
    index = coding.flatten(maps, 2)[0, :, 0].argmax()
    assert index == LAYOUT.index_of(1, jnp.array([2, 3]), 1)
    slots = LAYOUT.slots(index)
    assert (slots.centre.tolist(), slots.size.tolist()) == ([40, 56], [70, 70])


@pytest.mark.parametrize("config", [LossConfig(), PAPER.loss], ids=["fast", "paper"])
def test_labels_take_nearby_slots_and_share_none(config):
    rng, run = np.random.default_rng(0), jax.jit(lambda labels: assign(labels, LAYOUT, config))
    for _ in range(30):
        centres = np.array([[16, 32], [48, 32], [80, 32]]) + rng.uniform(-5, 5, (3, 2))
        quads = centres[:, None] + (TRAPEZOID - (40, 25)) * rng.uniform(0.2, 2, (3, 1, 1))
        index, taken = map(np.asarray, run(Objects.from_quads(quads, [0, 0, 0]).padded(5)))
        assert taken.any(1).tolist() == [True, True, True, False, False]
        assert len(set(index[taken])) == taken.sum()
        slots = LAYOUT.slots(index[:3])
        cells_away = np.abs(slots.centre - centres[:, None]) / slots.stride
        assert cells_away[taken[:3]].max() <= max(config.radius, 0.5) + 1e-5


def test_the_fast_loss_does_not_jump_where_the_papers_order_does():
    def corner_loss(config, lean):
        diamond = np.array([[40 + lean, 10], [60, 30], [40, 50], [20, 30]])
        raw = jnp.zeros((LAYOUT.starts[-1], 14)).at[:, 5].set(0.3)
        terms, _ = jax.jit(lambda labels: image_loss(raw, labels, LAYOUT, 2.0, config))(
            Objects.from_quads([diamond], [0])
        )
        return float(terms["corners"])

    fast, paper = LossConfig(), LossConfig(corner_order="paper")
    assert corner_loss(fast, 0.01) == pytest.approx(corner_loss(fast, -0.01), rel=0.01)
    assert corner_loss(paper, 0.01) != pytest.approx(corner_loss(paper, -0.01), rel=0.1)


def candidates(quads, scores, classes):
    return dataclasses.replace(Objects.from_quads(quads, classes), scores=np.float32(scores))


def select(found, min_score=0.3, part_of=(), **settings):
    run = jax.jit(lambda found: decode.select(found, min_score, 4, part_of, DecodeConfig(**settings)))
    return jax.device_get(run(found))


def test_a_runway_outside_every_airport_is_dropped():
    airport = geometry.box_to_quad(np.array([0.0, 0, 80, 60]))
    found = candidates([TRAPEZOID + 200, TRAPEZOID, airport], [0.9, 0.8, 0.2], [1, 1, 0])
    kept = select(found, part_of=((1, 0),))
    assert kept.valid.tolist() == [True, False, False, False]
    np.testing.assert_allclose(kept.quads[0], TRAPEZOID)
    assert not kept.quads[1:].any()
    assert select(found, part_of=((1, 0),), topology=False).count == 2
    assert select(found, part_of=((1, 0),), whole_score=0.5).count == 0


@pytest.mark.parametrize("iou", ["exact", "monte_carlo"])
def test_voting_averages_matching_corners_of_one_class(iou):
    found = candidates([TRAPEZOID, np.roll(TRAPEZOID + 1, 1, 0), TRAPEZOID - 2], [0.9, 0.89, 0.8], [0, 0, 1])
    kept = select(found, iou=iou)
    assert kept.count == 2
    assert 0.2 < (kept.quads[0] - TRAPEZOID).min() <= (kept.quads[0] - TRAPEZOID).max() < 0.5
    np.testing.assert_allclose(kept.quads[1], TRAPEZOID - 2)


class TinyBackbone(nn.Module):
    @nn.compact
    def __call__(self, images, train):
        x = nn.Conv(16, (8, 8), 8)(images)
        return [nn.relu(nn.BatchNorm(use_running_average=not train, momentum=0.9)(x))]


@pytest.mark.parametrize(
    ("model", "losses"),
    [
        (YoloConfig(), LossConfig()),
        (YoloConfig(shape="box"), LossConfig()),
        (YoloConfig(anchors="sheared"), PAPER.loss),
    ],
    ids=["quad", "box", "paper"],
)
def test_a_custom_loop_with_a_custom_backbone_learns_a_trapezoid(model, losses):
    label, nothing = Objects.from_quads([TRAPEZOID], [1]), Objects.from_quads([], [])
    images = np.random.default_rng(0).integers(0, 256, (2, 64, 96, 3), np.uint8)
    detector = build_yolo(2, [label], model, losses, backbone=TinyBackbone())
    variables, optimiser = jax.jit(detector.init)(jax.random.key(0)), optax.adam(optax.linear_schedule(0.02, 0, 200))

    @jax.jit
    def step(variables, state, labels):
        loss = jax.value_and_grad(lambda p: detector.loss(variables | {"params": p}, images, labels), has_aux=True)
        (value, details), gradient = loss(variables["params"])
        updates, state = optimiser.update(gradient, state)
        params = optax.apply_updates(variables["params"], updates)
        return {"params": params, "batch_stats": details.batch_stats}, state, value

    state = optimiser.init(variables["params"])
    on_background = step(variables, state, stacked(nothing, nothing))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(on_background))
    for _ in range(200):
        variables, state, _ = step(variables, state, stacked(label, nothing))
    found = jax.device_get(jax.jit(detector.detect)(variables, images, 0.5))
    assert found.count.tolist() == [1, 0]
    assert found.classes[0, 0] == 1
    assert geometry.box_iou(found.boxes[0, :1], label.boxes) > 0.9
    assert found.quads is None if model.shape == "box" else geometry.quad_iou(found.quads[0, :1], label.quads) > 0.9


def test_the_focal_loss_and_label_smoothing_follow_their_formulas():
    label, raw = Objects.from_quads([TRAPEZOID], [0]), jnp.zeros((LAYOUT.starts[-1], 7)).at[:, 5].set(2.0)
    label, raw = dataclasses.replace(label, quads=None), raw.at[:, 0].set(-1.0).at[:, 3:5].set(-5.0)
    config = dataclasses.replace(PAPER.loss, objectness="focal", focal_alpha=0.3, focal_gamma=2, label_smoothing=0.1)
    terms, _ = jax.jit(lambda raw: image_loss(raw, label, LAYOUT, 0.5, config))(raw)
    p, right = 1 / (1 + np.e), 1 / (1 + np.exp(-2))
    expected = -0.3 * (1 - p) ** 2 * np.log(p) - (len(raw) - 1) * 0.7 * p**2 * np.log(1 - p)
    assert terms["objectness"] == pytest.approx(expected, rel=1e-4)
    assert terms["class"] == pytest.approx(-0.95 * np.log(right) - 0.05 * np.log(1 - right), rel=1e-4)


def test_wrong_shapes_are_refused():
    detector, labels = build_yolo(1), stacked(Objects.from_quads([TRAPEZOID], [0]))
    with pytest.raises(AssertionError, match="divisible"):
        detector.detect({}, np.zeros((1, 60, 64, 3)), 0.5)
    with pytest.raises(AssertionError, match="shape"):
        detector.loss({}, np.zeros((2, 64, 64, 3)), labels)
