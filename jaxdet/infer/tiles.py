"""How a large image is cut into tiles."""

from dataclasses import dataclass

from jaxdet.errors import require


@dataclass(frozen=True)
class Tiling:
    """An image of any size is resized by `zoom`, then cut into tiles of the model's canvas."""

    zoom: float = 1.0
    """Above 0 and at most 1."""
    overlap: int = 128
    """The fewest pixels that neighbouring tiles share: about the largest usual object, at most half the canvas."""

    def __post_init__(self) -> None:
        require(0 < self.zoom <= 1, f"the zoom of tiles must be above 0 and at most 1, not {self.zoom}")
        require(self.overlap >= 0, f"the overlap of tiles cannot be {self.overlap}")
