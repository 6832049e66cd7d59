"""Which label each detection takes, by COCO's greedy rule, at ten IoU thresholds."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax
import numpy as np

from jaxdet.geometry import Objects, paired_box_iou, paired_quad_iou

# In the precision of the IoU, so that an overlap of exactly 13/20 reaches 0.65.
IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10).astype(np.float32)
PAIRS_PER_CHUNK = 8192

_box_iou, _quad_iou = jax.jit(paired_box_iou), jax.jit(paired_quad_iou)


@dataclass(frozen=True)
class Matches:
    """The fate of the D detections in a set of images, best score first.

    A class that has no label in any image cannot be scored, so its detections are left out.
    """

    class_names: tuple[str, ...]
    label_counts: np.ndarray  # [images, classes]
    images: np.ndarray  # [D], indices of the images
    rows: np.ndarray  # [D], indices into that image's detections
    classes: np.ndarray  # [D]
    scores: np.ndarray  # [D]
    hits: np.ndarray  # [thresholds, D], whether the detection took a label
    label_rows: np.ndarray  # [D], the image's label that it took at IoU 0.5, or -1 for none
    ious: np.ndarray  # [D], with that label, or 0 for none
    corner_errors: np.ndarray | None  # [D], in pixels from that label, or 0 for none; None for boxes
    centre_errors: np.ndarray | None  # [D], likewise


@dataclass(frozen=True)
class _Table:
    """The objects of all images in one list."""

    images: np.ndarray
    rows: np.ndarray
    classes: np.ndarray
    scores: np.ndarray
    shapes: np.ndarray  # boxes or quads

    def take(self, index: np.ndarray) -> "_Table":
        return _Table(*(field[index] for field in vars(self).values()))


def match(labels: Sequence[Objects], detections: Sequence[Objects], class_names: Sequence[str]) -> Matches:
    """Match unpadded detections to labels, image by image: as quads if the detections have them, else as boxes."""
    if len(labels) != len(detections):
        raise ValueError(f"there are labels for {len(labels)} images, but detections for {len(detections)}")
    as_quads = any(objects.quads is not None for objects in detections)
    truth, found = _flatten(labels, as_quads), _flatten(detections, as_quads)
    label_counts = np.zeros((len(labels), len(class_names)), int)
    np.add.at(label_counts, (truth.images, truth.classes), 1)

    best_first = np.argsort(-found.scores, kind="stable")
    found = found.take(best_first[np.isin(found.classes[best_first], truth.classes)])
    detection, label, iou = _close_pairs(found, truth, len(class_names))
    pair, threshold = np.nonzero(_greedy_choice(detection, label, iou))
    hits = np.zeros((len(IOU_THRESHOLDS), len(found.scores)), bool)
    hits[threshold, detection[pair]] = True

    at_half = pair[threshold == 0]
    detection, label = detection[at_half], label[at_half]
    ious, corner_errors, centre_errors = np.zeros((3, len(found.scores)))
    label_rows = np.full(len(found.scores), -1)
    label_rows[detection], ious[detection] = truth.rows[label], iou[at_half]
    if as_quads:
        corner_errors[detection], centre_errors[detection] = _quad_errors(found.shapes[detection], truth.shapes[label])
    errors = (corner_errors, centre_errors) if as_quads else (None, None)
    identity = found.images, found.rows, found.classes, found.scores
    return Matches(tuple(class_names), label_counts, *identity, hits, label_rows, ious, *errors)


def _flatten(images: Sequence[Objects], as_quads: bool) -> _Table:
    parts = [Objects.from_quads([], []), *images]  # the empty one gives shapes and types to an empty set
    return _Table(
        np.repeat(np.arange(len(images)), np.array([len(objects.scores) for objects in images], int)),
        np.concatenate([np.arange(len(objects.scores)) for objects in parts]),
        np.concatenate([objects.classes for objects in parts]),
        np.concatenate([objects.scores for objects in parts], dtype=np.float64),
        np.concatenate([objects.quads if as_quads else objects.boxes for objects in parts], dtype=np.float32),
    )


def _close_pairs(found: _Table, truth: _Table, class_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Detection, label and IoU of the pairs that could match, by detection and then by falling IoU."""
    paired_iou = _quad_iou if found.shapes.ndim == 3 else _box_iou
    label_groups = truth.images * class_count + truth.classes
    by_group = np.argsort(label_groups, kind="stable")
    groups = found.images * class_count + found.classes
    first, last = (np.searchsorted(label_groups[by_group], groups, side) for side in ("left", "right"))
    # Pairs are numbered detection by detection, and only one chunk of them exists at a time.
    ends, total = np.cumsum(last - first), int((last - first).sum())
    chunks = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0, np.float32))]
    for start in range(0, total, PAIRS_PER_CHUNK):
        pairs = np.minimum(np.arange(start, start + PAIRS_PER_CHUNK), total - 1)
        detection = np.searchsorted(ends, pairs, "right")
        label = by_group[last[detection] - (ends[detection] - pairs)]
        iou = np.asarray(paired_iou(found.shapes.take(detection, 0), truth.shapes.take(label, 0)))
        close = np.flatnonzero(iou[: total - start] >= IOU_THRESHOLDS[0])
        chunks.append((detection[close], label[close], iou[close]))
    detection, label, iou = map(np.concatenate, zip(*chunks, strict=True))
    order = np.lexsort((-iou, detection))
    return detection[order], label[order], iou[order]


def _greedy_choice(detection: np.ndarray, label: np.ndarray, iou: np.ndarray) -> np.ndarray:
    """[pairs, thresholds]: a pair is chosen, in the order given, where both of its members are still free."""
    # One bit per threshold lets a single pass serve all ten.
    reached = (1 << np.searchsorted(IOU_THRESHOLDS, iou, "right")) - 1
    busy_detections, busy_labels = [0] * (detection.max(initial=0) + 1), [0] * (label.max(initial=0) + 1)
    chosen = []
    for row, column, bits in zip(detection.tolist(), label.tolist(), reached.tolist(), strict=True):
        free = bits & ~(busy_detections[row] | busy_labels[column])
        busy_detections[row] |= free
        busy_labels[column] |= free
        chosen.append(free)
    return np.array(chosen, np.int16)[:, None] & (1 << np.arange(len(IOU_THRESHOLDS), dtype=np.int16)) > 0


def _quad_errors(quads: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean corner distance, under the best start corner and winding, and the distance between the corners' means."""
    offsets = quads[:, :, None].astype(np.float64) - labels[:, None]  # [pairs, corner, label's corner, 2]
    corner = np.arange(4)
    orders = np.array([(start + step * corner) % 4 for start in corner for step in (1, -1)])
    corner_errors = np.linalg.norm(offsets, axis=-1)[:, orders, corner].mean(-1).min(-1)
    return corner_errors, np.linalg.norm(offsets.mean((1, 2)), axis=-1)
