"""Boxes as moves from an anchor or a proposal: of the centre, in its sides, and of the sides, in logarithms."""

import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxdet import geometry
from jaxdet.detectors.rcnn.config import RcnnLossConfig

# What an output of 1 stands for. A proposal needs smaller moves than an anchor.
ANCHOR_GAINS, PROPOSAL_GAINS = (0.25, 0.5), (0.1, 0.2)

_LARGEST_GROWTH = float(np.log(1000 / 16))
_LEAST_SIDE = 0.5  # pixels
_SMOOTH_BELOW = 1 / 9


def centres_and_sides(boxes: Array) -> tuple[Array, Array]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2, jnp.maximum(boxes[..., 2:] - boxes[..., :2], _LEAST_SIDE)


def around(centres: Array, sides: Array) -> Array:
    return jnp.concatenate([centres - sides / 2, centres + sides / 2], -1)


def size_of(boxes: Array) -> Array:
    """The side of a square of the same area."""
    return jnp.sqrt(geometry.box_area(boxes))


def decode(moves: Array, references: Array, gains: tuple[float, float]) -> Array:
    centres, sides = centres_and_sides(references)
    growth = jnp.clip(gains[1] * moves[..., 2:], -_LARGEST_GROWTH, _LARGEST_GROWTH)
    return around(centres + gains[0] * moves[..., :2] * sides, sides * jnp.exp(growth))


def encode(boxes: Array, references: Array, gains: tuple[float, float]) -> Array:
    (centres, sides), (old_centres, old_sides) = centres_and_sides(boxes), centres_and_sides(references)
    return jnp.concatenate([(centres - old_centres) / old_sides / gains[0], jnp.log(sides / old_sides) / gains[1]], -1)


def position_loss(
    moves: Array, references: Array, true_boxes: Array, gains: tuple[float, float], config: RcnnLossConfig
) -> Array:
    if config.position == "giou":
        return 1 - geometry.paired_box_giou(decode(moves, references, gains), true_boxes)
    return optax.huber_loss(moves, encode(true_boxes, references, gains), delta=_SMOOTH_BELOW).sum(-1) / _SMOOTH_BELOW
