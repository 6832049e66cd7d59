"""Detection in one image, a tile at a time, from Python."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import cv2
import jax
import numpy as np

from jaxdet.data.images import to_8_bit
from jaxdet.data.letterbox import Size, resize_objects
from jaxdet.geometry import Objects
from jaxdet.infer import seams
from jaxdet.infer.tiles import MIDDLE, Grid, Tile, Tiling

_place = jax.jit(seams.place, static_argnums=2)
_link, _spread, _finish = jax.jit(seams.link), jax.jit(seams.spread), jax.jit(seams.finish)


def detect_by_tiles(
    image: np.ndarray,
    canvas: Size,
    tiling: Tiling,
    detect: Callable[[Iterable[np.ndarray]], Iterator[Objects]],
    min_score: np.float32,
) -> Objects:
    """An image's detections, best first. `detect` gives each canvas's padded ones, at a least score of 0."""
    height, width = zoomed = tiling.zoomed(image.shape[:2])
    pixels = to_8_bit(image)
    if zoomed != image.shape[:2]:
        pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
    grid, size = Grid(canvas, tiling.overlap), np.array(zoomed, np.int32)
    tiles = [grid.tile(size, index) for index in np.arange(grid.count(size), dtype=np.int32)]
    found = _merge(detect(_cut(pixels, tile, canvas) for tile in tiles), tiles, tiling.overlap, min_score)
    return resize_objects(found.take(np.argsort(-found.scores, kind="stable")), zoomed, image.shape[:2])


def _cut(pixels: np.ndarray, tile: Tile, canvas: Size) -> np.ndarray:
    (top, left), (bottom, right) = tile.starts[MIDDLE], tile.ends[MIDDLE]
    part = pixels[top:bottom, left:right]
    below, beside = canvas[0] - part.shape[0], canvas[1] - part.shape[1]
    return cv2.copyMakeBorder(part, 0, below, 0, beside, cv2.BORDER_CONSTANT, value=cv2.mean(part))


def _merge(found: Iterable[Objects], tiles: Sequence[Tile], overlap: int, min_score: np.float32) -> Objects:
    views = _stack(_place(objects, tile, overlap) for objects, tile in zip(found, tiles, strict=True))
    groups = _stack(_link(_take(views, tile.window), tile) for tile in tiles)
    windows, unsettled = np.stack([tile.window for tile in tiles]), np.arange(len(tiles))
    for _ in range(seams.MOST_SPREADS):
        spread, changed = _stack(_spread(_take(groups, window)) for window in windows[unsettled])
        for field, values in zip(jax.tree.leaves(groups), jax.tree.leaves(spread), strict=True):
            field[unsettled] = values
        unsettled = np.unique(windows[unsettled[changed]])
        if not len(unsettled):
            break
    kept = _stack(_finish(*_take((views, groups), index), tile, min_score) for index, tile in enumerate(tiles))
    return kept.take(kept.valid)


def _stack(trees: Iterable[Any]) -> Any:
    # Copies, since a view keeps its device buffer and all that comes with it.
    return jax.tree.map(lambda *fields: np.stack(fields), *(jax.tree.map(np.array, tree) for tree in trees))


def _take(tree: Any, index: np.ndarray | int) -> Any:
    return jax.tree.map(lambda field: field[index], tree)
