"""What every source of labelled images gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from jaxdet.geometry import Objects


@dataclass(frozen=True)
class Record:
    """One labelled image. Its pixels are read or rendered on demand."""

    name: str
    size: tuple[int, int]  # height, width
    labels: Objects  # unpadded, and always with quads: a box is its four corners
    read: Callable[[], np.ndarray]  # [height, width, 3] RGB, uint8 or uint16; safe to call from any thread
    difficult: np.ndarray | None = None  # [labels], those that evaluation counts neither way; None if there are none


@dataclass(frozen=True)
class Dataset:
    """Labelled images in splits, named "train", "val" and "test"."""

    format: str
    class_names: tuple[str, ...]  # indexed by the labels' own class ids
    shape: Literal["box", "quad"]  # "quad" if any label has corners of its own
    splits: Mapping[str, Sequence[Record]]
    notes: tuple[str, ...] = ()  # what the user should know, a line each, such as labels that were skipped
    skipped: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # skipped labels' classes, by record name
