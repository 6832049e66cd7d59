"""From labels or predictions to a new folder in another format."""

import contextlib
import dataclasses
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jaxdet.data.convert import coco, dota, yolo
from jaxdet.data.convert.files import Splits, copy_images, create_json, named, own_stem
from jaxdet.data.convert.losses import losses
from jaxdet.data.convert.predictions import predictions_file, read_predictions
from jaxdet.data.convert.reference import Reference
from jaxdet.data.formats import for_shape
from jaxdet.data.records import Dataset
from jaxdet.data.sources import open_data
from jaxdet.data.splits import can_be_split, unique_records, with_validation
from jaxdet.data.tfds.write import write_tfds
from jaxdet.errors import require

_WRITERS: dict[str, Any] = {"coco": coco, "yolo": yolo, "dota": dota}


class Converted(NamedTuple):
    images: int
    objects: int
    notes: list[str]  # what the reader skipped, and what the target cannot hold


def convert(
    sources: Sequence[Path], target: str, out: Path, images: Path | None = None, copy: bool = True
) -> Converted:
    """Convert labelled data, or one `detections.jsonl`, for which `images` may give the images or COCO's ids."""
    require(target in (*_WRITERS, "tfds"), f"{target!r} is not one of {', '.join(_WRITERS)} and tfds")
    _require_unused(out)
    if len(sources) > 1 or not (file := predictions_file(sources[0])):
        require(images is None, "--images is for predictions; labels find their images in their own folder")
        return convert_labels(open_data(sources), target, out, copy)
    require(target != "tfds", f"{file}: tfds holds labels, not predictions; convert to coco, and that to tfds")
    dataset, ids = read_predictions(file, Reference(images))
    items, notes = named(dataset.splits[""]), list(losses(dataset, target, scored=True))
    sized = all(all(item.record.size) for item in items)
    lacking = f"{file}: has no image sizes, which {target} labels need; give --images what `jaxdet predict` was given"
    require(sized or target != "yolo", lacking)
    with _filling(out):
        if target == "yolo":
            yolo.write_labels(dataset, {"": items}, out)
        elif target == "dota":
            notes += dota.write_results(dataset, items, out)
            dota.write_labels(dataset, {"": items}, out)
        else:
            coco.write_results(dataset, items, out, ids)
            if sized:
                coco.write_labels(dataset, {"": items}, out, ids)
            notes += [] if sized else [f"only results.json is written: {lacking}"]
            notes += [] if dataset.class_ids else ["for a benchmark's own ids, give its COCO file as --images"]
        notes += _finish({"": items}, target, out, copy)
    return _outcome(dataset, notes)


def convert_labels(dataset: Dataset, target: str, out: Path, copy: bool = True) -> Converted:
    """Write a data set into `out`, which must be new or empty. With `copy`, its images go with it."""
    _require_unused(out)
    if target == "tfds":
        require(dataset.has_images and copy, "tfds holds the images themselves, so it cannot be made without them")
        with _filling(out):
            write_tfds(dataset, out)
        return _outcome(dataset, [*dataset.notes, *losses(dataset, target, scored=False)])
    if not dataset.has_images:  # YOLO's sizes are then only nominal
        sized = all(all(record.size) for record in unique_records(dataset))
        possible = target == "yolo" if "yolo" in dataset.format else sized or target != "yolo"
        require(possible, f"going from {dataset.format} to {target} needs the images' sizes, and there are no images")
    train, val = ({record.name for record in dataset.splits.get(split, ())} for split in ("train", "val"))
    if train & val and can_be_split(dataset):  # as copies in two folders, they would no longer be seen to be one
        dataset = with_validation(dataset)
    notes = [*dataset.notes, *losses(dataset, target, scored=False)]
    dataset = _shaped(dataset, target)
    splits = {split: named(records) for split, records in dataset.splits.items()}
    with _filling(out):
        _WRITERS[target].write_labels(dataset, splits, out)
        notes += _finish(splits, target, out, copy)
    return _outcome(dataset, notes)


def _shaped(dataset: Dataset, target: str) -> Dataset:
    """COCO's box is the one around an outline, and DOTA's quad the best one around it."""
    shaped = for_shape(dataset, {"coco": "box", "dota": "quad"}.get(target, "auto"))
    return dataclasses.replace(shaped, shape=dataset.shape)


def _finish(splits: Splits, target: str, out: Path, copy: bool) -> list[str]:
    """Copy the images, and list those whose names had to change."""
    renamed: dict[str, str] = {}
    for split, items in splits.items():
        folder = _WRITERS[target].IMAGES.format(split=split).strip("/")
        copy_images((item for item in items if copy and item.record.has_image), out / folder)
        renamed |= {f"{folder}/{x.name}": x.record.name for x in items if x.stem != own_stem(x.record)}
    if not renamed:
        return []
    create_json(out / "renamed.json", renamed)
    return [f"{len(renamed)} images have new names, as theirs collide or do not suit a file: {out / 'renamed.json'}"]


def _outcome(dataset: Dataset, notes: list[str]) -> Converted:
    records = unique_records(dataset)
    return Converted(len(records), sum(len(record.labels.classes) for record in records), notes)


def _require_unused(out: Path) -> None:
    require(
        not out.exists() or (out.is_dir() and not any(out.iterdir())), f"{out}: exists already; choose another --out"
    )


@contextlib.contextmanager
def _filling(out: Path) -> Iterator[None]:
    """Half a data set would pass for a whole one, so a failure leaves the folder as empty as it was."""
    out.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except BaseException:
        for path in out.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        raise
