"""Where a box will be, and how alike two are. In NumPy, since JAX would recompile as the counts change."""

import numpy as np

# In units of the noise of a detected centre, and of seconds.
_FIRST_SPEED = 100.0
_ACCELERATION = 3.0
_RESIZING = 0.3  # the share of a change of size that is followed in one frame


class Motion:
    """A box whose centre moves at a constant velocity, by a Kalman filter that both axes share."""

    def __init__(self, box: np.ndarray) -> None:
        self.state = np.stack([centres(box), np.zeros(2)])  # position and velocity, by x and y
        self.size = sizes(box)
        self._covariance = np.diag([1.0, _FIRST_SPEED**2])

    @property
    def box(self) -> np.ndarray:
        return np.concatenate([self.state[0] - self.size / 2, self.state[0] + self.size / 2])

    def advance(self, seconds: float) -> None:
        step = np.array([[1, seconds], [0, 1]])
        drift = _ACCELERATION**2 * np.array([[seconds**3 / 3, seconds**2 / 2], [seconds**2 / 2, seconds]])
        self.state, self._covariance = step @ self.state, step @ self._covariance @ step.T + drift

    def correct(self, box: np.ndarray, doubt: float = 1.0) -> None:
        """Learn from a detection that is `doubt` times as noisy as usual."""
        gain = self._covariance[0] / (self._covariance[0, 0] + doubt**2)
        self.state = self.state + np.outer(gain, centres(box) - self.state[0])
        self._covariance = self._covariance - np.outer(gain, self._covariance[0])
        self.size = self.size + _RESIZING / doubt**2 * (sizes(box) - self.size)

    def jump(self, box: np.ndarray) -> None:
        """Move to a detection and keep the velocity, as after a jolt of the camera."""
        self.state[0] = centres(box)


def centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def sizes(boxes: np.ndarray) -> np.ndarray:
    """Widths and heights, of at least a pixel."""
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 1.0)


def shares_inside(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """[N, 4], [M, 4] -> [N, M]: the share of each box of `a` that lies in each of `b`."""
    return _shared_areas(a, b) / sizes(a).prod(1)[:, None]


def overlaps(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """[N, 4], [M, 4] -> [N, M]: intersection over union."""
    shared = _shared_areas(a, b)
    return shared / (sizes(a).prod(1)[:, None] + sizes(b).prod(1) - shared)


def distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """[N, 4], [M, 4] -> [N, M]: between centres, in mean sides of `a`. Infinite where a side differs twofold."""
    apart = np.linalg.norm(centres(a)[:, None] - centres(b), axis=-1) / np.sqrt(sizes(a).prod(1))[:, None]
    return np.where(np.abs(np.log2(sizes(a)[:, None] / sizes(b))).max(-1) < 1, apart, np.inf)


def _shared_areas(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])).clip(0).prod(-1)
