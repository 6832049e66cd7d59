"""Mask R-CNN and Faster R-CNN, for single images and for visible and infrared pairs."""

from jaxdet.detectors.rcnn.build import build_rcnn
from jaxdet.detectors.rcnn.config import RcnnConfig, RcnnDecodeConfig, RcnnLossConfig
from jaxdet.detectors.rcnn.detector import Rcnn
from jaxdet.detectors.rcnn.finetune import adapt
from jaxdet.detectors.rcnn.fusion import Fusion, FusionTrainer

__all__ = ["Fusion", "FusionTrainer", "Rcnn", "RcnnConfig", "RcnnDecodeConfig", "RcnnLossConfig", "adapt", "build_rcnn"]
