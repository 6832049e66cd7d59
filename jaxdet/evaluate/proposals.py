"""How many objects the first stage of a two-stage detector proposes."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from jax import Array

from jaxdet.data.records import Record
from jaxdet.evaluate.matching import SIZES, in_ranges
from jaxdet.evaluate.pairs import overlapping_pairs
from jaxdet.evaluate.tables import flatten, label_table
from jaxdet.geometry import Objects
from jaxdet.nets.network import Variables

COUNT, MIN_IOU = 300, np.float32(0.7)


@dataclasses.dataclass(frozen=True)
class Proposer:
    """Gives a detector's proposals as its detections, so that a `Model` resizes, tiles and batches for them too."""

    detector: Any

    @property
    def channels(self) -> int:
        return self.detector.channels

    def folded(self, variables: Variables) -> tuple[Self, Variables]:
        detector, variables = self.detector.folded(variables)
        return type(self)(detector), variables

    def detect(self, variables: Variables, images: Array, min_score: Array | float) -> Objects:
        return self.detector.proposals(variables, images, COUNT)


def recall(records: Sequence[Record], proposals: Sequence[Objects], beside_masks: bool) -> dict[str, Any]:
    """The share of the labels whose box one of their image's best `COUNT` proposals overlaps by `MIN_IOU`."""
    truth = label_table(records, "box", beside_masks)
    truth, found = truth.take(truth.ordinary), flatten([x.take(slice(COUNT)) for x in proposals], "box")
    proposed = np.zeros(len(truth.rows), bool)
    proposed[overlapping_pairs(found.shapes, found.images, truth.shapes, truth.images, MIN_IOU)[1]] = True
    whole, *shares = (round(float(proposed[x].mean()), 4) if x.any() else None for x in in_ranges(truth.areas))
    by_size = {size: share for size, share in zip(SIZES, shares, strict=True) if share is not None}
    return {"proposal_recall": whole, "proposal_recall_by_size": by_size}
