"""Merging detections across the seams of tiles.

Each step sees one tile, or its window of nine, in static shapes. So one compilation serves every image, the time is
linear in the tiles, and Python and the SavedModel share all but the loop:

1. `place` drops the fragments of which a neighbour sees more.
2. `link` pairs what is left with the neighbours' views of the same objects.
3. `spread`, repeated, tells all the views of an object which of them is best, how far they reach together, and
   what their masks cover.
4. `finish` keeps the best.

A weak view can complete a strong one, so tiles are searched at a least score of 0, and only `finish` takes a threshold.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdet import geometry
from jaxdet.geometry import Objects
from jaxdet.geometry.arrays import cross, ratio
from jaxdet.infer.patches import reframe
from jaxdet.infer.tiles import MIDDLE, STEPS, Tile

Window = TypeVar("Window")

MOST_SPREADS = 16  # so the longest object spans this many tiles

_SIDES = np.array([3, 1, 5, 7])  # of a window: the tiles to the left, above, to the right and below
_FACING = np.arange(len(STEPS))[:, None] == _SIDES[None]
_SAME_IOU = 0.45
_COVERED, _CONTINUED = 0.5, 0.1  # how much of a fragment a whole view shares, and how much another fragment does
_DOUBT = 5  # a whole view outranks a fragment, and any view extends one, unless it scores this many times lower
_QUAD_DIRECTIONS, _BOX_DIRECTIONS = 16, 4
_LEAST_GROWTH = 0.01  # pixels, or of a patch's cell; more than rounding


class Views(NamedTuple):
    """One tile's detections, in the pixels of the zoomed image."""

    shapes: Array  # boxes [N, 4] or quads [N, 4, 2]
    scores: Array
    classes: Array
    valid: Array
    cut: Array  # [N, 4]: whether it reaches an edge with a tile beyond it, in the order of a box's sides
    patches: Any  # [N, S, S] over the boxes, or (), which unlike None is empty to TensorFlow too


class Groups(NamedTuple):
    """What each of a tile's views has learned of its object."""

    sources: Array  # [N, 9]: the views that it learns from, as rows of the window's 9·N
    rank: Array  # of the best view
    best: Array  # the number of that view in the image
    reach: Array  # [N, directions, 2]: the farthest corner of any view in each direction
    patches: Any  # the union of the views' masks, over the box around `reach`; or ()


def place(found: Objects, tile: Tile, overlap: int) -> Views:
    """One tile's detections in its own pixels, less those that are better left to a neighbour."""
    frames, has_side = _frames(tile), (tile.window[_SIDES] != tile.window[MIDDLE])[None]
    origin, outwards = frames[MIDDLE, :2], jnp.array([[-1, -1, 1, 1]])
    boxes = found.boxes + jnp.tile(origin, (1, 2))
    margin = max(2, overlap / 8)  # a detector ends a fragment near the tile's edge, not on it
    cut = has_side & ((boxes - frames[None, MIDDLE]) * outwards > -margin)
    # Twice the margin, lest two tiles that differ a little each leave an object to the other.
    seen_beyond = (jnp.roll(boxes, 2, 1) - frames[_SIDES, [2, 3, 0, 1]][None]) * outwards > 2 * margin
    # A tile that moved back may overlap tiles outside its window. Its neighbour answers for that part.
    early = has_side[:, :2] & (boxes[:, 2:] <= tile.due[None, ::-1])
    valid = found.valid & ~(cut & seen_beyond).any(1) & ~early.any(1)
    shapes = boxes if found.quads is None else found.quads + origin[None, None]
    return Views(shapes, found.scores, found.classes, valid, cut, () if found.patches is None else found.patches)


def link(window: Views, tile: Tile) -> Groups:
    """Pair the middle tile's views with those of each neighbour, where each is the other's best match."""
    own, frames = _part(window, MIDDLE), _frames(tile)
    rows = jnp.arange(len(own.valid))
    itself, is_cut = MIDDLE * len(rows) + rows, own.cut.any(1)

    def sources(step: Array) -> Array:
        other, facing = _part(window, step), jnp.asarray(_FACING)[step]
        shared = jnp.concatenate(
            [frames[MIDDLE, :2].clip(frames[step, :2]), frames[MIDDLE, 2:].clip(0, frames[step, 2:])]
        )
        likeness, same = _compare(own, other, shared, facing)
        partner = likeness.argmax(1)
        mutual = (likeness.max(1) > 0) & (likeness.argmax(0)[partner] == rows)
        # A whole view learns from no mere fragment, which could chain two objects together.
        learns = mutual & (is_cut | same[rows, partner]) & (other.scores[partner] * _DOUBT >= own.scores)
        return jnp.where(learns, step * len(rows) + partner, itself)

    def sources_if_any(step: Array) -> Array:
        return jax.lax.cond(tile.window[step] != tile.window[MIDDLE], sources, lambda _: itself, step)

    corners = own.shapes if own.shapes.ndim == 3 else geometry.box_to_quad(own.shapes)
    directions = _directions(_QUAD_DIRECTIONS if own.shapes.ndim == 3 else _BOX_DIRECTIONS)
    return Groups(
        sources=jax.lax.map(sources_if_any, jnp.arange(len(STEPS))).T,
        rank=jnp.where(is_cut, own.scores / _DOUBT, own.scores),
        best=tile.window[MIDDLE] * len(rows) + rows,
        reach=corners[rows[:, None], (corners[:, :, None] * directions[None, None]).sum(-1).argmax(1)],
        patches=own.patches,
    )


