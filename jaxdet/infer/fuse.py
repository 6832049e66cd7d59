"""Fused pictures of visible and infrared files, measured against plain averaging."""

import csv
import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import jax
import numpy as np

from jaxdet.data.images import find_images, write_image
from jaxdet.errors import JaxdetError, require
from jaxdet.infer.model import Model
from jaxdet.infer.partners import find_partners

MEASURES = "entropy", "ssim", "correlation"

_NETWORK_REACH = 24  # pixels that the convolutions and the rule of fusion see to each side
_CORE = 6  # margins in the side of the part of a window that is kept
_SSIM_WINDOW, _SSIM_SIGMA = 11, 1.5


@dataclass
class Fused:
    pairs: int = 0
    means: dict[str, dict[str, float]] = field(default_factory=dict)  # for "network" and "average", each of MEASURES
    errors: list[JaxdetError] = field(default_factory=list)  # of the pairs that were incomplete or unreadable


def fuse_files(model: Model, visible: Path, infrared: Path | None, out: Path) -> Fused:
    """Write `out/pictures` and `out/quality.csv`, for a pair or two folders. A bad pair does not stop the others."""
    fuse = fuser(model)
    require(visible.exists(), f"{visible}: no such file or folder")
    root, images = (visible, find_images(visible)) if visible.is_dir() else (visible.parent, [visible])
    require(images, f"{visible}: holds no images")
    partners, pictures, table = find_partners(visible, images, infrared), out / "pictures", out / "quality.csv"
    for path in pictures, table:
        require(not path.exists(), f"{path}: exists already; choose another --out")
    done = Fused()
    rows: list[tuple[Any, ...]] = []
    for path in partners.files:
        name = path.relative_to(root)
        try:
            pair = partners.read(path)
            fused = {"network": fuse(pair), "average": np.rint(pair[..., :3] / 2 + pair[..., 3:] / 2).astype(np.uint8)}
            (pictures / name).parent.mkdir(parents=True, exist_ok=True)
            write_image(pictures / name, fused["network"])
        except JaxdetError as error:
            done.errors.append(error)
            continue
        rows += [(name.as_posix(), method, *quality(picture, pair)) for method, picture in fused.items()]
        done.pairs += 1
    if rows:
        with table.open("x", newline="", encoding="utf-8", errors="replace") as file:
            csv.writer(file).writerows([("image", "method", *MEASURES), *rows])
        for method in "network", "average":
            means = np.mean([row[2:] for row in rows if row[1] == method], 0)
            done.means[method] = dict(zip(MEASURES, means.round(4).tolist(), strict=True))
    return done


def fuser(model: Model) -> Callable[[np.ndarray], np.ndarray]:
    """From a pair's four channels to an RGB picture, a window at a time, so one compilation serves all sizes."""
    detector: Any = model.detector
    require(getattr(detector, "fusion", None), "this model has no fusion network; train Mask R-CNN on pairs for one")
    # Windows start on the grid of the network's cells and of its coarse base, so that they agree where they meet.
    base, variables = detector.fusion.base, jax.device_put(model.variables)
    step = math.lcm(base or 1, 2)
    margin = step * math.ceil((2 * base + _NETWORK_REACH) / step)
    core = _CORE * margin

    def fuse(pair: np.ndarray) -> np.ndarray:
        height, width = pair.shape[:2]
        below, beside = margin + -height % core, margin + -width % core
        padded = cv2.copyMakeBorder(pair, margin, below, margin, beside, cv2.BORDER_REFLECT)
        picture = np.empty((height, width, 3), np.uint8)
        for y, x in itertools.product(range(0, height, core), range(0, width, core)):
            window = padded[None, y : y + core + 2 * margin, x : x + core + 2 * margin]
            fused, part = np.asarray(_fuse(detector, variables, window))[0], picture[y : y + core, x : x + core]
            part[:] = np.rint(fused[margin : margin + part.shape[0], margin : margin + part.shape[1]])
        return picture

    return fuse


def quality(picture: np.ndarray, pair: np.ndarray) -> list[float]:
    """The entropy of a picture's grey levels, and their SSIM and correlation with the pair's, averaged over the two.

    They are worked out on the host, where a new size of image compiles nothing.
    """
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    counts = np.unique(grey, return_counts=True)[1]
    entropy = (counts / grey.size * np.log2(grey.size / counts)).sum()
    fused, *sources = (x.astype(np.float64) for x in (grey, cv2.cvtColor(pair, cv2.COLOR_RGBA2GRAY), pair[..., 3]))
    likenesses = (np.mean([measure(fused, source) for source in sources]) for measure in (_ssim, _correlation))
    return [round(float(value), 4) for value in (entropy, *likenesses)]


def _ssim(x: np.ndarray, y: np.ndarray) -> float:
    rows, columns = (_gaussian(min(_SSIM_WINDOW, side)) for side in x.shape)
    inside = slice(x.shape[0] - len(rows) + 1), slice(x.shape[1] - len(columns) + 1)
    mean_x, mean_y, squares, product = (
        cv2.sepFilter2D(z, -1, columns, rows, anchor=(0, 0))[inside] for z in (x, y, x * x + y * y, x * y)
    )
    both, each, floors = mean_x * mean_y, mean_x**2 + mean_y**2, (255 * np.array([0.01, 0.03])) ** 2
    brightness = (2 * both + floors[0]) / (each + floors[0])
    return float((brightness * (2 * (product - both) + floors[1]) / (squares - each + floors[1])).mean())


def _gaussian(size: int) -> np.ndarray:
    weights = np.exp(-(((np.arange(size) - (size - 1) / 2) / _SSIM_SIGMA) ** 2) / 2)
    return weights / weights.sum()


def _correlation(x: np.ndarray, y: np.ndarray) -> float:
    return float(np.corrcoef(x.ravel(), y.ravel())[0, 1]) if np.ptp(x) and np.ptp(y) else 0.0


@functools.partial(jax.jit, static_argnums=0)
def _fuse(detector: Any, variables: Any, images: jax.Array) -> jax.Array:
    return detector.fuse(variables, images)
