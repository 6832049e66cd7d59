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

    taken: Array  # [M, K]
    quads: Array | None  # [M, K, 4, 2]
    true_quads: Array | None  # likewise, with their corners in the matching order


def image_loss(
    raw: Array, labels: Objects, layout: Layout, reach: float, config: LossConfig
) -> tuple[dict[str, Array], Attempts]:
    """The terms of the loss, each summed over the slots [slots, numbers]."""
    index, taken = assign(labels, layout, config)
    outputs, slots = coding.split(raw[index], labels.quads is not None), layout.slots(index)
    terms, iou = _box_losses(outputs, slots, labels, reach, config)
    quads = true_quads = None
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
    classes = jnp.broadcast_to(labels.classes[:, None], index.shape)
    terms["class"] = optax.softmax_cross_entropy_with_integer_labels(outputs.classes, classes)
    terms = {name: jnp.where(taken, term, 0).sum() for name, term in terms.items()}

    if config.objectness == "quality":
        # The square root keeps a correct detection, which has an IoU of a half or more, well above a score of a half.
        target = jnp.zeros(len(raw)).at[index].max(taken * jnp.sqrt(jax.lax.stop_gradient(iou)))
        weight = jnp.abs(target - jax.nn.sigmoid(raw[:, 0]))
    else:
        target = jnp.zeros(len(raw)).at[index].max(taken.astype(jnp.float32))
        boxes = coding.decode_boxes(raw[:, 1:5], layout.slots(jnp.arange(len(raw))), reach)
        close = ((geometry.box_iou(boxes, labels.boxes) > _IGNORE_IOU) & labels.valid[None]).any(1)
        weight = (target > 0) | ~close
    terms["objectness"] = (weight * optax.sigmoid_binary_cross_entropy(raw[:, 0], target)).sum()
    return terms, Attempts(taken, quads, true_quads)


def corner_loss(quads: Array, true_quads: Array) -> Array:
    """The mean error of the coordinates, relative to the label's size."""
    size = jnp.sqrt(jnp.maximum(jnp.ptp(true_quads, axis=-2).prod(-1), 1))
    return _CORNER_WEIGHT * jnp.abs(quads - true_quads).mean((-2, -1)) / size


def _box_losses(
    outputs: Outputs, slots: Slots, labels: Objects, reach: float, config: LossConfig
) -> tuple[dict[str, Array], Array]:
    """The loss and the IoU, each [M, K], between M labels and the K slots of each."""
    boxes, true_boxes = coding.decode_boxes(outputs.rectangle, slots, reach), labels.boxes[:, None]
    if config.position == "mse":
        numbers = jnp.concatenate([coding.centre_shift(outputs.rectangle, reach), outputs.rectangle[..., 2:]], -1)
        loss = optax.squared_error(numbers, coding.encode_boxes(true_boxes, slots)).sum(-1)
    else:
        loss = 1 - geometry.paired_box_giou(boxes, true_boxes)
    return {"box": loss}, geometry.paired_box_iou(boxes, true_boxes)
