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
    height_m: float

    def project(self, ground: np.ndarray) -> np.ndarray:
        """Pixels [..., 2] of ground points [..., 2]; NaN behind the camera."""
        return self.project_upright(ground, None)

    def project_upright(self, ground: np.ndarray, outline: np.ndarray | None) -> np.ndarray:
        """Pixels of outlines (metres right and up) that stand on ground points and face the camera."""
        x, y, depth = self.homography[:, :2] @ ground.reshape(-1, 2).T + self.homography[:, 2:]
        scale = 1 / np.where(depth > NEAREST_M, depth, np.nan)
        pixels = np.stack([x * scale, y * scale], -1).reshape(ground.shape)
        if outline is None:
            return pixels
        a, b, _ = self._horizon()
        right_and_up = np.array([[b, -a], [-a, -b]]) / math.hypot(a, b)
        return pixels + FOCAL_PX * scale.reshape(*ground.shape[:-1], 1) * (outline @ right_and_up)

    def depth_m(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """How far off the ground is at pixels; vast in the sky."""
        a, b, c = self._horizon()
        return 1 / np.maximum(a * x + b * y + c, 1e-9)

    def _horizon(self) -> np.ndarray:
        return np.linalg.inv(self.homography)[2]


def aim_camera(position: tuple[float, float, float], target_y_m: float, pixel: np.ndarray, roll_rad: float) -> Camera:
    """A camera at (x, y, height) that sees a point of the centreline at `pixel`.

    The lens is so long that turning it off the target is, to within a pixel, a shift of the image.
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
    return Camera(lens @ np.array([right, down, forward]) @ np.array([[1, 0, -x], [0, 1, -y], [0, 0, -height]]), height)
