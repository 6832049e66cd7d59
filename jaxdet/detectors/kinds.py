"""The detectors that can be saved, by the "kind" in their description."""

from typing import Any

from jaxdet.detectors.rcnn import Rcnn
from jaxdet.detectors.yolo import Yolo

_KINDS: dict[str, type[Yolo | Rcnn]] = {"yolo": Yolo, "rcnn": Rcnn}


def detector_from_json(fields: dict[str, Any]) -> Yolo | Rcnn:
    return _KINDS[fields["kind"]].from_json(fields)
