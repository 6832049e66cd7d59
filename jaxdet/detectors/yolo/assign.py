"""Which slots learn which label."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdet.detectors.yolo.coding import Layout
from jaxdet.detectors.yolo.config import LossConfig
from jaxdet.geometry import Objects, box_to_quad, quad_iou

_NEIGHBOURS = np.array([(0, 0)] + [(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1) if x or y])


def assign(labels: Objects, layout: Layout, config: LossConfig) -> tuple[Array, Array]:
    """For one image's M labels, candidate slots [M, K] and whether each is taken [M, K].

    A label takes the anchors most like it, at the cells near its centre. Where labels want the same slot, the one
    that fits it better has it. Padding takes none.
    """
    per_level = layout.anchors.shape[1]
    centres = (labels.boxes[:, :2] + labels.boxes[:, 2:]) / 2
    quads = box_to_quad(labels.boxes) if labels.quads is None else labels.quads
    likeness = quad_iou(quads - (quads.min(1) + quads.max(1))[:, None] / 2, layout.anchors.reshape(-1, 4, 2))
    # A sort, since `top_k` would gather a batch that is sharded over several devices.
    anchor = jnp.argsort(-likeness, stable=True)[:, : config.anchors_per_label]
    likeness = jnp.take_along_axis(likeness, anchor, 1)
    level, anchor = jnp.divmod(anchor[..., None], per_level)  # [M, anchors, 1]

    neighbours = _NEIGHBOURS if config.radius > 0.5 else _NEIGHBOURS[:1]
    limit = jnp.asarray(layout.cells)[level]
    position = centres[:, None, None] / jnp.asarray(layout.strides)[level][..., None]
    cell = jnp.clip(position.astype(jnp.int32), 0, limit - 1) + neighbours[None, None]  # [M, anchors, cells, 2]
    distance = jnp.linalg.norm(cell + 0.5 - position, axis=-1)
    near = (distance < config.radius).at[..., 0].set(True) & ((cell >= 0) & (cell < limit)).all(-1)
    wanted = (near & labels.valid[:, None, None]).reshape(len(centres), -1)

    index = jnp.where(wanted, layout.index_of(level, cell, anchor).reshape(wanted.shape), 0)
    misfit = jnp.where(wanted, (distance / 2 - likeness[..., None]).reshape(wanted.shape), jnp.inf)
    least = jnp.full(layout.starts[-1], jnp.inf).at[index].min(misfit)
    return index, wanted & (misfit <= least[index])
