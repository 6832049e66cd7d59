"""The YOLO loss of one image."""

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


def image_loss(
    raw: Array, labels: Objects, layout: Layout, reach: float, config: LossConfig
) -> tuple[dict[str, Array], Array]:
    """The terms of the loss, each summed over slots [slots, numbers], and the number of slots that have a label."""
    index, taken = assign(labels, layout, config)
    outputs, slots = coding.split(raw[index], labels.quads is not None), layout.slots(index)
    terms, iou = _position_losses(outputs, slots, labels, reach, config)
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
    return terms, taken.sum()


def _position_losses(
    outputs: Outputs, slots: Slots, labels: Objects, reach: float, config: LossConfig
) -> tuple[dict[str, Array], Array]:
    """Losses and IoU, each [M, K], between M labels and the K slots of each."""
    boxes, true_boxes = coding.decode_boxes(outputs.rectangle, slots, reach), labels.boxes[:, None]
    if config.position == "mse":
        numbers = jnp.concatenate([coding.centre_shift(outputs.rectangle, reach), outputs.rectangle[..., 2:]], -1)
        terms = {"box": optax.squared_error(numbers, coding.encode_boxes(true_boxes, slots)).sum(-1)}
    else:
        terms = {"box": 1 - geometry.paired_box_giou(boxes, true_boxes)}
    if outputs.offsets is None:
        return terms, geometry.paired_box_iou(boxes, true_boxes)

    quads = coding.decode_quads(outputs.offsets, slots)
    if config.corner_order == "paper":
        true_quads = geometry.paper_order(labels.quads)[:, None]
    else:
        true_quads = geometry.align_corners(geometry.clockwise(labels.quads)[:, None], jax.lax.stop_gradient(quads))
    iou = geometry.paired_quad_iou(quads, true_quads)
    if config.position == "mse":
        terms["corners"] = optax.squared_error(outputs.offsets, coding.encode_quads(true_quads, slots)).sum((-2, -1))
    else:
        size = jnp.sqrt(jnp.maximum(jnp.ptp(labels.quads, axis=1).prod(-1), 1))
        terms["corners"] = _CORNER_WEIGHT * jnp.abs(quads - true_quads).mean((-2, -1)) / size[:, None]
        terms["quad"] = 1 - iou
    return terms, iou
