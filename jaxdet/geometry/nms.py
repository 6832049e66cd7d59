"""Greedy non-maximum suppression with static shapes."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp

from jaxdet.geometry.arrays import ArrayLike, as_boxes, as_floats, as_quads
from jaxdet.geometry.boxes import box_iou
from jaxdet.geometry.quads import quad_iou

PairwiseIou = Callable[[jax.Array, jax.Array], jax.Array]
_State = tuple[jax.Array, jax.Array, jax.Array]

# Disjoint quads can have an IoU of rounding error, which must not suppress at a threshold of 0.
_LOWEST_THRESHOLD = 1e-5


def quad_nms(
    quads: ArrayLike,
    scores: ArrayLike,
    classes: ArrayLike | None = None,
    iou_threshold: float | jax.Array = 0.45,
    max_detections: int = 300,
    *,
    iou: PairwiseIou = quad_iou,
) -> tuple[jax.Array, jax.Array]:
    """Keep the best quad, drop those of its class whose IoU with it exceeds the threshold, and repeat.

    Takes [N, 4, 2], [N] and [N] in any order; a score of -inf or NaN marks a candidate as absent. Returns `indices`
    and `valid`, both [max_detections]: best first, equal scores by index, and index 0 where not valid.
    """
    return _nms(as_quads(quads, listed=True), scores, classes, iou_threshold, max_detections, iou)


def box_nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    classes: ArrayLike | None = None,
    iou_threshold: float | jax.Array = 0.45,
    max_detections: int = 300,
    *,
    iou: PairwiseIou = box_iou,
) -> tuple[jax.Array, jax.Array]:
    """`quad_nms` for boxes [N, 4]."""
    return _nms(as_boxes(boxes, listed=True), scores, classes, iou_threshold, max_detections, iou)


def _nms(
    shapes: jax.Array,
    scores: ArrayLike,
    classes: ArrayLike | None,
    iou_threshold: float | jax.Array,
    max_detections: int,
    iou: PairwiseIou,
) -> tuple[jax.Array, jax.Array]:
    scores = as_floats(scores)
    classes = None if classes is None else jnp.asarray(classes)
    for name, values in ("scores", scores), ("classes", classes):
        if values is not None and values.shape != (len(shapes),):
            raise ValueError(f"expected {name} of shape [{len(shapes)}], got {list(values.shape)}")
    if not len(shapes) or not max_detections:
        return jnp.zeros(max_detections, jnp.int32), jnp.zeros(max_detections, bool)
    return _suppress(shapes, scores, classes, iou_threshold, max_detections, iou)


@functools.partial(jax.jit, static_argnames=("max_detections", "iou"))
def _suppress(
    shapes: jax.Array,
    scores: jax.Array,
    classes: jax.Array | None,
    iou_threshold: float | jax.Array,
    max_detections: int,
    iou: PairwiseIou,
) -> tuple[jax.Array, jax.Array]:
    shapes, scores = jax.lax.stop_gradient((shapes, scores))
    threshold = jnp.maximum(iou_threshold, _LOWEST_THRESHOLD)

    def any_left(state: _State) -> jax.Array:
        count, _, remaining = state
        return (count < max_detections) & (remaining.max() > -jnp.inf)

    def keep_best(state: _State) -> _State:
        count, indices, remaining = state
        best = jax.lax.argmax(remaining, 0, jnp.int32)
        dropped = iou(shapes[best][None], shapes)[0] > threshold
        if classes is not None:
            dropped &= classes == classes[best]
        # A shape without area does not overlap even itself.
        dropped |= jnp.arange(len(shapes)) == best
        return count + 1, indices.at[count].set(best), jnp.where(dropped, -jnp.inf, remaining)

    start = jnp.int32(0), jnp.zeros(max_detections, jnp.int32), jnp.where(jnp.isnan(scores), -jnp.inf, scores)
    count, indices, _ = jax.lax.while_loop(any_left, keep_best, start)
    return indices, jnp.arange(max_detections) < count
