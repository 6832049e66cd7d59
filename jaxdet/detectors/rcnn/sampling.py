"""The regions of one image that the heads train on, and their targets."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdet import geometry
from jaxdet.detectors.rcnn import coding
from jaxdet.detectors.rcnn.rpn import candidates_at
from jaxdet.detectors.yolo.coding import Layout
from jaxdet.geometry import Objects
from jaxdet.geometry.roi_align import roi_align

OBJECT_IOU = 0.5

_LEAST_CANDIDATES, _CANDIDATES_PER_REGION = 768, 8
_PROPOSAL_IOU = 0.6
_JITTER = 0.12, 0.2  # the most that a label's centre moves, in its sides, and its sides, in logarithms


class Regions(NamedTuple):
    boxes: Array  # [N, 4]
    valid: Array  # [N]
    owner: Array  # [N]: the label that each overlaps most
    iou: Array  # [N], with that label; 0 if there is none


def sample_regions(raw: Array, labels: Objects, own: Array, layout: Layout, count: int) -> Regions:
    """A quarter are the branch's `own` labels, jittered. The rest are the best proposals, and so the hardest errors."""
    # Only the best of each run of neighbouring slots competes, since `top_k` would gather a sharded batch.
    run = max(1, len(raw) // max(_LEAST_CANDIDATES, _CANDIDATES_PER_REGION * count))
    scores = jnp.pad(raw[:, 0], (0, -len(raw) % run), constant_values=-jnp.inf).reshape(-1, run)
    candidates = candidates_at(raw, layout, jnp.arange(len(scores)) * run + scores.argmax(1))
    index, valid = geometry.box_nms(candidates.boxes, scores.max(1), None, _PROPOSAL_IOU, count)
    boxes, valid = candidates.boxes[index][::-1], valid[::-1]  # the weakest first, for labels to replace

    jittered = _jittered(labels.boxes, own, count // 4)
    boxes = boxes.at[: len(jittered)].set(jnp.where(own.any(), jittered, boxes[: len(jittered)]))
    valid |= own.any() & (jnp.arange(count) < len(jittered))
    iou = jnp.where(labels.valid[None], geometry.box_iou(boxes, labels.boxes), 0)
    return Regions(boxes, valid, iou.argmax(1), iou.max(1))


def mask_regions(regions: Regions, count: int) -> Regions:
    """A jittered label, then the best proposals that hold an object; repeated, if they are few, for batch norm."""
    holds = regions.valid & (regions.iou >= OBJECT_IOU)
    index = _in_turn(jnp.where(holds, -jnp.arange(len(holds)) % len(holds), jnp.inf), count)
    return jax.tree.map(lambda x: x[index], regions._replace(valid=holds))


def mask_targets(regions: Regions, labels: Objects, side: int) -> Array:
    """[N, side, side]: each region's label's mask, moved from the label's box to the region."""

    def one(patch: Array, own_box: Array, box: Array) -> Array:
        corners = (box.reshape(2, 2) - own_box[None, :2]) / coding.centres_and_sides(own_box)[1][None]
        ticks = corners[:1] + (corners[1:] - corners[:1]) * ((np.arange(side, dtype=np.float32) + 0.5) / side)[:, None]
        inside = (ticks >= 0) & (ticks <= 1)
        sampled = roi_align(patch[..., None], corners.reshape(1, 4) * len(patch), side, samples=1)[0, ..., 0]
        return sampled * inside[:, None, 1] * inside[None, :, 0]

    return jax.vmap(one)(labels.patches[regions.owner], labels.boxes[regions.owner], regions.boxes)


def _jittered(boxes: Array, own: Array, count: int) -> Array:
    """Labels in a random order, each moved at random. The labels are the seed, since augmentation varies them."""
    seed = (boxes * 64).astype(jnp.int32).sum()
    noise = jax.random.uniform(jax.random.key(seed, impl="threefry2x32"), (len(boxes) + 4 * count,), minval=-1)
    index = _in_turn(jnp.where(own, noise[: len(boxes)], jnp.inf), count)
    return coding.decode(noise[len(boxes) :].reshape(count, 4), boxes[index], _JITTER)


def _in_turn(ranks: Array, count: int) -> Array:
    """The indices of the finite ranks from the lowest on, starting again when they run out."""
    return jnp.argsort(ranks)[jnp.arange(count) % jnp.maximum(jnp.isfinite(ranks).sum(), 1)]
