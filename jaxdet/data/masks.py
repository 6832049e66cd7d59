"""An object's mask as an outline, as COCO's run lengths, and as a patch that is stretched over its box.

Nothing here makes an array of the image's size, so masks cost the same in a huge image as in a small one.
"""

from typing import Any

import cv2
import numpy as np
from pycocotools import mask as coco

from jaxdet.data.records import Outline, Record

PATCH_SIDE = 28
_FINE_SIDE = 4 * PATCH_SIDE  # a patch is averaged from a bitmap of this side
_REACH = 8  # frames beyond a frame at which corners are held, since pycocotools walks along every edge

RunLengths = dict[str, Any]  # {"size": [height, width], "counts": str}


def run_lengths(outline: Outline, size: tuple[int, int]) -> RunLengths:
    """An outline in an image of this height and width, as pycocotools draws it. Several polygons are united."""
    if isinstance(outline, dict):
        return _as_text(outline)
    extent = np.array(size[::-1])
    held = [np.clip(polygon, -_REACH * extent, (_REACH + 1) * extent) for polygon in outline if len(polygon) > 2]
    if not held:
        return _compress([size[0] * size[1]], size)
    return _as_text(coco.merge(coco.frPyObjects([polygon.ravel().tolist() for polygon in held], *size)))


def label_run_lengths(record: Record) -> list[RunLengths]:
    """Each label's mask in its image. A label with no outline has its quad."""
    return [run_lengths(outline, record.size) for outline in _outlines(record)]


def label_patches(record: Record) -> np.ndarray:
    """[N, S, S]: the share of each cell of a label's box that its mask covers, or its quad if the mask covers none."""
    labels = record.labels
    patches = np.zeros((len(labels.boxes), PATCH_SIDE, PATCH_SIDE), np.float32)
    for i, (outline, box) in enumerate(zip(_outlines(record), labels.boxes.astype(float), strict=True)):
        fine = _runs_in_box(outline, box) if isinstance(outline, dict) else _polygons_in_box(outline, box)
        if not fine.any():
            fine = _polygons_in_box((labels.quads[i],), box)
        patches[i] = cv2.resize(fine.astype(np.float32), patches.shape[1:], interpolation=cv2.INTER_AREA)
    return patches


def reframe(patches: np.ndarray, boxes: np.ndarray, new_boxes: np.ndarray) -> np.ndarray:
    """The same masks [..., S, S] over other boxes [..., 4]. They are 0 outside their old ones."""
    result, changed = np.array(patches, np.float32), np.asarray(boxes != new_boxes).any(-1)
    old, new, side = np.asarray(boxes)[changed], np.asarray(new_boxes)[changed], result.shape[-1]
    centres = new[:, :2, None] + (new[:, 2:] - new[:, :2])[..., None] * (np.arange(side) + 0.5) / side
    weights = _bilinear(centres, old[:, :2, None], old[:, 2:, None], side)
    result[changed] = weights[:, 1] @ result[changed] @ weights[:, 0].swapaxes(1, 2)
    return result


def paste(patch: np.ndarray, box: np.ndarray, size: tuple[int, int]) -> RunLengths:
    """The pixels of an image whose centres are in the box, and where the patch, sampled bilinearly, reaches 0.5."""
    patch, box = np.asarray(patch, np.float32), np.asarray(box, float)
    left, top, right, bottom = np.clip(np.ceil(box - 0.5), 0, 2 * size[::-1]).astype(int)
    across = _bilinear(np.arange(left, right) + 0.5, box[0], box[2], patch.shape[1])
    down = _bilinear(np.arange(top, bottom) + 0.5, box[1], box[3], patch.shape[0])
    columns, rows = np.nonzero(np.diff(across @ patch.T @ down.T >= 0.5, prepend=False, append=False))
    # A run that ends at the foot of a column and one that starts at the head of the next are one.
    edges, repeats = np.unique((left + columns) * size[0] + top + rows, return_counts=True)
    area = size[0] * size[1]
    return _compress(np.diff(edges[(repeats == 1) & (edges < area)], prepend=0, append=area).tolist(), size)


def _outlines(record: Record) -> list[Outline]:
    quads = record.labels.quads
    return [outline or (quad,) for outline, quad in zip(record.outlines or [None] * len(quads), quads, strict=True)]


def _bilinear(points: np.ndarray, start: Any, stop: Any, cells: int) -> np.ndarray:
    """[..., cells]: each cell's weight at the points. The outer cells reach to `start` and `stop`, and no farther."""
    share = (points - start) / np.maximum(stop - start, 1e-9)
    place = np.clip(share * cells - 0.5, 0, cells - 1)[..., None]
    weights = np.maximum(1 - np.abs(place - np.arange(cells)), 0) * ((share >= 0) & (share <= 1))[..., None]
    return weights.astype(np.float32)


def _polygons_in_box(polygons: tuple[np.ndarray, ...], box: np.ndarray) -> np.ndarray:
    zoom = _FINE_SIDE / np.maximum(box[2:] - box[:2], 1e-9)
    return coco.decode(run_lengths(tuple((polygon - box[:2]) * zoom for polygon in polygons), (_FINE_SIDE,) * 2))


def _runs_in_box(runs: RunLengths, box: np.ndarray) -> np.ndarray:
    height, width = runs["size"]
    centres = (np.arange(_FINE_SIDE) + 0.5) / _FINE_SIDE
    x, y = np.floor(box[:2, None] + (box[2:] - box[:2])[:, None] * centres).astype(np.int64)
    run = np.searchsorted(_counts(_as_text(runs)["counts"]).cumsum(), x[:, None] * height + y, "right")
    return ((run % 2 == 1) & ((x >= 0) & (x < width))[:, None] & (y >= 0) & (y < height)).T


def _counts(text: str) -> np.ndarray:
    """The lengths in COCO's text, which pycocotools gives only as a whole bitmap.

    A character holds five bits and a flag for more. A number is signed, and from the fourth on it is the difference
    from the last but one.
    """
    codes = np.frombuffer(text.encode(), np.uint8).astype(np.int64) - 48
    lasts = np.flatnonzero(codes & 32 == 0)
    lengths = np.diff(lasts, prepend=-1)
    firsts = lasts + 1 - lengths
    digits = (codes & 31) << 5 * (np.arange(len(codes)) - firsts.repeat(lengths))
    counts = np.add.reduceat(digits, firsts) - ((codes[lasts] >> 4 & 1) << 5 * lengths)
    counts[1::2], counts[2::2] = counts[1::2].cumsum(), counts[2::2].cumsum()
    return counts


def _compress(counts: list[int], size: tuple[int, int]) -> RunLengths:
    return _as_text(coco.frPyObjects({"size": list(size), "counts": counts}, *size))


def _as_text(runs: RunLengths) -> RunLengths:
    counts = runs["counts"]
    return {"size": list(map(int, runs["size"])), "counts": counts if isinstance(counts, str) else counts.decode()}
