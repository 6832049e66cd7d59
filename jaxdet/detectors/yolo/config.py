"""The switches of the YOLO detector. The defaults are those of the `fast` preset."""

from dataclasses import dataclass
from typing import Literal

from jaxdet.errors import require
from jaxdet.geometry.seeding import Seeding
from jaxdet.nets.backbones import BackboneName
from jaxdet.nets.graph import Activation


@dataclass(frozen=True)
class YoloConfig:
    """The network and its anchors."""

    shape: Literal["auto", "box", "quad"] = "auto"
    """What is predicted for each object; "auto" is quads, unless the data has only boxes."""
    backbone: BackboneName = "compact"
    neck: Literal["compact", "yolov3", "top_down", "panet", "separable_panet"] = "compact"
    levels: Literal[3, 4] = 3
    """Heads at strides 8, 16 and 32, or at 4 too."""
    activation: Activation = "relu"
    scale: float | None = None
    """Multiplies every layer's width. If not given, 1, but 4 for the `fast` networks on accelerators."""
    anchors: Literal["ladder", "clustered", "sheared"] = "ladder"
    """Squares of rising size; rectangles clustered from the labels; or those, each with three sheared shapes."""
    anchor_seeding: Seeding = "uniform"
    """How clustering chooses the sizes that it starts from."""
    anchors_per_level: int = 2
    """Sizes per output level."""
    refine: bool = True
    """Judge each detection and find its outline again, with a second small network on a rectified patch around it."""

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
    box_overlap: Literal["giou", "ciou"] = "giou"
    """The IoU of that position loss, for boxes."""
    corner_order: Literal["nearest", "paper"] = "nearest"
    """Compare a label's corners in the rotation nearest to the prediction, or in the paper's order."""
    objectness: Literal["quality", "binary", "focal"] = "quality"
    """Learn a score that rises with IoU; YOLOv3's yes or no by cross-entropy; or that by the focal loss."""
    focal_alpha: float = 0.5
    """The focal loss's weight of objects; background has the rest."""
    focal_gamma: float = 1.0
    """The power of its error by which the focal loss weighs a prediction."""
    label_smoothing: float = 0.0
    """The share of a class label that is spread over all classes."""

    def __post_init__(self) -> None:
        require(self.anchors_per_label >= 1, "loss.anchors_per_label must be at least 1")
        require(0 <= self.radius <= 1.5, "loss.radius must be from 0 to 1.5")
        require(0 < self.focal_alpha < 1, "loss.focal_alpha must be above 0 and below 1")
        require(0 <= self.focal_gamma <= 10, "loss.focal_gamma must be from 0 to 10")
        require(0 <= self.label_smoothing < 1, "loss.label_smoothing must be from 0 to below 1")


@dataclass(frozen=True)
class DecodeConfig:
    """From the network's outputs to detections. Training does not depend on any of it."""

    nms_threshold: float = 0.3
    """Of two detections of a class that overlap by more than this IoU, the weaker is dropped."""
    iou: Literal["exact", "monte_carlo"] = "exact"
    """How NMS measures the overlap of quads."""
    vote: bool = True
    """Average each detection with the candidates that agree with it."""
    refined_share: float = 0.5
    """How far a box moves from the first stage's to the refiner's. Their errors differ, so a mean can beat both."""
    topology: bool = True
    """Drop a part that lies in no whole, as a runway outside every airport, if the labels show such a relation."""
    whole_score: float = 0.05
    """The score from which a whole counts for that rule."""
    max_detections: int | None = None
    """Per image or tile.
    If not given, the most labels in a training input and twice as many (up to 300) more; at least 50."""

    def __post_init__(self) -> None:
        require(0 <= self.nms_threshold <= 1, "decode.nms_threshold must be from 0 to 1")
        require(0 <= self.refined_share <= 1, "decode.refined_share must be from 0 to 1")
        require(0 <= self.whole_score <= 1, "decode.whole_score must be from 0 to 1")
        require(self.max_detections is None or self.max_detections >= 1, "decode.max_detections must be at least 1")
