"""The one structure that holds labels and detections."""

import dataclasses
from typing import Any, Self

import jax
import numpy as np
from numpy.typing import ArrayLike

Array = Any  # NumPy on the host, JAX under a transformation


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Objects:
    """N objects of an image, or of each image of a batch, in pixels from the top left corner of the first pixel.

    Rows where `valid` is false are padding, which keeps shapes static under `jit`. Labels have a score of 1.
    """

    boxes: Array  # [..., N, 4] as x0, y0, x1, y1
    scores: Array  # [..., N]
    classes: Array  # [..., N], indices into the class names
    valid: Array  # [..., N]
    quads: Array = None  # [..., N, 4, 2], or None from a detector of boxes
    patches: Array = None  # [..., N, S, S], each object's mask from 0 to 1, stretched over its box; or None

    @classmethod
    def from_quads(cls, quads: ArrayLike, classes: ArrayLike) -> Self:
        """The labels of one image, on the host."""
        corners = np.asarray(quads, np.float32).reshape(-1, 4, 2)
        boxes = np.concatenate([corners.min(1), corners.max(1)], -1)
        count = len(corners)
        return cls(boxes, np.ones(count, np.float32), np.asarray(classes, np.int32), np.ones(count, bool), corners)

    @property
    def count(self) -> Array:
        """How many rows are not padding."""
        return self.valid.sum(-1)

    def __getitem__(self, name: str) -> Array:
        """A field by name, as an exported model's outputs are read."""
        return getattr(self, name)

    def take(self, index: Any) -> Self:
        """Index the first axis of every field: an image of a batch, or some objects of an image."""
        return jax.tree.map(lambda field: field[index], self)

    def unpadded(self) -> Self:
        """The valid rows of one image, on the host."""
        return self.take(self.valid)

    def padded(self, size: int) -> Self:
        """One image's rows followed by invalid ones, `size` in all, on the host."""
        spare = size - len(self.valid)
        return jax.tree.map(
            lambda field: np.concatenate([field, np.zeros((spare, *field.shape[1:]), field.dtype)]), self
        )
