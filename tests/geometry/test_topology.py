import dataclasses

import jax
import numpy as np
import pytest

from jaxdet.geometry import Objects, find_parts, inside_wholes

AIRPORT, INSIDE, MOSTLY_INSIDE = [0, 0, 100, 100], [10, 10, 30, 20], [85, 10, 105, 20]
MOSTLY_OUTSIDE, OUTSIDE = [95, 10, 115, 20], [200, 10, 220, 20]


def scene(boxes, classes, quads=True):
    objects = Objects.from_quads(np.reshape(boxes, (-1, 4))[:, [0, 1, 2, 1, 2, 3, 0, 3]], classes)
    return objects if quads else dataclasses.replace(objects, quads=None)


def survivors(objects, part_of):
    return np.flatnonzero(jax.jit(inside_wholes, static_argnums=1)(objects, part_of)).tolist()


@pytest.mark.parametrize("quads", [True, False])
def test_parts_must_lie_mostly_inside_a_valid_whole(quads):
    objects = scene([AIRPORT, INSIDE, MOSTLY_INSIDE, MOSTLY_OUTSIDE, OUTSIDE], [0, 1, 1, 1, 2], quads).padded(7)
    assert survivors(objects, ((1, 0),)) == [0, 1, 2, 4]
    assert survivors(objects, ()) == [0, 1, 2, 3, 4]
    objects.valid[0] = False
    assert survivors(objects, ((1, 0),)) == [4]


def test_any_one_of_several_wholes_is_enough():
    objects = scene([AIRPORT, INSIDE, OUTSIDE, OUTSIDE, MOSTLY_OUTSIDE], [0, 1, 2, 1, 1], quads=False)
    assert survivors(objects, ((1, 0), (1, 2))) == [0, 1, 2, 3]


def test_quads_decide_where_there_are_any():
    objects = Objects.from_quads([[[50, 0], [100, 50], [50, 100], [0, 50]], [[0, 0], [9, 0], [9, 9], [0, 9]]], [0, 1])
    assert survivors(objects, ((1, 0),)) == [0]
    assert survivors(dataclasses.replace(objects, quads=None), ((1, 0),)) == [0, 1]


def test_no_objects():
    assert survivors(scene([], []), ((1, 0),)) == []
    assert find_parts([]) == find_parts([scene([], [])]) == find_parts([scene([AIRPORT], [0])] * 20) == ()


@pytest.mark.parametrize("quads", [True, False])
def test_parts_are_found_despite_a_rare_exception(quads):
    usual = scene([INSIDE, AIRPORT, MOSTLY_INSIDE, OUTSIDE], [3, 1, 3, 7], quads)
    assert find_parts([scene([INSIDE], [3], quads), scene([], [], quads), *[usual] * 1100]) == ((3, 1),)


def test_weak_or_mutual_evidence_gives_no_relation():
    nested, alone = scene([AIRPORT, AIRPORT, INSIDE], [0, 0, 1]), scene([INSIDE], [1])
    assert find_parts([nested] * 10) == ((1, 0),)
    assert find_parts([nested] * 9) == ()
    assert find_parts([nested] * 18 + [alone] * 2) == ()
    assert find_parts([scene([AIRPORT, AIRPORT], [0, 1])] * 20) == ()
