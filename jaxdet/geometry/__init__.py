"""Boxes, quads, IoU, NMS and anchors, as pure functions."""

from jaxdet.geometry.objects import Objects

__all__ = ["Objects"]
