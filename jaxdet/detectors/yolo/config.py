"""The switches of the YOLO detector. The defaults are those of the `fast` preset."""

from dataclasses import dataclass
from typing import Literal

from jaxdet.errors import require
from jaxdet.nets.graph import Activation


@dataclass(frozen=True)
class YoloConfig:
    """The network and its anchors."""

    shape: Literal["auto", "box", "quad"] = "auto"
    """What is predicted for each object; "auto" is quads, unless the data has only boxes."""
    backbone: Literal["compact", "darknet53"] = "compact"
    neck: Literal["compact", "yolov3"] = "compact"
    levels: Literal[3, 4] = 3
    """Heads at strides 8, 16 and 32, or at 4 too."""
    activation: Activation = "relu"
    scale: float | None = None
    """Multiplies every layer's width. If not given, 1, but 4 for the compact backbone on accelerators."""
    anchors: Literal["ladder", "clustered", "sheared"] = "ladder"
    """Squares of rising size; rectangles clustered from the labels; or those, each with three sheared shapes."""
    anchors_per_level: int = 2
    """Sizes per output level."""
    refine: bool = True
    """Judge each quad and find its corners again, with a second small network on a rectified patch around it."""

    def __post_init__(self) -> None:
        require(self.scale is None or 0 < self.scale <= 16, "model.scale must be above 0 and at most 16")
        require(1 <= self.anchors_per_level <= 16, "model.anchors_per_level must be from 1 to 16")
        require(self.anchors != "sheared" or self.shape != "box", "model.anchors 'sheared' needs quads, not boxes")


@dataclass(frozen=True)
class LossConfig:
    """Which predictions answer for a label, and how they are judged."""

    anchors_per_label: int = 2
    """How many anchors, those most like a label in shape, learn it."""
    radius: float = 1.25
    """Besides the cell that holds a label's centre, cells whose own centre is this many cells from it learn it too."""
    position: Literal["iou", "mse"] = "iou"
    """IoU and corner distance, or the squared error of the raw outputs."""
    corner_order: Literal["nearest", "paper"] = "nearest"
    """Compare a label's corners in the rotation nearest to the prediction, or in the paper's order."""
    objectness: Literal["quality", "binary"] = "quality"
    """Learn a score that rises with IoU, or YOLOv3's yes or no."""

    def __post_init__(self) -> None:
        require(self.anchors_per_label >= 1, "loss.anchors_per_label must be at least 1")
        require(0 <= self.radius <= 1.5, "loss.radius must be from 0 to 1.5")


@dataclass(frozen=True)
class DecodeConfig:
    """From the network's outputs to detections. Training does not depend on any of it."""

    nms_threshold: float = 0.3
    """Of two detections of a class that overlap by more than this IoU, the weaker is dropped."""
    iou: Literal["exact", "monte_carlo"] = "exact"
    """How NMS measures the overlap of quads."""
    vote: bool = True
    """Average each detection with the candidates that agree with it."""
    topology: bool = True
    """Drop a part that lies in no whole, as a runway outside every airport, if the labels show such a relation."""
    whole_score: float = 0.05
    """The score from which a whole counts for that rule."""
    max_detections: int | None = None
    """Per image. If not given, 50 or three times the most labels in a training image, whichever is more."""

    def __post_init__(self) -> None:
        require(0 <= self.nms_threshold <= 1, "decode.nms_threshold must be from 0 to 1")
        require(0 <= self.whole_score <= 1, "decode.whole_score must be from 0 to 1")
        require(self.max_detections is None or self.max_detections >= 1, "decode.max_detections must be at least 1")
