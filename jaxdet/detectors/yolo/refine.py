"""A second look at each detection: a small network judges it and finds its corners again, in a rectified patch.

Size, tilt, taper and exposure are all taken out of the patch, so the network has only the outline left to learn.
"""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdet import geometry
from jaxdet.detectors.inputs import standardise
from jaxdet.geometry import Objects
from jaxdet.nets.graph import Builder, Graph

Locate = Callable[[Array], Array]  # the network: patches [N, SIDE, SIDE, C] to moves and a verdict [N, 1, 1, K]

SIDE = 32
_MARGIN = 0.4  # around a quad, as a share of its half-size
_MARGIN_PIXELS = {False: 2.0, True: 6.0}  # more for a tiny one; a box's object is known by its surroundings too
_CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]], np.float32)  # of a patch, in its own coordinates
_TICKS = (np.arange(SIDE, dtype=np.float32) + 0.5) * 2 / SIDE - 1  # its pixels' centres
_OUTPUT_GAIN = 0.25
_AT_ONCE = {False: 2, True: 8}  # detections of an image per pass; boxes come in crowds


def refiner_graph(net: Builder, boxes: bool) -> Graph:
    x = net.conv(net.conv(net.input(3 + boxes), 16, 3, stride=2), 32, 3, stride=2)
    x = net.conv(net.add(x, net.conv(x, 32, 3)), 48, 3, stride=2)
    return net.graph([net.linear(net.conv(x, 96, 4, stride=4), 5 if boxes else 9)])


def refine(locate: Locate, images: Array, quads: Array, boxes: bool) -> tuple[Array, Array]:
    """For the quads [B, N, 4, 2] in images [B, H, W, 3]: better corners, and the logit that each is an object.

    If they are `boxes`, they stay so.
    """
    windows = _windows(quads, _MARGIN_PIXELS[boxes])
    grid = np.stack(np.meshgrid(_TICKS, _TICKS), -1).reshape(1, 1, -1, 2)
    patches = jax.vmap(_sample)(images, _in_image(windows, grid)).reshape(-1, SIDE, SIDE, 3)
    patches = standardise(patches, row_step=1)
    if boxes:
        patches = jnp.concatenate([patches, _footprints(quads, windows)], -1)
    outputs = locate(patches).astype(jnp.float32).reshape(*quads.shape[:2], -1)
    moves, logits = _OUTPUT_GAIN * outputs[..., :-1], outputs[..., -1]
    if boxes:
        half = jnp.ptp(quads, axis=-2) / 2 + 1
        return geometry.box_to_quad(geometry.quad_to_box(quads) + moves * jnp.tile(half, (1, 1, 2))), logits
    return _in_image(windows, _CORNERS[None, None] / (1 + _MARGIN) + moves.reshape(quads.shape)), logits


def refine_detections(locate: Locate, images: Array, found: Objects, box_share: float) -> Objects:
    """Refine a batch's valid rows, a few at a time, so that the cost follows their number and not the padding.

    A score is multiplied by the verdict, so it can only fall. A box takes `box_share` of its move. The rows stay
    in their order.
    """
    boxes = found.quads is None
    size, first = (
        min(_AT_ONCE[boxes], found.valid.shape[1]),
        geometry.box_to_quad(found.boxes) if boxes else found.quads,
    )

    def refine_some(index: Array, done: tuple[Array, Array]) -> tuple[Array, Array]:
        some = refine(locate, images, jax.lax.dynamic_slice_in_dim(first, index * size, size, 1), boxes)
        return jax.tree.map(lambda x, new: jax.lax.dynamic_update_slice_in_dim(x, new, index * size, 1), done, some)

    passes = (found.count.max() + size - 1) // size
    quads, logits = jax.lax.fori_loop(0, passes, refine_some, (first, jnp.zeros_like(found.scores)))
    quads, scores = geometry.clockwise(quads), found.scores * jax.nn.sigmoid(logits)
    if boxes:
        moved = found.boxes + box_share * (geometry.quad_to_box(quads) - found.boxes)
        return dataclasses.replace(found, boxes=moved, scores=scores)
    return dataclasses.replace(found, boxes=geometry.quad_to_box(quads), scores=scores, quads=quads)


def _windows(quads: Array, pixels: float) -> Array:
    """The quads, pushed outwards along their two mean axes, so that even a narrow end has some surroundings."""
    axes = _mix(_CORNERS.T[None, None] / 4, quads)  # [B, N, across and down, 2]
    length = jnp.linalg.norm(axes, axis=-1, keepdims=True)
    return quads + _mix(_CORNERS[None, None], axes * (_MARGIN + pixels / jnp.maximum(length, 1e-3)))


def _footprints(quads: Array, windows: Array) -> Array:
    """[B × N, SIDE, SIDE, 1]: 1 where a patch shows its box and −1 around it, since the margin's share varies."""
    extent = (jnp.ptp(quads, axis=-2) / jnp.maximum(jnp.ptp(windows, axis=-2), 1e-3)).reshape(-1, 2, 1)
    across, down = jnp.unstack(jnp.clip((extent - np.abs(_TICKS)[None, None]) * SIDE, -1, 1), axis=1)
    return jnp.minimum(down[:, :, None], across[:, None])[..., None]


def _in_image(windows: Array, points: Array | np.ndarray) -> Array:
    """Points [B, N, P, 2] of patches, from −1 to 1, as pixels: bilinear between the windows' corners."""
    shares = (1 + points[..., None, :] * _CORNERS[None, None, None]) / 2
    return _mix(shares[..., 0] * shares[..., 1], windows)


def _mix(weights: Array | np.ndarray, vectors: Array) -> Array:
    """[..., P, K] times [..., K, 2], written out since accelerators round the inputs of a matrix product."""
    terms = [vectors[..., k, None, :] * weights[..., k, None] for k in range(vectors.shape[-2])]
    return sum(terms[1:], terms[0])


def _sample(image: Array, points: Array) -> Array:
    """Bilinear samples [N, P, 3] at points [N, P, 2]. The image's edge repeats beyond it."""
    last = np.array([[image.shape[1::-1]]], np.float32) - 1
    points = jnp.clip(points - 0.5, 0, last)
    first = jnp.minimum(jnp.floor(points), last - 1)
    cut = jax.vmap(jax.vmap(lambda corner: jax.lax.dynamic_slice(image, (corner[1], corner[0], 0), (2, 2, 3))))
    around, share = cut(first.astype(jnp.int32)).astype(jnp.float32), points - first
    row = around[:, :, 0] + (around[:, :, 1] - around[:, :, 0]) * share[..., 1, None, None]
    return row[:, :, 0] + (row[:, :, 1] - row[:, :, 0]) * share[..., 0, None]
