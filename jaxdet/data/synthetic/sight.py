"""How much of each airliner is in sight, and so which labels it gets, without rendering the frame."""

import functools
from collections.abc import Sequence

import numpy as np

from jaxdet.data.synthetic.airframes import SILHOUETTE_INKS
from jaxdet.data.synthetic.figures import fill_figure
from jaxdet.data.synthetic.scenes import box_labels
from jaxdet.data.synthetic.tower_view import Airliner
from jaxdet.geometry import Objects

LABELLED_SHARE = (0.3, 0.5)  # of an aircraft and of its tail, the least in sight that is labelled
MASK_ROWS = 120  # enough for shares of area

Shares = tuple[float, float]  # of an aircraft and of its tail


class Silhouette:
    """An aircraft's outline in a frame. Its masks are sets of bits, made only if it is cut or overlapped."""

    def __init__(self, aircraft: Airliner, size: tuple[int, int]) -> None:
        self.aircraft, self.size = aircraft, size
        self.figure = aircraft.figure(SILHOUETTE_INKS)
        self.bounds = self.figure.bounds().tolist()

    @functools.cached_property
    def masks(self) -> tuple[int, int]:
        """The whole aircraft and its tail."""
        canvas = _canvas(self.size)
        figure = self.figure.moved(MASK_ROWS / self.size[0] * np.eye(2), (MASK_ROWS, 0))
        fill_figure(canvas, figure, dict.fromkeys(SILHOUETTE_INKS, (1,)) | {"fin": (2,)})
        return _bits(canvas), _bits(canvas == 2)

    def shares_in_sight(self, nearer: Sequence["Silhouette"]) -> Shares:
        """How much is neither out of the frame nor behind one of the nearer aircraft."""
        x0, y0, x1, y1 = self.bounds
        hiding = [
            other
            for other in nearer
            if other.bounds[0] < x1 and other.bounds[1] < y1 and other.bounds[2] > x0 and other.bounds[3] > y0
        ]
        if not hiding and x0 >= 0 and x1 <= self.size[1]:
            return 1, 1
        free = _frame(self.size)
        for other in hiding:
            free &= ~other.masks[0]
        whole, tail = ((mask & free).bit_count() / mask.bit_count() for mask in self.masks)
        return whole, tail


def shares_in_sight(silhouettes: Sequence[Silhouette]) -> list[Shares]:
    """For aircraft from far to near."""
    return [silhouette.shares_in_sight(silhouettes[i + 1 :]) for i, silhouette in enumerate(silhouettes)]


def label_airliners(silhouettes: Sequence[Silhouette]) -> tuple[Objects, tuple[int, ...]]:
    """Labels, and the class of the airline that each belongs to. A box takes in what a nearer aircraft hides."""
    boxes, classes, owners = [], [], []
    for silhouette, (whole, tail) in zip(silhouettes, shares_in_sight(silhouettes), strict=True):
        if whole < LABELLED_SHARE[0]:
            continue
        airline = 1 + silhouette.aircraft.airline
        parts = [(0, silhouette.figure), (airline, silhouette.figure.only("fin"))]
        for label, figure in parts if tail >= LABELLED_SHARE[1] else parts[:1]:
            boxes.append(figure.box(silhouette.size))
            classes.append(label)
            owners.append(airline)
    return box_labels(boxes, classes), tuple(owners)


def _canvas(size: tuple[int, int]) -> np.ndarray:
    """The frame between two margins, each wider than an aircraft is long. None crosses the top or the bottom."""
    return np.zeros((MASK_ROWS, round(MASK_ROWS * size[1] / size[0]) + 2 * MASK_ROWS), np.uint8)


@functools.cache
def _frame(size: tuple[int, int]) -> int:
    canvas = _canvas(size)
    canvas[:, MASK_ROWS:-MASK_ROWS] = 1
    return _bits(canvas)


def _bits(mask: np.ndarray) -> int:
    return int.from_bytes(np.packbits(mask).tobytes())
