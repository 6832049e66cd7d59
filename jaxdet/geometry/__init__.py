"""Boxes, quads, IoU, NMS and anchors, as pure functions."""

from jaxdet.geometry.anchors import anchor_fit, cluster_anchors, quad_anchors
from jaxdet.geometry.boxes import (
    box_area,
    box_giou,
    box_iou,
    box_to_quad,
    paired_box_ciou,
    paired_box_giou,
    paired_box_intersection,
    paired_box_iou,
    quad_to_box,
)
from jaxdet.geometry.corners import align_corners, clockwise, paper_order
from jaxdet.geometry.monte_carlo import monte_carlo_iou
from jaxdet.geometry.nms import box_nms, quad_nms
from jaxdet.geometry.objects import Objects
from jaxdet.geometry.quads import paired_quad_intersection, paired_quad_iou, quad_area, quad_iou, signed_quad_area
from jaxdet.geometry.seeding import size_iou
from jaxdet.geometry.topology import find_parts, inside_wholes

__all__ = [
    "Objects",
    "align_corners",
    "anchor_fit",
    "box_area",
    "box_giou",
    "box_iou",
    "box_nms",
    "box_to_quad",
    "clockwise",
    "cluster_anchors",
    "find_parts",
    "inside_wholes",
    "monte_carlo_iou",
    "paired_box_ciou",
    "paired_box_giou",
    "paired_box_intersection",
    "paired_box_iou",
    "paired_quad_intersection",
    "paired_quad_iou",
    "paper_order",
    "quad_anchors",
    "quad_area",
    "quad_iou",
    "quad_nms",
    "quad_to_box",
    "signed_quad_area",
    "size_iou",
]
