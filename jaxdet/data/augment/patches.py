"""Labels with masks in a random view."""

import cv2
import numpy as np

from jaxdet.data.augment.warp import LEAST_VISIBLE
from jaxdet.data.letterbox import Size
from jaxdet.geometry import Objects

_PROBE_SIDE = 64  # cells over which a warped mask is measured
_EDGE = 0.35  # of a patch's peak; at a half, a box would lose the tips of wings and corners
_BOX_CORNERS = [[0, 1], [2, 1], [2, 3], [0, 3]]


def warp_masked_labels(labels: Objects, matrix: np.ndarray, view: Size, boxes_only: bool = False) -> Objects:
    """The labels that the view shows, each with a box that is tight on the part of its mask in view."""
    linear, offset, window = matrix[:, :2], matrix[:, 2], np.array(view[::-1])
    sides = labels.boxes[:, 2:] - labels.boxes[:, :2]
    centres, reach = (labels.boxes[:, :2] + sides / 2) @ linear.T + offset, sides @ np.abs(linear.T) / 2
    boxes = np.concatenate([np.maximum(centres - reach, 0), np.minimum(centres + reach, window)], 1)
    rows = np.flatnonzero(((boxes[:, 2:] > boxes[:, :2]) & (sides > 0)).all(1))
    boxes, sources, patches = boxes[rows], labels.boxes[rows], labels.patches[rows]
    inverse = cv2.invertAffineTransform(matrix)

    probes = _resample(patches, sources, inverse, boxes, _PROBE_SIDE)
    cells = (boxes[:, 2:] - boxes[:, :2]) / _PROBE_SIDE
    whole = patches.mean((1, 2)) * sides[rows].prod(1) * abs(np.linalg.det(linear))
    shown = probes.sum((1, 2)) * cells.prod(1) > LEAST_VISIBLE * np.minimum(whole, window.prod())
    solid = probes > _EDGE * patches.max((1, 2), keepdims=True)
    spans = np.array([cv2.boundingRect(mask) for mask in solid.view(np.uint8)]).reshape(-1, 4)
    if np.count_nonzero(linear) == 2:  # neither turned nor sheared, so an uncut box is exact as it is
        spans[(np.abs(centres - window / 2) + reach <= window / 2).all(1)[rows]] = 0, 0, _PROBE_SIDE, _PROBE_SIDE
    starts = boxes[:, :2] + spans[:, :2] * cells
    shown &= spans[:, 2] > 0
    rows, boxes = rows[shown], np.concatenate([starts, starts + spans[:, 2:] * cells], 1)[shown].astype(np.float32)

    quads = boxes[:, _BOX_CORNERS] if boxes_only else (labels.quads[rows] @ linear.T + offset).astype(np.float32)
    patches = _resample(patches[shown], sources[shown], inverse, boxes, patches.shape[-1])
    return Objects(boxes, labels.scores[rows], labels.classes[rows], labels.valid[rows], quads, patches)


def _resample(
    patches: np.ndarray, sources: np.ndarray, inverse: np.ndarray, boxes: np.ndarray, side: int
) -> np.ndarray:
    """Patches over an image's boxes `sources`, as ones over a view's `boxes`. `inverse` maps view to image."""
    cells, density = (boxes[:, 2:] - boxes[:, :2]) / side, patches.shape[-1] / (sources[:, 2:] - sources[:, :2])
    first = (boxes[:, :2] + cells / 2) @ inverse[:, :2].T + inverse[:, 2]
    maps = np.empty((len(boxes), 2, 3))
    maps[..., :2] = density[:, :, None] * inverse[:, :2] * cells[:, None]
    maps[..., 2] = density * (first - sources[:, :2]) - 0.5
    result = np.empty((len(boxes), side, side), np.float32)
    for patch, cell_map, target in zip(patches, maps, result, strict=True):
        cv2.warpAffine(patch, cell_map, (side, side), target, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return result
