import dataclasses
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdet.detectors.rcnn import Rcnn, RcnnConfig, RcnnDecodeConfig, RcnnLossConfig, adapt, build_rcnn, coding, decode
from jaxdet.detectors.rcnn.losses import branch_terms
from jaxdet.detectors.rcnn.rpn import match_by_iou
from jaxdet.detectors.rcnn.sampling import Regions, mask_regions, mask_targets
from jaxdet.detectors.rcnn.windows import size_windows
from jaxdet.errors import JaxdetError
from jaxdet.geometry import Objects
from jaxdet.nets.backbones import BACKBONES
from jaxdet.nets.graph import Builder

PLAIN = RcnnConfig(
    backbone="resnet18",
    neck="fpn",
    width=256,
    activation="elu",
    anchor_scales=3,
    anchor_ratios=(0.5, 1, 2),
    pooling="max",
    pooling_samples=2,
    context=0,
    box_conv=0,
    box_widths=(1024, 1024),
    mask_widths=(256,) * 5,
)


def labelled(boxes, classes, size=3):
    count = len(classes)
    fields = np.float32(boxes).reshape(-1, 4), np.ones(count, np.float32), np.int32(classes), np.ones(count, bool)
    return Objects(*fields, patches=np.ones((count, 28, 28), np.float32)).padded(size)


def stacked(*images):
    return jax.tree.map(lambda *rows: np.stack(rows), *images)


