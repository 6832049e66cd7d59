"""How a large image is cut into tiles."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxdet.data.letterbox import Size, zoomed_size
from jaxdet.errors import require
from jaxdet.geometry.objects import Array

STEPS = np.array([(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1)], np.int32)
"""From a tile to each tile of its window: itself and the eight around it."""
MIDDLE = 4


@dataclass(frozen=True)
class Tiling:
    """An image of any size is resized by `zoom`, then cut into tiles of the model's canvas."""

    zoom: float = 1.0
    """Above 0 and at most 1."""
    overlap: int = 128
    """The fewest pixels that neighbouring tiles share: about the largest usual object, at most half the canvas."""

    def __post_init__(self) -> None:
        require(0 < self.zoom <= 1, f"the zoom of tiles must be above 0 and at most 1, not {self.zoom}")
        require(self.overlap > 0, f"tiles must overlap by at least one pixel, not {self.overlap}")

    def zoomed(self, size: Size) -> Size:
        """The size at which an image is cut."""
        return zoomed_size(size, self.zoom)


class Tile(NamedTuple):
    """A tile's place in a zoomed image. Pairs are y, x."""

    window: Array  # [9] indices of tiles, by `STEPS`; the tile's own where the image has none
    starts: Array  # [9, 2] of the window's tiles
    ends: Array  # [9, 2], within the image
    due: Array  # [2], where the tile would start if it could reach beyond the image


@dataclass(frozen=True)
class Grid:
    """Tiles at even steps, numbered row by row. The last of each row and column moves back to end with the image.

    Sizes and indices are int32 arrays, of NumPy or of JAX.
    """

    canvas: Size
    overlap: int

    def count(self, size: Array) -> Array:
        """How many tiles cover an image."""
        return self._shape(size).prod()

    def tile(self, size: Array, index: Array) -> Tile:
        """One of them."""
        shape, canvas = self._shape(size), np.array(self.canvas, np.int32)
        place = index // shape[1] * np.array([1, 0], np.int32) + index % shape[1] * np.array([0, 1], np.int32)
        places = place[None] + STEPS
        exists = ((places >= 0) & (places < shape[None])).all(1)
        starts = (places * self._stride[None]).clip(0, (size - canvas).clip(0)[None])
        window = index + exists * (shape[1] * STEPS[:, 0] + STEPS[:, 1])
        return Tile(window, starts, (starts + canvas[None]).clip(0, size[None]), place * self._stride)

    @property
    def _stride(self) -> np.ndarray:
        return np.array(self.canvas, np.int32) - self.overlap

    def _shape(self, size: Array) -> Array:
        return (-((self.overlap - size) // self._stride)).clip(1)
