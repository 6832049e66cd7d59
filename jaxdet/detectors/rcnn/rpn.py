"""The first stage on one image: proposals from anchors, and their loss."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxdet import geometry
from jaxdet.detectors.rcnn import coding
from jaxdet.detectors.rcnn.config import RcnnLossConfig
from jaxdet.detectors.yolo.assign import assign
from jaxdet.detectors.yolo.coding import Layout
from jaxdet.detectors.yolo.config import LossConfig
from jaxdet.geometry import Objects

_BACKGROUND_IOU, _OBJECT_IOU = 0.3, 0.7
_SAMPLED, _MOST_POSITIVE = 256, 128


class Sums(NamedTuple):
    """Losses summed over anchors, and the count that makes them means."""

    objectness: Array
    position: Array
    anchors: Array


def anchors_at(layout: Layout, index: Array) -> Array:
    slots = layout.slots(index)
    return coding.around(slots.centre, slots.size)


def candidates_at(raw: Array, layout: Layout, index: Array) -> Objects:
    """What some of the slots [slots, numbers] propose."""
    chosen = raw[index]
    boxes = coding.decode(chosen[:, 1:], anchors_at(layout, index), coding.ANCHOR_GAINS)
    return Objects(boxes, jax.nn.sigmoid(chosen[:, 0]), jnp.zeros(len(index), jnp.int32), jnp.ones(len(index), bool))


def proposal_loss(raw: Array, labels: Objects, layout: Layout, config: RcnnLossConfig) -> Sums:
    return (_by_centre if config.matching == "centre" else _by_iou)(raw, labels, layout, config)


def _by_centre(raw: Array, labels: Objects, layout: Layout, config: RcnnLossConfig) -> Sums:
    """The YOLO's assignment and its quality-focal score, over all anchors."""
    index, taken = assign(labels, layout, LossConfig())
    moves, anchors = raw[index][..., 1:], anchors_at(layout, index)
    true_boxes = jnp.broadcast_to(labels.boxes[:, None], anchors.shape)
    position = coding.position_loss(moves, anchors, true_boxes, coding.ANCHOR_GAINS, config)
    iou = geometry.paired_box_iou(coding.decode(jax.lax.stop_gradient(moves), anchors, coding.ANCHOR_GAINS), true_boxes)
    target = jnp.zeros(len(raw)).at[index].max(taken * jnp.sqrt(iou))
    objectness = jnp.abs(target - jax.nn.sigmoid(raw[:, 0])) * optax.sigmoid_binary_cross_entropy(raw[:, 0], target)
    return Sums(objectness.sum(), jnp.where(taken, position, 0).sum(), taken.sum())


def _by_iou(raw: Array, labels: Objects, layout: Layout, config: RcnnLossConfig) -> Sums:
    """Faster R-CNN's matching. Each anchor weighs its chance of being in that paper's random sample of 256."""
    anchors = anchors_at(layout, jnp.arange(len(raw)))
    owner, positive, negative = match_by_iou(anchors, labels)
    drawn = jnp.minimum(positive.sum(), _MOST_POSITIVE)
    yes = positive * drawn / jnp.maximum(positive.sum(), 1)
    no = negative * jnp.minimum((_SAMPLED - drawn) / jnp.maximum(negative.sum(), 1), 1)
    objectness = optax.sigmoid_binary_cross_entropy(raw[:, 0], positive.astype(jnp.float32))
    position = coding.position_loss(raw[:, 1:], anchors, labels.boxes[owner], coding.ANCHOR_GAINS, config)
    return Sums(((yes + no) * objectness).sum(), (yes * position).sum(), (yes + no).sum())


def match_by_iou(anchors: Array, labels: Objects) -> tuple[Array, Array, Array]:
    """Each anchor's label, whether it learns that, and whether it learns background. A label's best anchor is its."""
    iou = jnp.where(labels.valid[None], geometry.box_iou(anchors, labels.boxes), 0)
    best = jnp.where(iou.max(0) > 0, iou.argmax(0), len(anchors))
    forced = jnp.full(len(anchors), -1).at[best].max(jnp.arange(len(best)), mode="drop")
    positive = (forced >= 0) | (iou.max(1) >= _OBJECT_IOU)
    return jnp.where(forced >= 0, forced, iou.argmax(1)), positive, ~positive & (iou.max(1) < _BACKGROUND_IOU)