def spread(window: Groups) -> tuple[Groups, Array]:
    """The middle tile's groups after they hear from their sources, and whether that changed any."""
    own = _part(window, MIDDLE)
    rank, best, reach = (x.reshape(-1, *x.shape[2:])[own.sources] for x in (window.rank, window.best, window.reach))
    best = jnp.where(rank == rank.max(1, keepdims=True), best, jnp.iinfo(best.dtype).max).min(1)
    growth = ((reach - own.reach[:, None]) * _directions(reach.shape[2])[None, None]).sum(-1)
    grows = growth.max(1) > _LEAST_GROWTH
    farthest = jnp.take_along_axis(reach, growth.argmax(1)[:, None, :, None], 1)[:, 0]
    groups = Groups(own.sources, rank.max(1), best, jnp.where(grows[..., None], farthest, own.reach), ())
    changed = grows.any() | (best != own.best).any()
    if isinstance(own.patches, tuple):
        return groups, changed
    heard = window.patches.reshape(-1, *own.patches.shape[1:])[own.sources]
    boxes = jnp.broadcast_arrays(geometry.quad_to_box(reach), geometry.quad_to_box(groups.reach)[:, None])
    patches = reframe(heard, *boxes).max(1)
    return groups._replace(patches=patches), changed | (patches > own.patches + _LEAST_GROWTH).any()


def finish(views: Views, groups: Groups, tile: Tile, min_score: Array) -> Objects:
    """The objects whose best view is in this tile, in no order. One that no tile saw whole spans its fragments."""
    rows = jnp.arange(len(views.valid))
    valid = views.valid & (groups.best == tile.window[MIDDLE] * len(rows) + rows) & (views.scores >= min_score)
    joined = views.cut.any(1) & (groups.sources != groups.sources[:, MIDDLE, None]).any(1)
    if views.shapes.ndim == 2:
        boxes = jnp.where(joined[:, None], geometry.quad_to_box(groups.reach), views.shapes)
        masked = not isinstance(views.patches, tuple)
        patches = jnp.where(joined[:, None, None], groups.patches, views.patches) if masked else None
        return Objects(boxes, views.scores, views.classes, valid, patches=patches)
    spanning = geometry.align_corners(_largest_quad(groups.reach), views.shapes)
    quads = jnp.where(joined[:, None, None], spanning, views.shapes)
    return Objects(geometry.quad_to_box(quads), views.scores, views.classes, valid, quads)


def _compare(a: Views, b: Views, shared: Array, facing: Array) -> tuple[Array, Array]:
    """[N, N] twice: how alike two tiles' views are (0 if they cannot be of one object), and if they nearly coincide.

    They are compared in the `shared` box, which both tiles see. `facing` marks the side of `a` that `b` lies on.
    """
    area: Callable[[Array], Array]
    if a.shapes.ndim == 3:
        area, intersection, shared = geometry.quad_area, geometry.paired_quad_intersection, geometry.box_to_quad(shared)
    else:
        area, intersection = geometry.box_area, geometry.paired_box_intersection
    common = intersection(a.shapes[:, None], b.shapes[None])
    seen_a, seen_b = intersection(jnp.stack([a.shapes, b.shapes]), shared[None, None])
    seen_a, seen_b = jnp.maximum(seen_a[:, None], common), jnp.maximum(seen_b[None], common)
    cut_a, cut_b = (a.cut & facing[None]).any(1)[:, None], (b.cut & jnp.roll(facing, 2)[None]).any(1)[None]

    same = common > _SAME_IOU * (area(a.shapes)[:, None] + area(b.shapes)[None] - common)
    share = jnp.where(cut_a & cut_b, _CONTINUED, _COVERED)
    part = (cut_a & (common > share * seen_a)) | (cut_b & (common > share * seen_b))
    possible = (same | part) & (a.classes[:, None] == b.classes[None]) & a.valid[:, None] & b.valid[None]
    # Scores count, so that a faint detection does not take a strong one's partner.
    likeness = ratio(common, seen_a + seen_b - common) * jnp.sqrt(a.scores[:, None] * b.scores[None])
    return jnp.where(possible, likeness, 0), same


def _largest_quad(reach: Array) -> Array:
    """[N, directions, 2] -> [N, 4, 2], clockwise: two opposite points, and the farthest on each side of their line."""
    starts, ends = jnp.split(reach, 2, 1)
    sides = cross((ends - starts)[:, :, None], reach[:, None] - starts[:, :, None])
    rows = jnp.arange(len(reach))
    diagonal = jnp.ptp(sides, 2).argmax(1)
    left, right = sides[rows, diagonal].argmin(1), sides[rows, diagonal].argmax(1)
    return jnp.stack([starts[rows, diagonal], reach[rows, left], ends[rows, diagonal], reach[rows, right]], 1)


def _frames(tile: Tile) -> Array:
    """[9, 4]: the window's tiles as boxes."""
    return jnp.concatenate([tile.starts[:, ::-1], tile.ends[:, ::-1]], 1).astype(jnp.float32)


def _directions(count: int) -> np.ndarray:
    angles = 2 * np.pi * np.arange(count) / count
    return np.stack([np.cos(angles), np.sin(angles)], 1).astype(np.float32)


def _part(window: Window, step: Array | int) -> Window:
    return jax.tree.map(lambda field: field[step], window)
