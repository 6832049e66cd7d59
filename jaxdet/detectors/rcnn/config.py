"""The switches of Mask R-CNN. The defaults are those of the `fast` preset."""

import math
from dataclasses import dataclass
from typing import Literal

from jaxdet.errors import require
from jaxdet.geometry.roi_align import Reduction
from jaxdet.nets.backbones import BackboneName
from jaxdet.nets.graph import Activation

Pair = Literal["network", "average", "stack", "visible", "infrared"]


@dataclass(frozen=True)
class RcnnConfig:
    """The networks and their anchors."""

    backbone: BackboneName = "fine"
    neck: Literal["compact", "fpn"] = "compact"
    """One residual block to a level; or the usual feature pyramid, with a 3×3 proposal window on each level."""
    width: int = 32
    """Of the maps that the heads read."""
    activation: Activation = "relu"
    """That of the neck and the heads, and of a backbone that has none of its own."""
    scale: float | None = None
    """Multiplies the widths of backbone and neck, and its root those of the heads.
    If not given, 1, but 4 for the `fast` networks on accelerators."""
    pair: Pair = "network"
    """How a visible and infrared pair enters: through the fusion network, averaged, as four channels, or one alone."""
    fusion_width: int = 8
    """Of the fusion network's layers."""
    fusion_block: Literal[1, 2] = 2
    """The side in pixels of the fusion network's cells."""
    fusion_base: int = 16
    """The network fuses detail finer than about this many pixels, and the rest is averaged. At 0 it fuses all."""
    fusion_threshold: float = 0.6
    """Where the two sources' activities are at least this similar they are blended; elsewhere the more active wins."""
    bottom_up: bool = False
    """Add a path from the finest level back up to the coarsest."""
    sd_rpn: bool = False
    """Give small, medium and large objects each their own proposal windows and heads."""
    size_limits: tuple[float, float] = (36.0, 96.0)
    """The sides in the network's pixels that divide those three."""
    anchor_range: tuple[float, float] = (7.0, 230.0)
    """The sides of the smallest and the largest anchor."""
    anchor_scales: int = 2
    """Anchor sizes per proposal window."""
    anchor_ratios: tuple[float, ...] = (1.0,)
    """Each size comes with each of these widths over heights."""
    pooling: Reduction = "mean"
    """What RoIAlign takes of a bin's samples."""
    pooling_samples: int = 1
    """Along each side of a bin."""
    context: float = 0.4
    """The box head sees a region larger than the proposal by this share of its sides."""
    box_conv: int = 48
    """The width of a 3×3 convolution of stride 2 that starts the box head; 0 for none."""
    box_widths: tuple[int, ...] = (96,)
    """Of the box head's dense layers."""
    masks: bool = True
    """Predict masks, if the data has them. Without, this is Faster R-CNN."""
    mask_widths: tuple[int, ...] = (24, 24, 24)
    """Of the mask head's 3×3 convolutions."""

    def __post_init__(self) -> None:
        require(self.scale is None or 0 < self.scale <= 16, "model.scale must be above 0 and at most 16")
        for name in "box_widths", "mask_widths":
            require(min(getattr(self, name), default=0) >= 1, f"model.{name} needs one or more widths of at least 1")
        require(self.width >= 1, "model.width must be at least 1")
        require(self.box_conv >= 0, "model.box_conv must not be negative")
        least = 2 * self.fusion_block**2
        require(self.fusion_width >= least, f"model.fusion_width must be at least {least} with this fusion_block")
        require(self.fusion_base == 0 or self.fusion_base >= 2, "model.fusion_base must be 0, or at least 2")
        require(0 <= self.fusion_threshold <= 1, "model.fusion_threshold must be from 0 to 1")
        (smallest, largest), (small, large) = self.anchor_range, self.size_limits
        require(1 <= smallest <= largest < math.inf, "model.anchor_range must rise, from at least 1")
        require(
            not self.sd_rpn or smallest < small < large < largest,
            "model.size_limits must rise, and lie within model.anchor_range",
        )
        require(1 <= self.anchor_scales <= 16, "model.anchor_scales must be from 1 to 16")
        require(
            self.anchor_ratios and all(0 < ratio < math.inf for ratio in self.anchor_ratios),
            "model.anchor_ratios needs one or more ratios above 0",
        )
        require(1 <= self.pooling_samples <= 4, "model.pooling_samples must be from 1 to 4")
        require(0 <= self.context <= 2, "model.context must be from 0 to 2")


@dataclass(frozen=True)
class RcnnLossConfig:
    """Which anchors and regions answer for a label, and how they are judged."""

    matching: Literal["centre", "iou"] = "centre"
    """Anchors near a label's centre learn a score that rises with IoU; or those above an IoU of 0.7 learn a yes."""
    position: Literal["giou", "smooth_l1"] = "giou"
    """The loss of both stages' boxes."""
    verdict: Literal["quality", "binary"] = "quality"
    """The box head learns a score that rises with its own box's IoU; or whether its proposal's IoU reaches 0.5."""
    rois: int = 24
    """Regions per image, and per size branch, that the box head trains on."""
    mask_rois: int = 5
    """Those of them that the mask head trains on."""
    dice_weight: float = 1.0
    """Of the masks' Dice loss, beside cross-entropy, which alone lets thin parts such as wings fade."""
    ssim_weight: float = 1.0
    """λ in the fusion network's loss, MSE + λ(1 − SSIM)."""

    def __post_init__(self) -> None:
        require(self.rois >= 4, "loss.rois must be at least 4")
        require(1 <= self.mask_rois <= self.rois, "loss.mask_rois must be from 1 to loss.rois")
        require(0 <= self.dice_weight < math.inf, "loss.dice_weight must not be negative")
        require(0 <= self.ssim_weight < math.inf, "loss.ssim_weight must not be negative")


@dataclass(frozen=True)
class RcnnDecodeConfig:
    """From the networks' outputs to detections. Training does not depend on any of it."""

    proposals: int | None = None
    """The most that the box head judges, per image or tile and size branch. If not given, twice `max_detections`."""
    proposal_threshold: float = 0.5
    """Of two proposals that overlap by more than this IoU, the weaker is dropped."""
    vote: bool = True
    """Average each proposal with the candidates that agree with it."""
    score: Literal["product", "head"] = "product"
    """The product of both stages' scores, which lets weak proposals be skipped; or the box head's alone."""
    refined_share: float = 0.5
    """How far a box moves from the proposal to the box head's. Their errors differ, so a mean can beat both."""
    nms_threshold: float = 0.4
    """Of two detections of a class that overlap by more than this IoU, the weaker is dropped."""
    max_detections: int | None = None
    """Per image or tile.
    If not given, the most labels in a training input and twice as many (up to 300) more; at least 50."""

    def __post_init__(self) -> None:
        for name in "proposal_threshold", "refined_share", "nms_threshold":
            require(0 <= getattr(self, name) <= 1, f"decode.{name} must be from 0 to 1")
        for name in "proposals", "max_detections":
            require(getattr(self, name) is None or getattr(self, name) >= 1, f"decode.{name} must be at least 1")
