"""Random changes to training images."""

from jaxdet.data.augment.config import AugmentConfig
from jaxdet.data.augment.mosaic import Sample, compose

__all__ = ["AugmentConfig", "Sample", "compose"]
