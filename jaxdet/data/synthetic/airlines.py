"""Eight invented airlines. Each logo is its own mirror image, and each fin's colour is shared by two of them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxdet.data.synthetic.figures import bar, disc

Colour = tuple[int, int, int]

PLUM, TEAL, AMBER, SLATE = (112, 36, 108), (14, 116, 118), (238, 168, 44), (40, 52, 92)
WHITE, LEMON, BLACK, PINK = (248, 248, 244), (244, 232, 84), (28, 26, 30), (255, 150, 170)


class Airline(NamedTuple):
    """A name and a tail."""

    name: str
    fin: Colour
    ink: Colour
    logo: list[ArrayLike]  # convex parts within ±1, with y up


def _mirrored(*parts: ArrayLike) -> list[ArrayLike]:
    return [np.multiply(part, (side, 1)) for part in parts for side in (1, -1)]


AIRLINES = (
    Airline("brindlow", PLUM, WHITE, [[(-0.9, y), (0.9, y), (0, -0.15 * y)] for y in (1, -1)]),  # an hourglass
    Airline("corvessa", PLUM, LEMON, [disc(0, 0.55, 0.45), *_mirrored(disc(0.57, -0.55, 0.43))]),  # three dots
    Airline(
        "dunmarrow",
        TEAL,
        WHITE,
        [bar(-0.9, 0.45, 0.9, 0.9), bar(-0.9, -0.9, 0.9, -0.45), *_mirrored(bar(0.45, -0.9, 0.9, 0.9))],
    ),  # a frame
    Airline("elthrin", TEAL, LEMON, [bar(-1, 0.45, 1, 1), bar(-0.3, -1, 0.3, 0.5)]),  # a mallet
    Airline("fennovar", AMBER, BLACK, _mirrored([(-1, -0.65), (-0.65, -1), (1, 0.65), (0.65, 1)])),  # crossed sticks
    Airline("ostrevan", AMBER, (30, 70, 200), [bar(-1, 0.35, 1, 0.9), bar(-1, -0.9, 1, -0.35)]),  # two rails
    Airline("tessomir", SLATE, PINK, [bar(-1, -1, 1, -0.45), *_mirrored(bar(0.45, -1, 1, 1))]),  # a cup
    Airline("wyvelle", SLATE, (140, 240, 170), [disc(0, 0.42, 0.58), [(0, 0.5), (-0.65, -1), (0.65, -1)]]),  # a keyhole
)
