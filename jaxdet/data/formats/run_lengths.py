"""Masks as run lengths. They are checked here, since pycocotools trusts them with its memory."""

from typing import Any

import numpy as np
from pycocotools import mask as coco_masks

from jaxdet.data.formats import json_values, shapes
from jaxdet.data.formats.sizes import stated_size
from jaxdet.data.images import MAX_PIXELS


def checked_run_lengths(segmentation: dict[str, Any]) -> dict[str, Any]:
    """COCO's `size` and `counts`, compressed or not, in the compressed form."""
    sides, counts = json_values.listed(segmentation.get("size"), "`size`"), segmentation.get("counts")
    height, width = stated_size(*sides) if len(sides) == 2 else (0, 0)
    if not 0 < height * width <= MAX_PIXELS:
        raise ValueError("run lengths need the image's height and width as their `size`")
    runs = _expand(counts) if isinstance(counts, str) else np.array(json_values.numbers(counts, "`counts`"))
    if not 0 <= runs.min(initial=0) <= runs.max(initial=0) <= MAX_PIXELS or runs.astype(int).sum() != height * width:
        raise ValueError(f"the run lengths do not add up to {width}×{height} pixels")
    if not isinstance(counts, str):
        plain: Any = {"size": [height, width], "counts": runs.astype(int).tolist()}
        counts = coco_masks.frPyObjects(plain, height, width)["counts"].decode()
    return {"size": [height, width], "counts": counts}


def from_bitmap(bitmap: np.ndarray, left: int, top: int, size: tuple[int, int]) -> dict[str, Any]:
    """A mask that fills only a box of an image of this height and width."""
    inside = bitmap[max(-top, 0) : max(size[0] - top, 0), max(-left, 0) : max(size[1] - left, 0)]
    columns, rows = np.nonzero(np.diff(inside.T, prepend=False, append=False))
    edges = (columns + max(left, 0)) * size[0] + rows + max(top, 0)
    return checked_run_lengths({"size": list(size), "counts": np.diff([0, *edges, size[0] * size[1]]).tolist()})


def bounds(run_lengths: dict[str, Any]) -> shapes.Quad:
    """The corners of the box around a mask."""
    x, y, width, height = coco_masks.toBbox(run_lengths).tolist()  # type: ignore[arg-type]
    return shapes.box_corners(x, y, x + width, y + height)


def extreme_points(run_lengths: dict[str, Any]) -> np.ndarray:
    """Pixel corners, [N, 2], with the same convex hull as the mask, found without drawing it."""
    height, counts = run_lengths["size"][0], run_lengths["counts"]
    edges = _expand(counts if isinstance(counts, str) else counts.decode()).cumsum()
    spans = edges[: len(edges) // 2 * 2].reshape(-1, 2)
    first, last = (spans[spans[:, 1] > spans[:, 0]] - [0, 1]).T
    wraps = first // height < last // height  # such a run also reaches a column's bottom, and the top of the next
    bottoms, tops = (first[wraps] // height + 1) * height - 1, last[wraps] // height * height
    x, y = np.divmod(np.concatenate([first, last, bottoms, bottoms + 1, tops - 1, tops]), height)
    return (np.stack([x, y], 1)[:, None] + [[0, 0], [1, 0], [0, 1], [1, 1]]).reshape(-1, 2).astype(np.float32)


def _expand(counts: str) -> np.ndarray:
    """Each number has five bits a character, the lowest first; from the fourth, it is a change from two before."""
    codes = np.frombuffer(counts.encode(errors="replace"), np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero(codes < 32) + 1
    lengths = np.diff(ends, prepend=0)
    if not len(ends) or ends[-1] != len(codes) or codes.min() < 0 or codes.max() > 63 or lengths.max() > 6:
        raise ValueError("`counts` is not COCO's compressed run lengths")
    shifts = 5 * (np.arange(len(codes)) - np.repeat(ends - lengths, lengths))
    runs = np.add.reduceat((codes & 31) << shifts, ends - lengths) - ((codes[ends - 1] >> 4) << 5 * lengths)
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return runs
