"""Time quad IoU and NMS beside OpenCV: `python scripts/benchmark_geometry.py`. Needs the `test` extra."""

import functools
import timeit
from collections.abc import Callable

import cv2
import jax
import numpy as np
import shapely

from jaxdet.geometry import quad_iou, quad_nms

COUNT = 1000
REFERENCE_ROWS = 50  # OpenCV and Shapely are too slow for the whole matrix
IOU_THRESHOLD = 0.45


def convex_quads(rng: np.random.Generator, spread: float) -> np.ndarray:
    """[COUNT, 4, 2]: quads inscribed in turned ellipses, whose centres fill a square `spread` pixels wide."""
    angles = (np.arange(4) + rng.uniform(-0.3, 0.3, (COUNT, 4))) * np.pi / 2
    major, minor = rng.uniform(25, 60, (2, COUNT, 1))
    corners = (major * np.cos(angles) + 1j * minor * np.sin(angles)) * np.exp(2j * np.pi * rng.random((COUNT, 1)))
    return (np.stack([corners.real, corners.imag], -1) + rng.uniform(0, spread, (COUNT, 1, 2))).astype(np.float32)


def best_seconds(function: Callable[[], object], repeats: int) -> float:
    """The fastest call, which leaves out compilation and most of the machine's noise."""
    return min(timeit.repeat(lambda: jax.block_until_ready(function()), number=1, repeat=repeats))


def opencv_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """[N, 4, 2], [M, 4, 2] -> [N, M], for convex quads."""
    others = list(b)
    shared = np.array([[cv2.intersectConvexConvex(quad, other)[0] for other in others] for quad in a])
    return shared / (
        np.add.outer([cv2.contourArea(quad) for quad in a], [cv2.contourArea(quad) for quad in b]) - shared
    )


def opencv_nms(quads: np.ndarray, scores: np.ndarray) -> list[int]:
    """The kept indices, best first."""
    outlines, areas = list(quads), [cv2.contourArea(quad) for quad in quads]

    def overlap(i: int, j: int) -> bool:
        shared = cv2.intersectConvexConvex(outlines[i], outlines[j])[0]
        return shared > IOU_THRESHOLD * (areas[i] + areas[j] - shared)

    kept: list[int] = []
    for candidate in np.argsort(-scores).tolist():
        if not any(overlap(index, candidate) for index in kept):
            kept.append(candidate)
    return kept


def shapely_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """[N, 4, 2], [M, 4, 2] -> [N, M], in float64."""
    rows, columns = np.asarray(shapely.polygons(a))[:, None], shapely.polygons(b)
    shared = shapely.area(shapely.intersection(rows, columns))
    return shared / (shapely.area(rows) + shapely.area(columns) - shared)


def report_iou(quads: np.ndarray) -> None:
    on_device, rows = jax.device_put(quads), quads[:REFERENCE_ROWS]
    rate = COUNT * COUNT / best_seconds(lambda: quad_iou(on_device, on_device), 50)
    opencv_rate = REFERENCE_ROWS * COUNT / best_seconds(lambda: opencv_iou(rows, quads), 3)
    exact = shapely_iou(rows, quads)
    error = np.abs(quad_iou(on_device, on_device)[:REFERENCE_ROWS] - exact).max()
    opencv_error = np.abs(opencv_iou(rows, quads) - exact).max()
    print(f"Quad IoU: {rate / 1e6:.0f} M pairs/s, OpenCV {opencv_rate / 1e6:.2f} M ({rate / opencv_rate:.0f}×)")
    print(f"Largest error against Shapely: {error:.1e}, OpenCV {opencv_error:.1e}")


def report_nms(name: str, quads: np.ndarray, scores: np.ndarray) -> None:
    nms = functools.partial(quad_nms, jax.device_put(quads), jax.device_put(scores), None, IOU_THRESHOLD, COUNT)
    seconds, opencv_seconds = best_seconds(nms, 30), best_seconds(lambda: opencv_nms(quads, scores), 2)
    indices, valid = jax.device_get(nms())
    agreement = "the same" if indices[valid].tolist() == opencv_nms(quads, scores) else "others"
    print(
        f"NMS of {COUNT} {name} quads: {seconds * 1e3:.2f} ms, keeping {valid.sum()}; "
        f"OpenCV {opencv_seconds * 1e3:.0f} ms ({opencv_seconds / seconds:.0f}×), keeping {agreement}"
    )


def main() -> None:
    rng = np.random.default_rng(0)
    print(f"jax {jax.__version__} on {jax.devices()[0].device_kind}, OpenCV {cv2.__version__} called from Python")
    report_iou(convex_quads(rng, spread=100))
    for name, spread in ("crowded", 120), ("scattered", 2000):
        report_nms(name, convex_quads(rng, spread), rng.random(COUNT, np.float32))


if __name__ == "__main__":
    main()