def quiet_outputs(detector, batch, side=64):
    """The main graph's outputs if it saw nothing."""
    nodes = [detector.graph[name] for name in detector.graph.outputs]
    maps = [np.zeros((batch, side // node.stride, side // node.stride, node.width), np.float32) for node in nodes]
    for branch in detector.branches:
        for window in branch.windows:
            maps[window][..., ::5] = -20
    return maps


def constant_heads(outputs):
    """Heads that give these numbers, by the start of their names, whatever they see."""

    def run(graph, x):
        numbers = next(value for prefix, value in outputs.items() if graph.outputs[0].startswith(prefix))
        side = 14 if "mask" in graph.outputs[0] else 1
        return [jnp.broadcast_to(jnp.asarray(numbers, jnp.float32), (len(x), side, side, len(numbers)))]

    return run


@pytest.mark.parametrize(
    "model",
    [PLAIN, RcnnConfig(pair="stack", masks=False), RcnnConfig(sd_rpn=True, bottom_up=True, scale=0.7)],
    ids=["plain", "faster", "all changes"],
)
def test_a_description_survives_json(model):
    detector = build_rcnn(3, model=model, paired=True)
    restored = Rcnn.from_json(json.loads(json.dumps(detector.to_json())))
    assert (restored, hash(restored)) == (detector, hash(detector))
    assert (detector.channels, detector.shape) == (4, "mask" if model.masks else "box")


def test_the_plain_heads_have_the_papers_layers():
    detector = build_rcnn(80, model=PLAIN)
    (branch,) = detector.branches
    assert branch.anchor_sides.shape == (4, 9, 2)
    assert [node.width for node in branch.box_head.nodes] == [7 * 7 * 256, 1024, 1024, 4 + 81]
    assert [node.width for node in branch.mask_head.nodes] == [256] * 6 + [2 * 2 * 80]


def test_all_the_papers_switches_trace_together_with_strict_ranks():
    model = dataclasses.replace(PLAIN, backbone="compact", sd_rpn=True, bottom_up=True, mask_widths=(8,))
    detector = build_rcnn(2, (), model, RcnnLossConfig("iou", "smooth_l1", "binary"), paired=True)
    images, labels = np.zeros((1, 64, 96, 4), np.uint8), stacked(labelled([], []))
    with jax.numpy_rank_promotion("raise"):
        variables = jax.eval_shape(detector.init, jax.random.key(0))
        _, details = jax.eval_shape(lambda x: detector.loss(x, images, labels, jnp.bfloat16), variables)
    assert details.terms.keys() == {"objectness", "proposal", "class", "box", "mask"}
    assert details.batch_stats == variables["batch_stats"]
    strides = [[detector.graph[detector.graph.outputs[i]].stride for i in x.windows] for x in detector.branches]
    assert strides == [[8], [8, 8], [16, 16]]


def test_a_shallower_backbone_gets_wider_windows():
    def windows(backbone):
        net = Builder("relu")
        graph = net.graph(BACKBONES[backbone](net, net.input(3)))
        return size_windows(graph, graph.outputs, RcnnConfig())

    # The fine backbone sees 12 pixels at stride 4, and small anchors need √(7 × 36): (12 + 4 × 4) / √2 is enough.
    assert windows("fine")[0][0].side == 5
    assert max(windows("fine")[0][0].sizes) < 28 / 2**0.5
    assert [window.side for branch in windows("resnet101") for window in branch] == [3] * 5
    for branch, (low, high) in zip(windows("resnet101"), [(7, 36), (36, 96), (96, 230)], strict=True):
        assert all(low < size < high for window in branch for size in window.sizes)


def test_boxes_survive_encoding():
    corners = np.random.default_rng(0).uniform(2, 40, (2, 20, 2, 2)).cumsum(2).reshape(2, 20, 4)
    both = jax.jit(lambda a, b: coding.decode(coding.encode(a, b, (0.1, 0.2)), b, (0.1, 0.2)))
    np.testing.assert_allclose(both(*corners), corners[0], atol=1e-3)


def test_matching_by_iou_gives_every_label_an_anchor():
    anchors = np.float32([[0, 0, 10, 10], [0, 0, 10, 12], [0, 0, 10, 20], [40, 40, 80, 80], [90, 0, 99, 9]])
    owner, positive, negative = jax.jit(match_by_iou)(anchors, labelled([[0, 0, 10, 10], [50, 50, 54, 54]], [0, 0]))
    assert owner[positive].tolist() == [0, 0, 1]
    assert (positive.tolist(), negative.tolist()) == ([1, 1, 0, 1, 0], [0, 0, 0, 0, 1])


def test_a_mask_target_moves_from_its_labels_box_to_the_region():
    labels = labelled([[10, 20, 38, 76]], [0])
    labels.patches[0, :, 14:] = 0
    boxes = np.float32([[0, 0, 5, 5], [3, 34, 31, 90]])
    regions = Regions(boxes, np.ones(2, bool), np.zeros(2, int), np.float32([0, 0.6]))
    targets = jax.jit(lambda regions, labels: mask_targets(mask_regions(regions, 2), labels, 28))(regions, labels)
    expected = np.zeros((28, 28))
    expected[:21, 7:21] = 1
    np.testing.assert_allclose(targets, [expected] * 2, atol=1e-5)


def test_the_heads_learn_only_from_labels_and_background_has_a_finite_gradient():
    detector = build_rcnn(2, loss=RcnnLossConfig(verdict="binary", rois=8, mask_rois=2))
    (branch,) = detector.branches

    @jax.jit
    def gradients(labels):
        def total(maps, heads):
            terms = branch_terms(constant_heads(heads), branch, branch.read(detector.graph, maps), labels, config)
            return sum(value for value, _ in terms.values())

        return jax.grad(total, (0, 1))(quiet_outputs(detector, 1), {"box": np.zeros(7), "mask": np.zeros(8)})

    config = detector.losses
    maps, heads = gradients(stacked(labelled([[30, 12, 46, 28]], [1])))
    assert maps[0][0, 5, 9, ::5].min() < -0.1  # the cell of the label's centre
    assert heads["box"][6] < heads["box"][5]
    assert (heads["mask"][1::2] < 0).all() and not heads["mask"][::2].any()
    maps, heads = gradients(stacked(labelled([], [])))
    assert all(np.isfinite(x).all() for x in maps)
    assert heads["box"][4] < 0 and not heads["box"][:4].any() and not heads["mask"].any()


def test_size_branches_merge_and_each_outlines_its_own_detections():
    detector = build_rcnn(2, model=RcnnConfig(sd_rpn=True))
    branches, maps = detector.branches[:2], quiet_outputs(detector, 2, 128)
    small, medium = (maps[branch.windows[0]] for branch in branches)
    small[0, 1:14:4, 1:14:4, 0] = np.linspace(-0.5, 1, 16).reshape(4, 4)  # more than one pass of masks
    medium[0, 7, 7, 0], medium[1, 3, 4, 0] = 0.35, 3
    run = constant_heads(
        {
            "small_box": [0, 0, 0, 0, -20, 0, -20],
            "medium_box": [2, 0, 0, 0, 0, -20, np.log(9)],
            "small_mask": [9, 0, -9, 0, -9, 0, -9, 0],  # the top left of every four pixels, for the first class
            "medium_mask": [-9, 9] * 4,
        }
    )

    @jax.jit
    def detect(maps, min_score):
        views = [branch.read(detector.graph, maps) for branch in branches]
        return decode.detections(run, branches, views, min_score, 20, RcnnDecodeConfig())

    found = jax.device_get(detect(maps, 0.1))
    assert found.count.tolist() == [17, 1]
    assert (np.diff(found.scores) <= 0).all()
    expected = np.where(found.classes[..., None, None], 1, np.tile([[1, 0], [0, 0]], (14, 14)))
    np.testing.assert_allclose(found.patches, expected * found.valid[..., None, None], atol=1e-3)
    side = branches[1].anchor_sides[0, 0, 0]
    np.testing.assert_allclose(found.boxes[1, 0], [36, 28, 36, 28] + side * np.array([-0.4, -0.5, 0.6, 0.5]), atol=1e-3)
    assert found.scores[1, 0] == pytest.approx(0.9 / (1 + np.exp(-3)))

    strong = jax.device_get(detect(maps, 0.6))
    np.testing.assert_array_equal(strong.valid, found.scores >= 0.6)
    np.testing.assert_array_equal(strong.boxes, found.boxes * strong.valid[..., None])


def test_adapting_keeps_the_known_classes():
    detector = build_rcnn(2)
    box, mask = (head.outputs[0] for head in detector.branches[0].heads)
    variables = {"params": {box: {"bias": np.arange(1, 8)}, mask: {"bias": np.arange(1, 9)}}}
    adapted, variables = adapt(detector, variables, [1, None, 0])
    assert adapted == build_rcnn(3)
    assert variables["params"][box]["bias"].tolist() == [1, 2, 3, 4, 5, 7, 0, 6]
    assert variables["params"][mask]["bias"].tolist() == [2, 0, 1, 4, 0, 3, 6, 0, 5, 8, 0, 7]


def test_impossible_settings_are_refused():
    with pytest.raises(JaxdetError, match="no infrared"):
        build_rcnn(1, model=RcnnConfig(pair="infrared"))
    with pytest.raises(JaxdetError, match="size_limits"):
        RcnnConfig(sd_rpn=True, anchor_range=(40, 200))
    with pytest.raises(JaxdetError, match="mask_rois"):
        RcnnLossConfig(rois=8, mask_rois=9)
