"""The loss of both stages on a batch."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxdet import geometry
from jaxdet.detectors.rcnn import coding, sampling
from jaxdet.detectors.rcnn.branch import Branch, Run, Seen
from jaxdet.detectors.rcnn.config import RcnnLossConfig
from jaxdet.detectors.rcnn.rpn import proposal_loss
from jaxdet.detectors.rcnn.sampling import Regions
from jaxdet.geometry import Objects

Terms = dict[str, tuple[Array, Array]]  # a sum, and the count that makes it a mean

_MENDABLE_IOU = 0.3  # under a quality verdict, a region learns its label's box from this IoU on
_WRONG_IOU, _RIGHT_IOU = 0.3, 0.65  # between these, the verdict on a refined box rises from no to yes


def branch_terms(run: Run, branch: Branch, seen: Seen, labels: Objects, config: RcnnLossConfig) -> Terms:
    own = labels.valid & branch.owns(labels.boxes)
    first = jax.vmap(functools.partial(proposal_loss, layout=seen.layout, config=config))(
        seen.raw, dataclasses.replace(labels, valid=own)
    )
    terms = {
        "objectness": (first.objectness.sum(), first.anchors.sum()),
        "proposal": (first.position.sum(), first.anchors.sum()),
    }
    sample = functools.partial(sampling.sample_regions, layout=seen.layout, count=config.rois)
    regions = jax.vmap(sample)(jax.lax.stop_gradient(seen.raw), labels, own)
    terms |= _box_terms(*branch.judge(run, seen.pyramid, regions.boxes), regions, labels, config)
    if branch.mask_head is None:
        return terms

    regions = jax.vmap(functools.partial(sampling.mask_regions, count=config.mask_rois))(regions)
    logits = branch.outline(run, seen.pyramid, regions.boxes, _of_owners(labels.classes, regions))
    targets = jax.vmap(functools.partial(sampling.mask_targets, side=logits.shape[-1]))(regions, labels)
    return terms | {"mask": _total(_mask_loss(logits, targets, config.dice_weight), regions.valid)}


def _mask_loss(logits: Array, targets: Array, dice_weight: float) -> Array:
    chances = jax.nn.sigmoid(logits)
    dice = 2 * (chances * targets).sum((2, 3)) / ((chances + targets).sum((2, 3)) + 1)
    return optax.sigmoid_binary_cross_entropy(logits, targets).mean((2, 3)) + dice_weight * (1 - dice)


def _box_terms(moves: Array, logits: Array, regions: Regions, labels: Objects, config: RcnnLossConfig) -> Terms:
    true_boxes = _of_owners(labels.boxes, regions)
    if config.verdict == "binary":
        learns = regions.iou >= sampling.OBJECT_IOU
        right = learns.astype(jnp.float32)
    else:
        learns = regions.iou >= _MENDABLE_IOU
        refined = coding.decode(jax.lax.stop_gradient(moves), regions.boxes, coding.PROPOSAL_GAINS)
        iou = geometry.paired_box_iou(refined, true_boxes)
        right = learns * jnp.clip((iou - _WRONG_IOU) / (_RIGHT_IOU - _WRONG_IOU), 0, 1)
    classes = jax.nn.one_hot(_of_owners(labels.classes, regions), logits.shape[-1] - 1)
    targets = jnp.concatenate([1 - right[..., None], right[..., None] * classes], -1)
    position = coding.position_loss(moves, regions.boxes, true_boxes, coding.PROPOSAL_GAINS, config)
    box, count = _total(position, regions.valid & learns)
    return {
        "class": _total(optax.softmax_cross_entropy(logits, targets), regions.valid),
        "box": (box, count if config.position == "giou" else regions.valid.sum()),  # as each is usually weighed
    }


def _of_owners(field: Array, regions: Regions) -> Array:
    return jax.vmap(lambda rows, owner: rows[owner])(field, regions.owner)


def _total(values: Array, mask: Array) -> tuple[Array, Array]:
    return jnp.where(mask, values, 0).sum(), mask.sum()
