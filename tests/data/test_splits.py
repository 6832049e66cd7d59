import dataclasses
import json

import numpy as np
import pytest

from jaxdet.data.records import Dataset, Record
from jaxdet.data.splits import split_to_json, with_validation
from jaxdet.errors import JaxdetError
from jaxdet.geometry import Objects


def frames(numbers, objects=1):
    labels = Objects.from_quads(np.zeros((objects, 4, 2)), [0] * objects)
    return [Record(f"frame{number}.png", (1, 1), labels, lambda: None) for number in numbers]


def dataset(**splits):
    return Dataset("yolo", ("a",), "box", splits)


def numbers(data, split):
    return [int(record.name[5:-4]) for record in data.splits[split]]


def test_the_datas_own_split_is_kept():
    data = dataset(train=frames(range(5)), val=frames([5]))
    assert with_validation(data) is data


@pytest.mark.parametrize("count", [2, 7, 100, 1000])
def test_long_runs_of_frames_are_held_out(count):
    data = with_validation(dataset(train=sorted(frames(range(count)), key=lambda record: record.name)))
    train, val = numbers(data, "train"), numbers(data, "val")
    assert sorted(train + val) == list(range(count))
    assert len(val) == max(1, round(0.15 * count))
    assert (np.diff(val) != 1).sum() < 5
    assert val == numbers(with_validation(dataset(train=frames(range(count)))), "val")
    assert "held out" in data.notes[0]
    assert with_validation(data) is data


def test_val_that_repeats_train_is_replaced():
    data = with_validation(dataset(train=frames(range(20)), val=frames(range(20)), test=frames([30])))
    assert [numbers(data, split) for split in ("train", "val", "test")] == [list(range(17)), [17, 18, 19], [30]]


def test_shared_images_leave_training():
    data = with_validation(dataset(train=frames(range(4)), val=frames([3, 4])))
    assert (numbers(data, "train"), numbers(data, "val"), len(data.notes)) == ([0, 1, 2], [3, 4], 1)


def test_both_sides_get_labels():
    data = with_validation(dataset(train=frames(range(10)) + frames(range(10, 40), objects=0)))
    assert (numbers(data, "val"), len(data.splits["train"])) == ([8, 9], 38)


@pytest.mark.parametrize(
    ("splits", "message"),
    [
        ({"test": frames([1])}, "no training images.*test"),
        ({"train": frames(range(9), objects=0), "val": frames([9])}, "has a label"),
        ({"train": frames([1])}, "too few"),
    ],
)
def test_too_little_data(splits, message):
    with pytest.raises(JaxdetError, match=message):
        with_validation(dataset(**splits))


def videos(*lengths):
    """Frames whose names interleave, so that only `sequence` tells their videos."""
    return [
        dataclasses.replace(record, sequence=f"video{index}")
        for index, length in enumerate(lengths)
        for record in frames(range(index, length * len(lengths), len(lengths)))
    ]


@pytest.mark.parametrize("seed", range(10))
def test_whole_videos_are_held_out(seed):
    rng = np.random.default_rng(seed)
    records = videos(*rng.integers(10, 40, rng.integers(8, 20)))
    data = with_validation(dataset(train=records + frames(range(5000, 5020))))
    train, val = ({record.sequence for record in data.splits[split]} for split in ("train", "val"))
    assert train & val == {None}
    assert 0.05 < len(data.splits["val"]) / (len(records) + 20) < 0.35
    assert len(set(numbers(data, "train") + numbers(data, "val"))) == len(records) + 20
    shuffled = with_validation(dataset(train=frames(range(5000, 5020)) + records[::-1]))
    assert json.loads(json.dumps(split_to_json(data))) == split_to_json(shuffled)


def test_two_equal_videos_give_runs_of_frames():
    data = with_validation(dataset(train=videos(50, 50)))
    assert numbers(data, "val") == list(range(71, 100, 2))
