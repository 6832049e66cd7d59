"""Training the refiner on what the first stage makes of a batch: its attempts at labels, and its false alarms."""

import functools

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxdet import geometry
from jaxdet.detectors.yolo import coding
from jaxdet.detectors.yolo.coding import Layout
from jaxdet.detectors.yolo.losses import Attempts, corner_loss
from jaxdet.detectors.yolo.refine import Locate, refine
from jaxdet.geometry import Objects

_ATTEMPTS, _FALSE_ALARMS = 8, {False: 4, True: 8}  # per image; for quads and for boxes
_COMPARED = 2048
# Of a label's width and height. The refiner is not asked to mend worse corners, but must learn to doubt a poor box.
_MAX_MISS = {False: 0.25, True: 1.0}
_WRONG_IOU, _RIGHT_IOU = 0.25, 0.6  # between these, a refined box's verdict rises from no to yes
_FALSE_IOU = 0.25  # with every label's box


def refinement_losses(
    locate: Locate, images: Array, raw: Array, labels: Objects, attempts: Attempts, layout: Layout, reach: float
) -> dict[str, Array]:
    """The mean error of the refined corners, and of the verdicts on which patches hold an object."""
    raw, attempts = jax.lax.stop_gradient((raw, attempts))
    _, taken, quads, true_quads = jax.vmap(_some_attempts)(attempts)
    false_quads, false = jax.vmap(functools.partial(_false_alarms, layout=layout, reach=reach))(raw, labels)
    boxes = labels.quads is None
    limit = _MAX_MISS[boxes] * jnp.ptp(true_quads, axis=-2, keepdims=True)
    quads = true_quads + jnp.clip(quads - true_quads, -limit, limit)

    refined, logits = refine(locate, images, jnp.concatenate([quads, false_quads], 1), boxes)
    refined, right = refined[:, : taken.shape[1]], taken
    if boxes:
        iou = geometry.paired_box_iou(geometry.quad_to_box(refined), geometry.quad_to_box(true_quads))
        right = jnp.clip((jax.lax.stop_gradient(iou) - _WRONG_IOU) / (_RIGHT_IOU - _WRONG_IOU), 0, 1)
    verdicts = optax.sigmoid_binary_cross_entropy(logits, jnp.concatenate([right, jnp.zeros_like(false)], 1))
    return {
        "refined": _masked_mean(corner_loss(refined, true_quads), taken),
        "verdict": _masked_mean(verdicts, jnp.concatenate([taken, false], 1)),
    }


def _some_attempts(attempts: Attempts) -> Attempts:
    """One of each label before a second of any."""
    flat = jax.tree.map(lambda x: x.swapaxes(0, 1).reshape(-1, *x.shape[2:]), attempts)
    index = jnp.argsort(~flat.taken, stable=True)[:_ATTEMPTS]
    return jax.tree.map(lambda x: x[index], flat)


def _false_alarms(raw: Array, labels: Objects, layout: Layout, reach: float) -> tuple[Array, Array]:
    """The most confident quad that is no object from each of several runs of slots, and whether there is one."""
    group = max(1, len(raw) // _COMPARED)  # of neighbouring slots, only the most confident is compared with the labels
    place = jnp.arange(len(raw) // group)
    index = place * group + raw[: len(place) * group, 0].reshape(-1, group).argmax(1)
    outputs, slots = coding.split(raw[index], labels.quads is not None), layout.slots(index)
    if outputs.offsets is None:
        quads, true_boxes = geometry.box_to_quad(coding.decode_boxes(outputs.rectangle, slots, reach)), labels.boxes
    else:
        quads, true_boxes = coding.decode_quads(outputs.offsets, slots), geometry.quad_to_box(labels.quads)
    overlap = geometry.box_iou(geometry.quad_to_box(quads), true_boxes)
    false = ~((overlap > _FALSE_IOU) & labels.valid[None]).any(1)
    count = _FALSE_ALARMS[labels.quads is None]
    runs = jnp.arange(count)[:, None] == (place * count // len(place))[None]
    chosen = jnp.where(runs & false[None], outputs.objectness[None], -jnp.inf).argmax(1)
    return quads[chosen], false[chosen]


def _masked_mean(values: Array, mask: Array) -> Array:
    return jnp.where(mask, values, 0).sum() / jnp.maximum(mask.sum(), 1)
