"""What the numbers that a head predicts mean.

A slot is one anchor at one cell of one level. Its numbers are an objectness, four for the bounding rectangle as in
YOLOv3, eight corner offsets if the detector predicts quads, and a logit for each class.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_MAX_LOG_SIZE = 8.0


class Outputs(NamedTuple):
    """The numbers of some slots, by meaning."""

    objectness: Array  # [...]
    rectangle: Array  # [..., 4]
    offsets: Array | None  # [..., 4, 2]
    classes: Array  # [..., classes]


class Slots(NamedTuple):
    """Where some slots are, in pixels."""

    centre: Array  # [..., 2], of the cell
    stride: Array  # [..., 1]
    anchor: Array  # [..., 4, 2], about the origin

    @property
    def size(self) -> Array:
        return self.anchor.max(-2) - self.anchor.min(-2)


class Layout(NamedTuple):
    """How the slots of an image are numbered: by level, then row, column and anchor."""

    anchors: np.ndarray  # [levels, anchors per level, 4, 2]
    strides: np.ndarray  # [levels]
    cells: np.ndarray  # [levels, 2], across and down

    @property
    def starts(self) -> np.ndarray:
        """Each level's first slot, and then the number of slots."""
        return np.cumsum([0, *(self.cells.prod(1) * self.anchors.shape[1])])

    def index_of(self, level: Array, cell: Array, anchor: Array) -> Array:
        place = cell[..., 1] * jnp.asarray(self.cells[:, 0])[level] + cell[..., 0]
        return jnp.asarray(self.starts)[level] + place * self.anchors.shape[1] + anchor

    def slots(self, index: Array) -> Slots:
        level = sum((index >= start).astype(jnp.int32) for start in self.starts[:-1]) - 1
        place, anchor = jnp.divmod(index - jnp.asarray(self.starts)[level], self.anchors.shape[1])
        row, column = jnp.divmod(place, jnp.asarray(self.cells[:, 0])[level])
        stride = jnp.asarray(self.strides, jnp.float32)[level][..., None]
        return Slots((jnp.stack([column, row], -1) + 0.5) * stride, stride, jnp.asarray(self.anchors)[level, anchor])


def slot_width(classes: int, quads: bool) -> int:
    return 5 + 8 * quads + classes


def flatten(maps: Sequence[Array], anchors_per_level: int) -> Array:
    """The heads' maps as [B, slots, numbers], in float32."""
    width = maps[0].shape[-1] // anchors_per_level
    return jnp.concatenate([x.reshape(x.shape[0], -1, width) for x in maps], 1).astype(jnp.float32)


def split(raw: Array, quads: bool) -> Outputs:
    offsets = raw[..., 5:13].reshape(*raw.shape[:-1], 4, 2) if quads else None
    return Outputs(raw[..., 0], raw[..., 1:5], offsets, raw[..., slot_width(0, quads) :])


def centre_shift(rectangle: Array, reach: float) -> Array:
    """From the cell's centre to the rectangle's, in cells: at most `reach`, which is a half in YOLOv3."""
    return (2 * jax.nn.sigmoid(rectangle[..., :2]) - 1) * reach


def decode_boxes(rectangle: Array, slots: Slots, reach: float) -> Array:
    centre = slots.centre + centre_shift(rectangle, reach) * slots.stride
    half = slots.size * jnp.exp(jnp.minimum(rectangle[..., 2:], _MAX_LOG_SIZE)) / 2
    return jnp.concatenate([centre - half, centre + half], -1)


def encode_boxes(boxes: Array, slots: Slots) -> Array:
    """The centre's shift in cells and the size's logarithm in anchors."""
    low, high = boxes[..., :2], boxes[..., 2:]
    log_size = jnp.log(jnp.maximum(high - low, 1e-2) / slots.size)
    return jnp.concatenate([((low + high) / 2 - slots.centre) / slots.stride, log_size], -1)


def decode_quads(offsets: Array, slots: Slots) -> Array:
    return slots.centre[..., None, :] + slots.anchor + offsets * slots.size[..., None, :]


def encode_quads(quads: Array, slots: Slots) -> Array:
    """The offsets from the anchor's corners, in units of its width and height."""
    return (quads - slots.centre[..., None, :] - slots.anchor) / slots.size[..., None, :]
