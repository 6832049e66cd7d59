"""The approach camera. Ground is in metres: x to the right of the centreline, y beyond the threshold."""

import math
from typing import NamedTuple

import numpy as np

HEIGHT_PX, WIDTH_PX = SIZE_PX = (512, 640)
FIELD_OF_VIEW_DEG = 4.6  # across, and so 3.7 down
FOCAL_PX = WIDTH_PX / 2 / math.tan(math.radians(FIELD_OF_VIEW_DEG / 2))
NEAREST_M = 50.0


class Camera(NamedTuple):
    """A pinhole above flat ground."""

    homography: np.ndarray  # ground (x, y, 1) to depth in metres × pixel (x, y, 1)

    def project(self, ground: np.ndarray) -> np.ndarray:
        """Pixels [..., 2] of ground points [..., 2]; NaN behind the camera."""
        x, y, depth = self.homography[:, :2] @ ground.reshape(-1, 2).T + self.homography[:, 2:]
        depth[depth < NEAREST_M] = np.nan
        return np.stack([x / depth, y / depth], -1).reshape(ground.shape)

    def project_upright(self, sites: np.ndarray, outlines: np.ndarray) -> np.ndarray:
        """Pixels of outlines (metres right and up) that stand on ground points and face the camera."""
        feet = self.project(sites)
        a, b, _ = self._horizon()
        right_and_up = np.array([[b, -a], [-a, -b]]) / math.hypot(a, b)
        return feet + FOCAL_PX / self.depth_m(feet[..., :1], feet[..., 1:]) * (outlines @ right_and_up)

    def depth_m(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """How far off the ground is at pixels; vast in the sky."""
        a, b, c = self._horizon()
        return 1 / np.maximum(a * x + b * y + c, 1e-9)

    def _horizon(self) -> np.ndarray:
        """(a, b, c), such that a·x + b·y + c is 1 / depth."""
        return np.linalg.inv(self.homography)[2]


def aim_camera(position: tuple[float, float, float], target_y_m: float, pixel: np.ndarray, roll_rad: float) -> Camera:
    """A camera at (x, y, height) that sees a point of the centreline at `pixel`.

    The image is shifted to put it there, which through so long a lens is much the same as turning the camera.
    """
    x, y, height = position
    heading = math.atan2(-x, target_y_m - y)
    dip = math.atan2(height, math.hypot(x, target_y_m - y))
    sin, cos = math.sin(heading), math.cos(heading)
    right = cos, -sin, 0
    down = -sin * math.sin(dip), -cos * math.sin(dip), -math.cos(dip)
    forward = sin * math.cos(dip), cos * math.cos(dip), -math.sin(dip)
    along, across = FOCAL_PX * math.cos(roll_rad), FOCAL_PX * math.sin(roll_rad)
    lens = np.array([[along, -across, pixel[0]], [across, along, pixel[1]], [0, 0, 1]])
    return Camera(lens @ np.array([right, down, forward]) @ np.array([[1, 0, -x], [0, 1, -y], [0, 0, -height]]))
