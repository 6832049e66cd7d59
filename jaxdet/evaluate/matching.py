"""Which label each detection takes, by COCO's greedy rule, at ten IoU thresholds and for three sizes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from jaxdet.data.records import Record
from jaxdet.evaluate.pairs import overlapping_masks, overlapping_pairs
from jaxdet.evaluate.tables import Shape, Table, detection_table, flatten, label_table
from jaxdet.geometry import Objects

# In the precision of the IoU, so that an overlap of exactly 13/20 reaches 0.65.
IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10).astype(np.float32)
# COCO's ranges of area, in square pixels. Like it, they count an object on a boundary on both sides.
SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}

_RANGES = np.array([(0, np.inf), *SIZES.values()])
# A bit for each range and threshold lets a single pass serve them all.
_BITS = 1 << np.arange(len(_RANGES) * len(IOU_THRESHOLDS), dtype=np.int64).reshape(len(_RANGES), -1)


class Tally(NamedTuple):
    """What average precision needs, for the objects of one range of sizes."""

    label_counts: np.ndarray  # [classes]
    hits: np.ndarray  # [thresholds, D], whether the detection took a label that counts
    ignored: np.ndarray  # [thresholds, D], whether it is neither a hit nor a false alarm


@dataclass(frozen=True)
class Matches:
    """The fate of the D detections in a set of images, best score first.

    A class that has no label in any image cannot be scored, so its detections are left out. Difficult labels
    and crowds are in no count, and a detection that finds only one of them is ignored.
    """

    class_names: tuple[str, ...]
    label_counts: np.ndarray  # [images, classes]
    images: np.ndarray  # [D], indices of the images
    rows: np.ndarray  # [D], indices into that image's detections
    classes: np.ndarray  # [D]
    scores: np.ndarray  # [D]
    hits: np.ndarray  # [thresholds, D], whether the detection took a label
    ignored: np.ndarray  # [thresholds, D], whether it found a difficult label or a crowd instead
    by_size: dict[str, Tally]  # for each of SIZES, with the labels of other sizes ignored too
    label_rows: np.ndarray  # [D], the image's label that it took at IoU 0.5, or -1 for none
    ious: np.ndarray  # [D], with that label, or 0 for none
    corner_errors: np.ndarray | None  # [D], in pixels from that label, or 0 for none; None but for quads
    centre_errors: np.ndarray | None  # [D], likewise
    shape: Shape = "box"  # what was compared
    of_boxes: "Matches | None" = None  # beside a match of masks, that of the same detections' boxes


def match(
    labels: Sequence[Objects],
    detections: Sequence[Objects],
    class_names: Sequence[str],
    difficult: Sequence[np.ndarray | None] | None = None,
) -> Matches:
    """Match unpadded detections to labels, image by image: as quads if the detections have them, else as boxes.

    `difficult` has each image's `Record.difficult`.
    """
    if len(labels) != len(detections):
        raise ValueError(f"there are labels for {len(labels)} images, but detections for {len(detections)}")
    shape: Shape = "quad" if any(objects.quads is not None for objects in detections) else "box"
    truth = flatten(labels, shape).flagged(difficult or [None] * len(labels))
    return _match(truth, flatten(detections, shape), len(labels), class_names, shape)


def match_records(
    records: Sequence[Record], detections: Sequence[Objects], class_names: Sequence[str], shape: Shape
) -> Matches:
    """Like `match`, with the records' outlines and crowds. A match of masks comes with one of boxes."""

    def by(compared: Shape) -> Matches:
        truth, found = label_table(records, compared, shape == "mask"), detection_table(records, detections, compared)
        return _match(truth, found, len(records), class_names, compared)

    return replace(by(shape), of_boxes=by("box") if shape == "mask" else None)


def in_ranges(areas: np.ndarray) -> np.ndarray:
    """[ranges, N]: whether each area is in each range. The first range holds everything, and `SIZES` follow."""
    return (_RANGES[:, :1] <= areas) & (areas <= _RANGES[:, 1:])


