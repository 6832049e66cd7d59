"""Where a YOLO folder keeps each split's images, and each image's label file."""

import functools
import os
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from jaxdet.data.files import find_files, read_lines
from jaxdet.data.formats.folders import SPLITS, locate, split_by_folder, split_named
from jaxdet.data.formats.yolo_config import NAMES_FILES, Config
from jaxdet.data.images import IMAGE_SUFFIXES, find_images
from jaxdet.errors import JaxdetError


def data_folder(config: Config) -> Path:
    """The YAML's `path` if the splits are there, and otherwise the folder that the YAML is in."""
    entries = [entry for entries in config.splits.values() for entry in entries]
    for base in config.bases:
        if base.is_dir() and (not entries or any(locate(entry, [base]) for entry in entries)):
            return _normal(base)
    return config.bases[-1]


def find_splits(config: Config, root: Path, notes: list[str]) -> tuple[dict[str, list[Path]], list[Path]]:
    """Each split's images, and the folders that were searched for them."""
    if not config.splits:
        return _discover(root, notes), [root]
    splits: dict[str, list[Path]] = {}
    searched = []
    for split, entries in config.splits.items():
        images = []
        for entry in entries:
            path = locate(entry, [root]) or _renamed(entry, split, root)
            if path is None:
                notes.append(f"{config.source}: {split} is {entry!r}, which does not exist")
            elif path.is_dir():
                searched.append(_normal(path))
                images += find_images(_normal(path))
            else:
                images += _listed_images(path, root)
        splits[split] = list(dict.fromkeys(images))
    return {split: splits[split] for split in SPLITS if splits.get(split)}, searched


def pair_labels(images: Iterable[Path]) -> dict[Path, Path]:
    """The label file of each image that has one: under `labels` in place of `images`, or else beside it."""

    @functools.cache
    def labels_by_stem(folder: Path) -> dict[str, Path]:
        files = [file for place in _label_folders(folder) for file in find_files(place, (".txt",), recursive=False)]
        return {_stem(file): file for file in reversed(files)}

    return {image: file for image in images if (file := labels_by_stem(image.parent).get(_stem(image)))}


def label_files(folders: Iterable[Path]) -> list[Path]:
    """Every file that looks like labels for the images in and below these folders."""
    places = dict.fromkeys(place for folder in folders for place in _label_folders(folder))
    files = dict.fromkeys(file for place in places for file in find_files(place, (".txt",)))
    return [file for file in files if not _is_other_text(file)]


def _discover(root: Path, notes: list[str]) -> dict[str, list[Path]]:
    found = find_images(root)
    # Where there is an `images` folder, pictures outside it are previews and plots.
    inside = [image for image in found if "images" in map(str.lower, image.parts[len(root.parts) : -1])]
    splits = split_by_folder(inside or found, root)
    used = {image for images in splits.values() for image in images}
    if unused := [image for image in found if image not in used]:
        notes.append(f"{root}: left out {len(unused)} images that are in no split's folder, such as {unused[0]}")
    return {split: splits[split] for split in SPLITS if split in splits}


def _renamed(entry: str, split: str, root: Path) -> Path | None:
    """Find a split's folder under another of its names, as when the YAML says `val` and the folder is `valid`."""
    for name in ("val", "valid", "validation") if split == "val" else ():
        renamed = "/".join(name if split_named(part) == split else part for part in entry.split("/"))
        if path := locate(renamed, [root]):
            return path
    return None


def _listed_images(file: Path, root: Path) -> list[Path]:
    if file.suffix.lower() in IMAGE_SUFFIXES:
        return [_normal(file)]
    images = []
    for number, line in read_lines(file):
        if line.startswith("#"):
            continue
        image = locate(line, [file.parent, root]) if Path(line).suffix.lower() in IMAGE_SUFFIXES else None
        if image is None:
            raise JaxdetError(f"{file}:{number}: no such image: {line[:200]!r}")
        images.append(_normal(image))
    return images


def _label_folders(folder: Path) -> list[Path]:
    """The folders that may hold the labels of a folder of images, the likeliest first."""
    for ancestor in (folder, *folder.parents):
        if ancestor.name.lower() == "images":
            twins = [ancestor.with_name(name) / folder.relative_to(ancestor) for name in ("labels", "Labels", "LABELS")]
            return [*[twin for twin in twins if twin.is_dir()][:1], folder]
    return [folder]


def _is_other_text(file: Path) -> bool:
    name = file.name.lower()
    return name in NAMES_FILES or name.startswith(("readme", "license", "licence"))


def _stem(file: Path) -> str:
    return unicodedata.normalize("NFC", file.stem)  # macOS writes an accent apart from its letter


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path))
