"""Making sure of a validation split that training never sees."""

import dataclasses
import hashlib
import re
from collections.abc import Sequence

from jaxdet.data.records import Dataset, Record
from jaxdet.errors import JaxdetError

VALIDATION_SHARE = 0.15
_MIN_BLOCK_LENGTH = 20
_MAX_BLOCKS = 5
_VIDEO_SHARES = 0.05, 0.35  # what whole videos may come to; outside this, runs of their frames are held out


def with_validation(dataset: Dataset) -> Dataset:
    """The data with "train" and "val" splits that share no image. Images are told apart by name."""
    train, val = dataset.splits.get("train", ()), dataset.splits.get("val", ())
    if not train:
        found = ", ".join(split for split, records in dataset.splits.items() if records) or "none"
        raise JaxdetError(f"the data has no training images (splits found: {found})")
    if not _any_labelled(train):
        raise JaxdetError(f"none of the {len(train)} training images has a label")
    val_names = {record.name for record in val}
    unshared = [record for record in train if record.name not in val_names]
    if val and len(unshared) == len(train):
        return dataset
    if val and _any_labelled(unshared):
        note = f"{len(train) - len(unshared)} images are in both train and val; they are left out of training"
        train = unshared
    else:
        cause = "val repeats the training images" if val else "the data has no val split"
        train, val = _hold_out(train)
        note = f"{cause}, so {len(val)} of the {len(train) + len(val)} training images are held out for validation"
    splits = {**dataset.splits, "train": tuple(train), "val": tuple(val)}
    return dataclasses.replace(dataset, splits=splits, notes=(*dataset.notes, note))


def can_be_split(dataset: Dataset) -> bool:
    """Whether it has labelled training images enough to spare one."""
    return sum(bool(record.labels.count) for record in dataset.splits.get("train", ())) >= 2


def unique_records(dataset: Dataset) -> list[Record]:
    """Every image once, even one that is in two splits."""
    return list({record.name: record for split in dataset.splits.values() for record in split}.values())


def split_to_json(dataset: Dataset) -> dict[str, list[str]]:
    """The names of each split's images, to save with a run."""
    return {split: [record.name for record in records] for split, records in dataset.splits.items()}


def _hold_out(records: Sequence[Record]) -> tuple[list[Record], list[Record]]:
    ordered = sorted(records, key=_natural_order)
    labelled = [record for record in ordered if record.labels.count]
    if len(labelled) < 2:
        raise JaxdetError("one labelled image is too few to split into train and val; add more, or a val split")
    for cut in _cut_videos, _cut_blocks:
        train, val = cut(ordered)
        if _any_labelled(train) and _any_labelled(val):
            return train, val
    train, val = _cut_blocks(labelled)  # the blocks met only background
    return train + [record for record in ordered if not record.labels.count], val


def _cut_videos(ordered: list[Record]) -> tuple[list[Record], list[Record]]:
    """Hold out whole videos, and blocks of the still images; or nothing, if no videos come near the share."""
    videos: dict[str, list[Record]] = {}
    for record in ordered:
        videos.setdefault(record.sequence or "", []).append(record)
    stills = videos.pop("", [])
    frames = len(ordered) - len(stills)
    least, most = (share * frames for share in _VIDEO_SHARES)
    held: set[str] = set()
    count = 0
    # A hash is a shuffle that no library's release changes, and that a new video disturbs least.
    for name in sorted(videos, key=lambda name: hashlib.sha256(ascii(name).encode()).digest()):
        length = len(videos[name])
        nearer = count + length / 2 < VALIDATION_SHARE * frames
        if (nearer or count < least) and count + length <= most and _any_labelled(videos[name]):
            held.add(name)
            count += length
    if not held or count < least:
        return ordered, []
    train, val = _cut_blocks(stills) if len(stills) > 1 else (stills, [])
    for name, records in videos.items():
        (val if name in held else train).extend(records)
    return train, val


def _cut_blocks(ordered: list[Record]) -> tuple[list[Record], list[Record]]:
    """Hold out a few long runs: neighbouring frames stay together, and more than one scene is covered."""
    count = max(1, round(VALIDATION_SHARE * len(ordered)))
    blocks = min(max(1, count // _MIN_BLOCK_LENGTH), _MAX_BLOCKS)
    ends = [len(ordered) * (block + 1) // blocks for block in range(blocks)]
    held = {index for end in ends for index in range(end - count // blocks, end)}
    return [record for index, record in enumerate(ordered) if index not in held], [ordered[i] for i in sorted(held)]


def _natural_order(record: Record) -> tuple[str, list[str | int], str]:
    """Sorts `frame9` before `frame10`, and a video's frames together."""
    pieces = re.split(r"(\d+)", record.name)
    numbered = [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]
    return record.sequence or "", numbered, record.name


def _any_labelled(records: Sequence[Record]) -> bool:
    return any(record.labels.count for record in records)
