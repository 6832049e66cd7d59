"""One YOLO for boxes and quads."""

from jaxdet.detectors.yolo.build import build_yolo
from jaxdet.detectors.yolo.config import DecodeConfig, LossConfig, YoloConfig
from jaxdet.detectors.yolo.detector import Yolo

__all__ = ["DecodeConfig", "LossConfig", "Yolo", "YoloConfig", "build_yolo"]
