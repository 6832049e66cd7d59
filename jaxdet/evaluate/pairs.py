"""The overlapping pairs among many boxes, quads or masks, in bounded memory."""

import jax
import numpy as np
from pycocotools import mask as coco

from jaxdet import geometry
from jaxdet.geometry.arrays import ratio

PAIRS_PER_CHUNK = 8192

_box_iou, _quad_iou = jax.jit(geometry.paired_box_iou), jax.jit(geometry.paired_quad_iou)

Pairs = tuple[np.ndarray, np.ndarray, np.ndarray]


def overlapping_pairs(
    shapes: np.ndarray,
    groups: np.ndarray,
    others: np.ndarray,
    other_groups: np.ndarray,
    min_iou: float | np.floating,
    crowds: bool = False,
) -> Pairs:
    """Indices into `shapes` and `others`, and the IoU, of the pairs that share a group and reach a positive IoU.

    If the others are `crowds`, the share of a shape that lies in one stands for their IoU.
    """
    paired_iou = _share_inside if crowds else _quad_iou if shapes.ndim == 3 else _box_iou
    order, first, last = _candidates(shapes, groups, others, other_groups)
    # Pairs are numbered shape by shape, and only one chunk of them exists at a time.
    ends, total = np.cumsum(last - first), int((last - first).sum())
    chunks = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0, np.float32))]
    for start in range(0, total, PAIRS_PER_CHUNK):
        pairs = np.minimum(np.arange(start, start + PAIRS_PER_CHUNK), total - 1)
        rows = np.searchsorted(ends, pairs, "right")
        columns = order[last[rows] - (ends[rows] - pairs)]
        iou = np.asarray(paired_iou(shapes.take(rows, 0), others.take(columns, 0)))
        close = np.flatnonzero(iou[: total - start] >= min_iou)
        chunks.append((rows[close], columns[close], iou[close]))
    rows, columns, iou = map(np.concatenate, zip(*chunks, strict=True))
    return rows, columns, iou


def overlapping_masks(
    masks: np.ndarray,
    groups: np.ndarray,
    others: np.ndarray,
    other_groups: np.ndarray,
    min_iou: float | np.floating,
    crowds: bool = False,
) -> Pairs:
    """`overlapping_pairs` for run lengths."""
    members, other_members = _members(groups), _members(other_groups)
    chunks = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0, np.float32))]
    for group in members.keys() & other_members.keys():
        rows, columns = members[group], other_members[group]
        iou = coco.iou(list(masks[rows]), list(others[columns]), [crowds] * len(columns)).astype(np.float32)
        row, column = np.nonzero(iou >= min_iou)
        chunks.append((rows[row], columns[column], iou[row, column]))
    rows, columns, iou = map(np.concatenate, zip(*chunks, strict=True))
    return rows, columns, iou


def _members(groups: np.ndarray) -> dict[int, np.ndarray]:
    order = np.argsort(groups, kind="stable")
    names, starts = np.unique(groups[order], return_index=True)
    return dict(zip(names.tolist(), np.split(order, starts)[1:], strict=True))


@jax.jit
def _share_inside(shapes: jax.Array, others: jax.Array) -> jax.Array:
    if shapes.ndim == 3:
        return ratio(geometry.paired_quad_intersection(shapes, others), geometry.quad_area(shapes))
    return ratio(geometry.paired_box_intersection(shapes, others), geometry.box_area(shapes))


def _candidates(
    shapes: np.ndarray, groups: np.ndarray, others: np.ndarray, other_groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """An order of `others`, and for each shape the range in it of those of its group that may reach it along x."""
    (left, right), (other_left, other_right) = _spans(shapes), _spans(others)
    widest = np.zeros(1 + max(groups.max(initial=0), other_groups.max(initial=0)))
    np.maximum.at(widest, other_groups, other_right - other_left)
    keys = other_groups + 1j * other_left  # complex numbers sort by their real part first
    order = np.argsort(keys)
    first, last = (np.searchsorted(keys[order], groups + 1j * x) for x in (left - widest[groups], right))
    return order, first, last


def _spans(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    xs = np.nan_to_num(shapes[:, :, 0] if shapes.ndim == 3 else shapes[:, ::2]).astype(np.float64)
    return xs.min(1), xs.max(1)
