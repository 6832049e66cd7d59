"""Where a YOLO folder keeps each split's images, and each image's label file."""

import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path

from jaxdet.data.files import find_files
from jaxdet.data.formats.folders import (
    SPLITS,
    in_image_folders,
    locate,
    ordered_splits,
    readings,
    split_by_folder,
    split_named,
)
from jaxdet.data.formats.lists import read_list
from jaxdet.data.formats.pairing import LabelPlaces, is_other_text
from jaxdet.data.formats.partners import without_infrared
from jaxdet.data.formats.yolo_config import Config
from jaxdet.data.images import IMAGE_SUFFIXES, find_images

PLACES = LabelPlaces(".txt", ("labels",))


def data_folder(config: Config) -> Path:
    """The YAML's `path` if the splits are there, and otherwise the folder that the YAML is in."""
    entries = [entry for entries in config.splits.values() for entry in entries]
    for base in config.bases:
        if base.is_dir() and (not entries or any(locate(entry, [base]) for entry in entries)):
            return _normal(base)
    return config.bases[-1]


def find_splits(config: Config, root: Path, notes: list[str]) -> tuple[dict[str, list[Path]], list[Path]]:
    """Each split's images, and the folders and files in which their labels may lie."""
    if config.source.suffix.lower() == PLACES.suffix and config.source.is_file():
        beside = [file for file in find_files(root, IMAGE_SUFFIXES, recursive=False) if file.stem == config.source.stem]
        return {"train": beside} if beside else {}, [config.source]
    if not config.splits:
        pictures = without_infrared(find_images(root), root, notes, PLACES)
        return ordered_splits(split_by_folder(in_image_folders(pictures, root), root), pictures, root, notes), [root]
    splits: dict[str, list[Path]] = {}
    searched: list[Path] = []
    for split, entries in config.splits.items():
        images = []
        for entry in entries:
            path = locate(entry, [root]) or _renamed(entry, split, root)
            if path is None:
                notes.append(f"{config.source}: {split} is {entry!r}, which does not exist")
                mirror = locate(re.sub(r"\bimages\b", "labels", entry), [root])
                searched += [_normal(mirror)] if mirror and mirror.is_dir() else []
            elif path.is_dir():
                searched.append(_normal(path))
                images += find_images(_normal(path))
            else:
                images += _listed_images(path, root, searched, notes)
        splits[split] = without_infrared(list(dict.fromkeys(images)), root, notes, PLACES)
    return {split: splits[split] for split in SPLITS if splits.get(split)}, searched


def label_files(searched: Sequence[Path]) -> list[Path]:
    """These files, and every one that looks like labels for the images in and below these folders."""
    places = dict.fromkeys(place for path in searched if path.is_dir() for place in PLACES.of(path))
    below = (file for place in places for file in find_files(place, (".txt",)))
    files = dict.fromkeys([*below, *filter(Path.is_file, searched)])
    return [file for file in files if not is_other_text(file)]


def _renamed(entry: str, split: str, root: Path) -> Path | None:
    """Find a split's folder under another of its names, as when the YAML says `val` and the folder is `valid`."""
    for name in ("val", "valid", "validation") if split == "val" else ():
        renamed = "/".join(name if split_named(part) == split else part for part in entry.split("/"))
        if path := locate(renamed, [root]):
            return path
    return None


def _listed_images(file: Path, root: Path, searched: list[Path], notes: list[str]) -> list[Path]:
    if file.suffix.lower() in IMAGE_SUFFIXES:
        return [_normal(file)]
    bases = [file.parent, root]

    @functools.cache
    def in_any_case() -> dict[str, Path]:
        return {str(image).casefold(): image for image in find_images(root)}

    def find(written: str) -> Path | None:
        if Path(written).suffix.lower() not in IMAGE_SUFFIXES:
            return None
        folded = (in_any_case().get(str(_normal(path)).casefold()) for path in readings(written, bases))
        return locate(written, bases) or next(filter(None, folded), None)

    @functools.cache
    def labels_by_stem() -> dict[str, Path]:
        return {file.stem: file for file in find_files(root, (PLACES.suffix,))}

    def has_labels(stem: str) -> bool:
        searched.extend(filter(None, [labels_by_stem().get(stem)]))
        return stem in labels_by_stem()

    return list(map(_normal, read_list(file, find, has_labels, notes)))


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path))
