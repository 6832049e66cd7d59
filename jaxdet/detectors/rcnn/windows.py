"""SD-RPN's sliding windows and their anchors, from the receptive fields of the backbone."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxdet.detectors.rcnn.config import RcnnConfig
from jaxdet.nets.graph import Graph
from jaxdet.nets.receptive import modified_field, theoretical_field

_SIDES = 3, 5, 7, 9
# For small, medium and large objects: the windows, their stride, and the modified field's weight in their own.
_PLANS = (1, 2, 1.0), (2, 1, 0.5), (2, 1, 0.0)


class Window(NamedTuple):
    side: int  # in cells
    stride: int
    sizes: tuple[float, ...]  # of its anchors, in pixels


def size_windows(graph: Graph, stages: Sequence[str], config: RcnnConfig) -> list[list[Window]]:
    """The windows of each size branch, given the names of the backbone's maps from stride 4 on.

    A branch's windows divide its sizes among them. Each is the smallest whose field covers the middle of its sizes,
    and its anchors end where its field does.
    """
    limits = config.anchor_range[0], *config.size_limits, config.anchor_range[1]
    branches: list[list[Window]] = []
    for stage, sizes, (count, stride, weight) in zip(stages, itertools.pairwise(limits), _PLANS, strict=False):
        fields = {
            side: modified_field(graph, stage, side) ** weight * theoretical_field(graph, stage, side) ** (1 - weight)
            for side in _SIDES
        }
        branches.append([])
        for low, high in itertools.pairwise(np.geomspace(*sizes, count + 1)):
            middle = math.sqrt(low * high)
            side = next((side for side in _SIDES if fields[side] >= middle), _SIDES[-1])
            steps = np.geomspace(low, np.clip(fields[side], middle, high), 2 * config.anchor_scales + 1)
            branches[-1].append(Window(side, stride, tuple(steps[1::2].tolist())))
    return branches
