"""The strength of each augmentation."""

import dataclasses
from dataclasses import dataclass
from typing import Self

from jaxdet.errors import require


@dataclass(frozen=True)
class AugmentConfig:
    """Random changes to training images. 0 turns each off."""

    mosaic: int = 4
    """The most rows and columns of crops in one training image; fewer where objects are large."""
    aim: float = 0.9
    """Chance that a crop is placed to show an object."""
    zoom: float = 0.8
    """Octaves, in or out."""
    close_up: float = 0.3
    """Chance that an object is enlarged, up to five times, to fill much of its view, as when it is nearer."""
    distant: float = 0.0
    """Chance that images of large objects are shrunk, up to five times, as when these are farther away."""
    stretch: float = 0.4
    """Octaves of aspect ratio."""
    rotate: float = 12.0
    """Degrees, either way."""
    shear: float = 0.3
    """Sideways shift per unit of height, as when approaching off the centre line."""
    shift: float = 0.2
    """The share of a view that may lie off the image, and the chance that its edge may cut the object it shows."""
    clutter: float = 0.2
    """Chance that a further crop of a mosaic is background at any angle and zoom, which makes for new decoys."""
    flip_across: float = 0.5
    """Chance of a mirror image."""
    flip_down: float = 0.0
    """Chance of an image upside down."""
    transpose: float = 0.0
    """Chance that rows and columns are swapped. With both flips, that gives every quarter turn."""
    brightness: float = 0.25
    """Share of the full range."""
    contrast: float = 1.0
    """Octaves."""
    gamma: float = 0.8
    """Octaves."""
    colour: float = 0.3
    """Strength of colour casts and of changes in saturation and hue."""
    grey: float = 0.25
    """Chance of losing all colour."""
    invert: float = 0.05
    """Chance of a negative image."""
    shade: float = 0.3
    """Chance of uneven light and haze."""
    blur: float = 0.25
    """Chance of a mean or Gaussian blur."""
    noise: float = 0.3
    """Chance of Gaussian noise, from faint to twice as strong as the image's fine detail."""
    salt_and_pepper: float = 0.05
    """Chance of dead and hot pixels."""

    @classmethod
    def none(cls) -> Self:
        """Everything off."""
        return cls(**{field.name: 0 for field in dataclasses.fields(cls)})

    def __post_init__(self) -> None:
        limits = {"mosaic": 8, "zoom": 4, "stretch": 4, "rotate": 180, "contrast": 4, "gamma": 4}
        for name, value in dataclasses.asdict(self).items():
            require(0 <= value <= limits.get(name, 1), f"augment.{name} must be from 0 to {limits.get(name, 1)}")
