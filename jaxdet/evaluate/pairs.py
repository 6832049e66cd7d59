"""The overlapping pairs among many boxes or quads, in bounded memory."""

import jax
import numpy as np

from jaxdet.geometry import paired_box_iou, paired_quad_iou

PAIRS_PER_CHUNK = 8192

_box_iou, _quad_iou = jax.jit(paired_box_iou), jax.jit(paired_quad_iou)


def overlapping_pairs(
    shapes: np.ndarray, groups: np.ndarray, others: np.ndarray, other_groups: np.ndarray, min_iou: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Indices into `shapes` and `others`, and the IoU, of the pairs that share a group and reach a positive IoU."""
    paired_iou = _quad_iou if shapes.ndim == 3 else _box_iou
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
