"""Detections' masks in an image's own pixels. They are kept as patches, and pasted only when they are read."""

import dataclasses
import operator
from collections.abc import Iterator
from typing import Any, Self

import jax
import numpy as np
from numpy.typing import DTypeLike
from pycocotools import mask as coco

from jaxdet.data.letterbox import Size
from jaxdet.data.masks import RunLengths, paste
from jaxdet.geometry import Objects


@dataclasses.dataclass(frozen=True, eq=False)
class Masks:
    """A sequence of N masks that reads like a bool array [N, height, width], in the memory of N patches."""

    patches: np.ndarray = dataclasses.field(repr=False)
    boxes: np.ndarray = dataclasses.field(repr=False)
    size: Size

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self), *self.size

    def __len__(self) -> int:
        return len(self.patches)

    def __getitem__(self, index: Any) -> Any:
        """One mask as an array [height, width]; or, by a slice, indices or flags, some of them as `Masks`."""
        if isinstance(index, tuple):
            raise IndexError("index one mask first, as in masks[i][y, x], or make an array with np.asarray(masks)")
        if isinstance(index, slice) or np.ndim(index):
            return Masks(self.patches[index], self.boxes[index], self.size)
        row = operator.index(index)
        return coco.decode(paste(self.patches[row], self.boxes[row], self.size)).view(bool)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[row] for row in range(len(self)))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        masks = np.empty(self.shape, dtype or bool)
        for row, mask in enumerate(self):
            masks[row] = mask
        return masks

    def run_lengths(self) -> list[RunLengths]:
        """Each mask as COCO's compressed run lengths, `{"size": [height, width], "counts": str}`."""
        return [paste(patch, box, self.size) for patch, box in zip(self.patches, self.boxes, strict=True)]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Detections(Objects):
    """The objects found in one image."""

    size: Size | None = dataclasses.field(default=None, metadata={"static": True})  # of the image, if there are patches

    @classmethod
    def of(cls, found: Objects, size: Size) -> Self:
        """Of an image of this size, from objects in its pixels."""
        return cls(**vars(found), size=None if found.patches is None else size)

    @property
    def masks(self) -> Masks | None:
        """None from a model without masks."""
        return None if self.size is None else Masks(self.patches, self.boxes, self.size)