def _match(truth: Table, found: Table, images: int, class_names: Sequence[str], shape: Shape) -> Matches:
    ordinary, as_quads = truth.ordinary, shape == "quad"
    label_counts = np.zeros((images, len(class_names)), int)
    np.add.at(label_counts, (truth.images, truth.classes), ordinary)

    best_first = np.argsort(-found.scores, kind="stable")
    found = found.take(best_first[np.isin(found.classes[best_first], truth.classes[ordinary])])
    detection, label, iou = _close_pairs(found, truth, len(class_names))
    counted = in_ranges(truth.areas) & ordinary
    taken, excused = _greedy_choice(detection, label, iou, counted, ordinary)
    tallies = []
    for bits, labels_inside, inside in zip(_BITS, counted, in_ranges(found.areas), strict=True):
        hits, ignored = (_unpack(choices, bits, detection, len(found.scores)) for choices in (taken, excused))
        counts = np.bincount(truth.classes[labels_inside], minlength=len(class_names))
        tallies.append(Tally(counts, hits, ignored | ~(hits | inside)))

    at_half = taken & _BITS[0, 0] > 0
    detection, label = detection[at_half], label[at_half]
    ious, corner_errors, centre_errors = np.zeros((3, len(found.scores)))
    label_rows = np.full(len(found.scores), -1)
    label_rows[detection], ious[detection] = truth.rows[label], iou[at_half]
    if as_quads:
        corner_errors[detection], centre_errors[detection] = _quad_errors(found.shapes[detection], truth.shapes[label])
    errors = (corner_errors, centre_errors) if as_quads else (None, None)
    identity = found.images, found.rows, found.classes, found.scores
    fates = tallies[0].hits, tallies[0].ignored, dict(zip(SIZES, tallies[1:], strict=True))
    return Matches(tuple(class_names), label_counts, *identity, *fates, label_rows, ious, errors[0], errors[1], shape)


def _close_pairs(found: Table, truth: Table, class_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Detection, label and IoU of the pairs that could match, by detection and then by falling IoU."""
    groups, label_groups = (table.images * class_count + table.classes for table in (found, truth))
    search, parts = overlapping_masks if truth.shapes.ndim == 1 else overlapping_pairs, []
    for crowds in False, True:
        kind = np.flatnonzero(truth.crowd == crowds)
        own, other, iou = search(
            found.shapes, groups, truth.shapes[kind], label_groups[kind], IOU_THRESHOLDS[0], crowds
        )
        parts.append((own, kind[other], iou))
    detection, label, iou = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((label, -iou, detection))
    return detection[order], label[order], iou[order]


def _greedy_choice(
    detection: np.ndarray, label: np.ndarray, iou: np.ndarray, counted: np.ndarray, ordinary: np.ndarray
) -> np.ndarray:
    """[2, pairs], as `_BITS`: where a pair is chosen with a label that counts, and with one that does not.

    A pair is chosen, in the order given, where both of its members are still free. A detection tries the labels that
    count before the others. A difficult label or a crowd is always free, as in Pascal VOC, DOTA and COCO.
    """
    reached = np.append(0, _BITS.sum(0).cumsum())[np.searchsorted(IOU_THRESHOLDS, iou, "right")]
    counts = (_BITS.sum(1) @ counted)[label]
    order = np.argsort(np.tile(detection, 2), kind="stable")
    offers = np.stack([np.tile(detection, 2), np.tile(label, 2), np.append(reached & counts, reached & ~counts)])
    busy_detections, busy_labels = [0] * (detection.max(initial=0) + 1), [0] * len(ordinary)
    exclusive, chosen = ordinary.tolist(), []
    for row, column, bits in zip(*offers[:, order].tolist(), strict=True):
        free = bits & ~(busy_detections[row] | busy_labels[column])
        busy_detections[row] |= free
        busy_labels[column] |= free * exclusive[column]
        chosen.append(free)
    choices = np.zeros(len(order), np.int64)
    choices[order] = chosen
    return choices.reshape(2, -1)


def _unpack(choices: np.ndarray, bits: np.ndarray, detection: np.ndarray, count: int) -> np.ndarray:
    """[thresholds, detections]: whether one of the detection's pairs has that threshold's bit."""
    threshold, pair = np.nonzero(bits[:, None] & choices)
    flags = np.zeros((len(bits), count), bool)
    flags[threshold, detection[pair]] = True
    return flags


def _quad_errors(quads: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean corner distance, under the best start corner and winding, and the distance between the corners' means."""
    offsets = quads[:, :, None].astype(np.float64) - labels[:, None]  # [pairs, corner, label's corner, 2]
    corner = np.arange(4)
    orders = np.array([(start + step * corner) % 4 for start in corner for step in (1, -1)])
    corner_errors = np.linalg.norm(offsets, axis=-1)[:, orders, corner].mean(-1).min(-1)
    return corner_errors, np.linalg.norm(offsets.mean((1, 2)), axis=-1)
