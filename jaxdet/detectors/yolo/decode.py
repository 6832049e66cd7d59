"""From the slots of one image to its detections."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array

from jaxdet import geometry
from jaxdet.detectors.yolo import coding
from jaxdet.detectors.yolo.coding import Layout
from jaxdet.detectors.yolo.config import DecodeConfig
from jaxdet.geometry import Objects

_CANDIDATES_PER_DETECTION, _LEAST_CANDIDATES = 10, 256  # about ten slots answer for each object
_VOTING_IOU = 0.6


def best_candidates(raw: Array, layout: Layout, reach: float, quads: bool, max_detections: int) -> Objects:
    """Decode only the slots of highest objectness, out of [slots, numbers]."""
    _, index = jax.lax.top_k(
        raw[:, 0], min(len(raw), max(_CANDIDATES_PER_DETECTION * max_detections, _LEAST_CANDIDATES))
    )
    outputs, slots = coding.split(raw[index], quads), layout.slots(index)
    scores = jax.nn.sigmoid(outputs.objectness) * jax.nn.softmax(outputs.classes).max(-1)
    corners = None if outputs.offsets is None else geometry.clockwise(coding.decode_quads(outputs.offsets, slots))
    boxes = coding.decode_boxes(outputs.rectangle, slots, reach) if corners is None else geometry.quad_to_box(corners)
    return Objects(boxes, scores, outputs.classes.argmax(-1).astype(jnp.int32), jnp.ones(len(index), bool), corners)


def select(
    candidates: Objects,
    min_score: Array | float,
    max_detections: int,
    part_of: tuple[tuple[int, int], ...],
    config: DecodeConfig,
) -> Objects:
    """Suppress, vote and apply the topology rule. A higher `min_score` only ever shortens the result."""
    part_of = part_of if config.topology else ()
    floor = jnp.minimum(min_score, config.whole_score) if part_of else min_score
    scores = jnp.where(candidates.scores >= floor, candidates.scores, -jnp.inf)
    settings = (scores, candidates.classes, config.nms_threshold, max_detections)
    if candidates.quads is None:
        index, valid = geometry.box_nms(candidates.boxes, *settings)
    else:
        iou = geometry.quad_iou if config.iou == "exact" else geometry.monte_carlo_iou
        index, valid = geometry.quad_nms(candidates.quads, *settings, iou=iou)
    kept = dataclasses.replace(candidates.take(index), valid=valid)

    if config.vote:
        kept = _vote(kept, candidates)
    return best_first(
        dataclasses.replace(kept, valid=geometry.inside_wholes(kept, part_of, config.whole_score)), min_score
    )


def best_first(found: Objects, min_score: Array | float) -> Objects:
    """One image's valid detections that reach the score, in order, and then zeros."""
    valid = found.valid & (found.scores >= min_score)
    order = jnp.argsort(jnp.where(valid, -found.scores, 1), stable=True)
    return jax.tree.map(
        lambda x: jnp.where(jnp.expand_dims(valid[order], range(1, x.ndim)), x[order], jnp.zeros_like(x)), found
    )


def _vote(kept: Objects, candidates: Objects) -> Objects:
    """Move each detection to the weighted mean of the candidates that are nearest to it, itself among them."""
    rivals = (candidates.classes[:, None] == kept.classes[None]) & kept.valid[None]
    overlap = jnp.where(rivals, geometry.box_iou(candidates.boxes, kept.boxes), 0)
    # The first that is close enough, which is the best scored: weaker detections then have no effect on it.
    owner = (overlap > _VOTING_IOU).argmax(1)
    closeness = jnp.take_along_axis(overlap, owner[:, None], 1)[:, 0]
    if kept.quads is not None:  # crossing quads can share a box
        closeness = jnp.minimum(closeness, geometry.paired_quad_iou(candidates.quads, kept.quads[owner]))
    weight = jnp.maximum(closeness - _VOTING_IOU, 0) * candidates.scores**2

    def mean(own: Array, votes: Array) -> Array:
        moves = (votes - own[owner]).reshape(len(votes), -1) * weight[:, None]
        total = jax.ops.segment_sum(weight, owner, len(own))[:, None]
        return own + (jax.ops.segment_sum(moves, owner, len(own)) / jnp.maximum(total, 1e-20)).reshape(own.shape)

    if kept.quads is None:
        return dataclasses.replace(kept, boxes=mean(kept.boxes, candidates.boxes))
    quads = mean(kept.quads, geometry.align_corners(candidates.quads, kept.quads[owner]))
    return dataclasses.replace(kept, boxes=geometry.quad_to_box(quads), quads=quads)
