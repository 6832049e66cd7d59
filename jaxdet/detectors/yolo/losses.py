"""The YOLO loss of one image."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxdet import geometry
from jaxdet.detectors.yolo import coding
from jaxdet.detectors.yolo.assign import assign
from jaxdet.detectors.yolo.coding import Layout, Outputs, Slots
from jaxdet.detectors.yolo.config import LossConfig
from jaxdet.geometry import Objects

_IGNORE_IOU = 0.5  # YOLOv3 does not punish an unassigned slot whose box overlaps a label by more
_CORNER_WEIGHT = 4.0


class Attempts(NamedTuple):
    """What the K candidate slots of each of M labels made of it."""

    slots: Array  # [M, K]
    taken: Array  # [M, K]
    quads: Array  # [M, K, 4, 2]; a box is its corners
    true_quads: Array  # likewise, with their corners in the matching order


def image_loss(
    raw: Array, labels: Objects, layout: Layout, reach: float, config: LossConfig
) -> tuple[dict[str, Array], Attempts]:
    """The terms of the loss, each summed over the slots [slots, numbers]."""
    index, taken = assign(labels, layout, config)
    outputs, slots = coding.split(raw[index], labels.quads is not None), layout.slots(index)
    boxes = coding.decode_boxes(outputs.rectangle, slots, reach)
    true_boxes = jnp.broadcast_to(labels.boxes[:, None], boxes.shape)
    terms = {"box": _box_loss(outputs, slots, true_boxes, reach, config)}
    iou = geometry.paired_box_iou(boxes, true_boxes)
    quads, true_quads = geometry.box_to_quad(boxes), geometry.box_to_quad(true_boxes)
    if outputs.offsets is not None:
        quads = coding.decode_quads(outputs.offsets, slots)
        if config.corner_order == "paper":
            true_quads = jnp.broadcast_to(geometry.paper_order(labels.quads)[:, None], quads.shape)
        else:
            true_quads = geometry.align_corners(geometry.clockwise(labels.quads)[:, None], jax.lax.stop_gradient(quads))
        iou = geometry.paired_quad_iou(quads, true_quads)
        if config.position == "mse":
            terms["corners"] = optax.squared_error(outputs.offsets, coding.encode_quads(true_quads, slots)).sum((2, 3))
        else:
            terms |= {"corners": corner_loss(quads, true_quads), "quad": 1 - iou}
    classes = optax.smooth_labels(jax.nn.one_hot(labels.classes, outputs.classes.shape[-1]), config.label_smoothing)
    terms["class"] = optax.softmax_cross_entropy(outputs.classes, classes[:, None])
    terms = {name: jnp.where(taken, term, 0).sum() for name, term in terms.items()}

    if config.objectness == "quality":
        # The square root keeps a correct detection, which has an IoU of a half or more, well above a score of a half.
        target = jnp.zeros(len(raw)).at[index].max(taken * jnp.sqrt(jax.lax.stop_gradient(iou)))
        weight = jnp.abs(target - jax.nn.sigmoid(raw[:, 0]))
    else:
        target = jnp.zeros(len(raw)).at[index].max(taken.astype(jnp.float32))
        every_box = coding.decode_boxes(raw[:, 1:5], layout.slots(jnp.arange(len(raw))), reach)
        weight = (target > 0) | ~((geometry.box_iou(every_box, labels.boxes) > _IGNORE_IOU) & labels.valid[None]).any(1)
    terms["objectness"] = (weight * objectness_loss(raw[:, 0], target, config)).sum()
    return terms, Attempts(index, taken, quads, true_quads)


def objectness_loss(logits: Array, targets: Array, config: LossConfig) -> Array:
    if config.objectness == "focal":
        return optax.sigmoid_focal_loss(logits, targets, alpha=config.focal_alpha, gamma=config.focal_gamma)
    return optax.sigmoid_binary_cross_entropy(logits, targets)


def corner_loss(quads: Array, true_quads: Array) -> Array:
    """The mean error of the coordinates, relative to the label's size."""
    return _CORNER_WEIGHT * jnp.abs(quads - true_quads).mean((-2, -1)) / label_size(true_quads)


def label_size(quads: Array) -> Array:
    return jnp.sqrt(jnp.maximum(jnp.ptp(quads, axis=-2).prod(-1), 1))


def _box_loss(outputs: Outputs, slots: Slots, true_boxes: Array, reach: float, config: LossConfig) -> Array:
    if config.position == "mse":
        numbers = jnp.concatenate([coding.centre_shift(outputs.rectangle, reach), outputs.rectangle[..., 2:]], -1)
        return optax.squared_error(numbers, coding.encode_boxes(true_boxes, slots)).sum(-1)
    overlap = geometry.paired_box_giou if config.box_overlap == "giou" else geometry.paired_box_ciou
    return 1 - overlap(coding.decode_boxes(outputs.rectangle, slots, reach), true_boxes)
