"""Patches moved from box to box under `jit`, for the seams of tiles and for the SavedModel."""

import jax.numpy as jnp
from jax import Array


def reframe(patches: Array, boxes: Array, new_boxes: Array) -> Array:
    """`data.masks.reframe`: the same masks [..., S, S] over other boxes [..., 4], and 0 outside their old ones."""
    side = patches.shape[-1]
    cells = jnp.arange(side).reshape(*(1,) * boxes.ndim, side)
    start, stop, new_start, new_stop = (x[..., None] for box in (boxes, new_boxes) for x in jnp.split(box, 2, -1))
    share = (new_start - start + (new_stop - new_start) * (cells + 0.5) / side) / jnp.maximum(stop - start, 1e-9)
    place = jnp.clip(share * side - 0.5, 0, side - 1)[..., None]
    weights = jnp.maximum(1 - abs(place - cells[..., None, :]), 0) * ((share >= 0) & (share <= 1))[..., None]
    moved = jnp.einsum(
        "...yi,...ij,...xj->...yx", weights[..., 1, :, :], patches, weights[..., 0, :, :], precision="highest"
    )
    return jnp.where((boxes == new_boxes).all(-1)[..., None, None], patches, moved)
