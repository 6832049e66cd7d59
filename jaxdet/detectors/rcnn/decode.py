"""From the main graph's outputs for a batch to proposals, detections and masks."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxdet import geometry
from jaxdet.detectors.rcnn import coding
from jaxdet.detectors.rcnn.branch import MASK_BINS, Branch, Run, Seen
from jaxdet.detectors.rcnn.config import RcnnDecodeConfig
from jaxdet.detectors.rcnn.rpn import candidates_at
from jaxdet.detectors.yolo.config import DecodeConfig
from jaxdet.detectors.yolo.decode import select
from jaxdet.geometry import Objects

_CANDIDATES_PER_PROPOSAL, _LEAST_CANDIDATES = 6, 256
_BOXES_AT_ONCE, _MASKS_AT_ONCE = 32, 8
_AVERAGED_IOU = 0.65  # further from the box head's box, a proposal is a poor one that the head has mended


def propose(views: Sequence[Seen], count: int, min_score: Array | float, config: RcnnDecodeConfig) -> Objects:
    """The best proposals of these branches together, best first and then padding."""

    def candidates(seen: Seen) -> Objects:
        most = min(seen.raw.shape[1], max(_CANDIDATES_PER_PROPOSAL * count, _LEAST_CANDIDATES))
        return jax.vmap(lambda raw: candidates_at(raw, seen.layout, jax.lax.top_k(raw[:, 0], most)[1]))(seen.raw)

    rules = DecodeConfig(nms_threshold=config.proposal_threshold, vote=config.vote)
    return jax.vmap(lambda found: select(found, min_score, count, (), rules))(_joined([*map(candidates, views)]))


def detections(
    run: Run,
    branches: Sequence[Branch],
    views: Sequence[Seen],
    min_score: Array | float,
    most: int,
    config: RcnnDecodeConfig,
) -> Objects:
    """Each branch judges its own proposals, and outlines those of them that survive NMS among all branches."""
    proposals = config.proposals or 2 * most
    floor = min_score if config.score == "product" else 0.0
    judged = _joined(
        [
            _judge(run, branch, seen, propose([seen], proposals, floor, config), config)
            for branch, seen in zip(branches, views, strict=True)
        ]
    )
    scores = jnp.where(judged.valid & (judged.scores >= min_score), judged.scores, -jnp.inf)
    suppress = functools.partial(geometry.box_nms, iou_threshold=config.nms_threshold, max_detections=most)
    index, valid = jax.vmap(suppress)(judged.boxes, scores, judged.classes)
    found = jax.vmap(Objects.take)(judged, index)
    if branches[0].mask_head is not None:
        masks = [
            _outline(run, branch, seen, found, valid & (index // proposals == i))
            for i, (branch, seen) in enumerate(zip(branches, views, strict=True))
        ]
        found = dataclasses.replace(found, patches=sum(masks[1:], masks[0]))
    return jax.tree.map(lambda x: jnp.where(jnp.expand_dims(valid, range(2, x.ndim)), x, jnp.zeros_like(x)), found)


def _judge(run: Run, branch: Branch, seen: Seen, proposed: Objects, config: RcnnDecodeConfig) -> Objects:
    def judge_some(some: Objects) -> Objects:
        moves, logits = branch.judge(run, seen.pyramid, some.boxes)
        refined, chances = coding.decode(moves, some.boxes, coding.PROPOSAL_GAINS), jax.nn.softmax(logits)[..., 1:]
        scores = chances.max(-1) * (some.scores if config.score == "product" else 1)
        close = geometry.paired_box_iou(some.boxes, refined)[..., None] > _AVERAGED_IOU
        boxes = jnp.where(close, some.boxes + config.refined_share * (refined - some.boxes), refined)
        return Objects(boxes, scores, chances.argmax(-1).astype(jnp.int32), some.valid)

    at_once = _BOXES_AT_ONCE if config.score == "product" else proposed.valid.shape[1]  # else none is skipped
    return _on_first(judge_some, proposed, proposed, proposed.count.max(), at_once)


def _outline(run: Run, branch: Branch, seen: Seen, found: Objects, wanted: Array) -> Array:
    """The masks of the wanted rows, and zeros for the rest."""

    def outline_some(some: Objects) -> Array:
        return jax.nn.sigmoid(branch.outline(run, seen.pyramid, some.boxes, some.classes))

    rows = jax.vmap(Objects.take)(found, jnp.argsort(~wanted, stable=True))
    blank = jnp.zeros((*wanted.shape, 2 * MASK_BINS, 2 * MASK_BINS), jnp.float32)
    masks = _on_first(outline_some, rows, blank, wanted.sum(1).max(), _MASKS_AT_ONCE)
    return jnp.where(wanted[..., None, None], jax.vmap(lambda x, place: x[place])(masks, wanted.cumsum(1) - 1), 0)


def _on_first(function: Callable[[Objects], Any], rows: Objects, results: Any, count: Array, at_once: int) -> Any:
    """Fill in the results for each image's first `count` rows, a few at a time, so that padding costs nothing."""
    size = min(at_once, rows.valid.shape[1])

    def fill(index: Array, results: Any) -> Any:
        some = function(jax.tree.map(lambda x: jax.lax.dynamic_slice_in_dim(x, index * size, size, 1), rows))
        return jax.tree.map(lambda x, new: jax.lax.dynamic_update_slice_in_dim(x, new, index * size, 1), results, some)

    return jax.lax.fori_loop(0, (count + size - 1) // size, fill, results)


def _joined(parts: Sequence[Objects]) -> Objects:
    return jax.tree.map(lambda *fields: jnp.concatenate(fields, 1), *parts)
