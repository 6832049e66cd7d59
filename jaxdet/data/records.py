"""What every source of labelled images gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from jaxdet.geometry import Objects

# One object's exact shape: polygons, each [corners, 2], or COCO's compressed run lengths {"size", "counts"}.
Outline = tuple[np.ndarray, ...] | dict[str, Any]


class Crowds(NamedTuple):
    """Regions of objects that are not labelled one by one. None is learned, and a detection in one is not judged."""

    regions: Objects
    outlines: Sequence[Outline | None]


@dataclass(frozen=True)
class Record:
    """One labelled image. Its pixels are read or rendered on demand."""

    name: str
    size: tuple[int, int]  # height, width
    labels: Objects  # unpadded, and always with quads: a box is its four corners
    read: Callable[[], np.ndarray]  # [height, width, 3] RGB, uint8 or uint16; safe to call from any thread
    difficult: np.ndarray | None = None  # [labels], those that evaluation counts neither way; None if there are none
    outlines: Sequence[Outline | None] | None = None  # [labels], where the file gives more than the quad
    crowds: Crowds | None = None
    read_infrared: Callable[[], np.ndarray] | None = None  # the aligned partner, as `read` gives an image
    source: str = ""  # the label file; empty if the image has none
    lines: np.ndarray | None = None  # [labels], where each starts in `source`; None if the file has no useful lines
    ids: Sequence[str] | None = None  # [labels], what a JSON file calls each, such as "annotation 17"
    sequence: str | None = None  # the video that it is a frame of, if the format tells
    has_image: bool = True  # if not, `read` raises, and `size` is what the labels state, or else (0, 0)

    def place(self, index: int) -> str:
        """Where a label is written, to begin a message: `file:line`, or `file: annotation 17`."""
        if self.lines is not None:
            return f"{self.source}:{self.lines[index]}"
        return f"{self.source or self.name}: {self.ids[index] if self.ids else f'label {index + 1}'}"


@dataclass(frozen=True)
class Dataset:
    """Labelled images in splits, named "train", "val" and "test"."""

    format: str
    class_names: tuple[str, ...]  # indexed by the labels' own class ids
    shape: Literal["box", "quad"]  # "quad" if any label has corners of its own
    splits: Mapping[str, Sequence[Record]]
    notes: tuple[str, ...] = ()  # what the user should know, a line each, such as labels that were skipped
    skipped: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # skipped labels' classes, by record name
    class_ids: tuple[int, ...] | None = None  # each class's id in the files, where that is not its index, as in COCO
    imageless: Sequence[Record] = ()  # what a file such as COCO's lists, but is in no split for want of its image
    # How many more labels the files have, by class name: those of unused files, and the further parts of an object.
    other_labels: Mapping[str, int] = field(default_factory=dict)
    pairing_fault: str = ""  # why its infrared images are not used; an error for a model that needs them

    @property
    def has_images(self) -> bool:
        """Whether there are images, and not only labels. All records have one, or none."""
        return all(records[0].has_image for records in self.splits.values() if records)

    @property
    def paired(self) -> bool:
        """Whether its images have infrared partners. All do, or none."""
        return any(records[0].read_infrared is not None for records in self.splits.values() if records)

    @property
    def has_masks(self) -> bool:
        """Whether its labels tell more of their objects' shapes than boxes do. A quad serves as a mask."""
        return self.shape == "quad" or any(record.outlines for records in self.splits.values() for record in records)
