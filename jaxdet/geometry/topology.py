"""Classes that are parts of others, as a runway is of an airport: learning such relations and enforcing them."""

import functools
from collections import Counter
from collections.abc import Sequence

import jax
import numpy as np

from jaxdet.geometry.boxes import box_area, paired_box_intersection
from jaxdet.geometry.objects import Array, Objects
from jaxdet.geometry.quads import paired_quad_intersection, quad_area

_INSIDE = 0.5  # the share of a part's area that its whole must exceed
_PAIRS_AT_ONCE = 4096


def inside_wholes(objects: Objects, part_of: tuple[tuple[int, int], ...], whole_score: float = 0.0) -> jax.Array:
    """One image's `valid` [N], less the parts that are not mostly inside a valid object of one of their wholes.

    `part_of` holds (part, whole) classes, and a whole counts from `whole_score`. Quads are used if there are any.
    """
    if not part_of:
        return objects.valid
    parts, wholes = (objects.classes[:, None] == np.array([column]) for column in zip(*part_of, strict=True))
    related = (parts[:, None] & wholes[None]).any(-1) & (objects.valid & (objects.scores >= whole_score))[None]
    shapes = objects.boxes if objects.quads is None else objects.quads
    enclosed = (related & _lies_inside(shapes[:, None], shapes[None], objects.quads is not None)).any(1)
    return objects.valid & (enclosed | ~parts.any(1))


def find_parts(labels: Sequence[Objects], min_share: float = 0.98, min_images: int = 10) -> tuple[tuple[int, int], ...]:
    """The sorted (part, whole) classes that the unpadded labels of some images show, on the host.

    A relation holds if the part occurs in `min_images` images or more and at least `min_share` of its instances lie
    mostly inside an instance of the whole. Two classes that each lie inside the other are not related.
    """
    labels = [objects for objects in labels if len(objects.classes)]
    if not labels:
        return ()
    classes = np.concatenate([objects.classes for objects in labels])
    inner, outer = _nested_pairs(labels)
    instances = Counter(classes.tolist())
    images = Counter(label for objects in labels for label in np.unique(objects.classes).tolist())
    # An object inside two wholes of one class counts once.
    placements = set(zip(inner.tolist(), classes[outer].tolist(), strict=True))
    enclosed = Counter((int(classes[index]), whole) for index, whole in placements)
    found = {(part, whole) for (part, whole), count in enclosed.items() if count / instances[part] >= min_share}
    return tuple(
        sorted((part, whole) for part, whole in found if images[part] >= min_images and (whole, part) not in found)
    )


@functools.partial(jax.jit, static_argnames="are_quads")
def _lies_inside(inner: Array, outer: Array, are_quads: bool) -> jax.Array:
    if are_quads:
        return paired_quad_intersection(inner, outer) > _INSIDE * quad_area(inner)
    return paired_box_intersection(inner, outer) > _INSIDE * box_area(inner)


def _nested_pairs(labels: Sequence[Objects]) -> np.ndarray:
    """[2, P]: objects and those of another class that they lie inside, as indices into all labels end to end."""
    are_quads = all(objects.quads is not None for objects in labels)
    shapes = np.concatenate([objects.quads if are_quads else objects.boxes for objects in labels])
    starts = np.cumsum([0] + [len(objects.classes) for objects in labels[:-1]])
    pairs = np.concatenate([start + _touching_pairs(objects) for start, objects in zip(starts, labels, strict=True)])
    inside = np.zeros(len(pairs), bool)
    for start in range(0, len(pairs), _PAIRS_AT_ONCE):
        chunk = slice(start, start + _PAIRS_AT_ONCE)
        # Every chunk is filled to one size, so that one compilation serves any data set.
        inner, outer = np.resize(pairs[chunk], (_PAIRS_AT_ONCE, 2)).T
        inside[chunk] = np.asarray(_lies_inside(shapes[inner], shapes[outer], are_quads))[: len(pairs) - start]
    return pairs[inside].T


def _touching_pairs(objects: Objects) -> np.ndarray:
    """[P, 2]: the pairs of different classes whose boxes overlap, both ways round."""
    boxes, classes = np.asarray(objects.boxes), np.asarray(objects.classes)
    starts_before_end = (boxes[:, None, :2] < boxes[None, :, 2:]).all(-1)
    return np.argwhere(starts_before_end & starts_before_end.T & (classes[:, None] != classes))
