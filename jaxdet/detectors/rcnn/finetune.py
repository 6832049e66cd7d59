"""Giving a trained Mask R-CNN other classes."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jaxdet.detectors.rcnn.branch import BEFORE_CLASSES
from jaxdet.detectors.rcnn.detector import Rcnn
from jaxdet.nets.graph import Graph
from jaxdet.nets.network import Variables


def adapt(detector: Rcnn, variables: Variables, known: Sequence[int | None]) -> tuple[Rcnn, Variables]:
    """`known` holds each new class's old index, or None for one that starts from zero. All else is kept."""
    params = dict(variables["params"])

    def with_classes(head: Graph, slots: int, shared: int) -> Graph:
        """The head's last layer has several slots, each of some shared numbers and then one for each class."""
        last = head.nodes[-1]
        old = [*range(shared), *(None if index is None else shared + index for index in known)]
        columns = [-1 if i is None else slot * last.width // slots + i for slot in range(slots) for i in old]
        params[last.name] = {
            key: np.concatenate([x, np.zeros_like(x[..., :1])], -1)[..., columns]
            for key, x in params[last.name].items()
        }
        return Graph((*head.nodes[:-1], dataclasses.replace(last, width=len(columns))), head.outputs)

    branches = tuple(
        dataclasses.replace(
            branch,
            box_head=with_classes(branch.box_head, 1, BEFORE_CLASSES),
            mask_head=branch.mask_head and with_classes(branch.mask_head, 4, 0),
        )
        for branch in detector.branches
    )
    return dataclasses.replace(detector, branches=branches), variables | {"params": params}
