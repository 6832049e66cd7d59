"""What the names of folders say about the images in them."""

import functools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

SPLITS = ("train", "val", "test")
IMAGE_FOLDERS = ("images", "jpegimages")
VISIBLE_FOLDERS = ("visible", "vis", "vi", "rgb")

_SPLIT_NAME = re.compile(
    r"(?:(train)(?:ing)?|(val)(?:id|idation)?|(test)(?:ing)?)[-_]?(?:\d*|set|data|list|images?|imgs?)"
)
_LABELS_ENDING = re.compile(r"(labels?|labeltxt|ann(ot(ation)?)?s?|xmls?)$", re.IGNORECASE)


def folder_of(file: Path) -> str:
    """A file's folder as text, which is many times quicker to make and to hash than `file.parent`."""
    return str(file).rpartition(os.sep)[0] or os.sep


def split_named(name: str) -> str | None:
    """The split that a name such as `train2017`, `valid` or `Test` stands for."""
    match = _SPLIT_NAME.fullmatch(name.lower())
    return "".join(match.groups("")) if match else None


def split_of(file: Path, root: Path) -> str:
    """The split that a folder between `root` and a file names, such as `val` or `val_labels`, or else nothing."""
    return _first_split(file.parts[len(root.parts) : -1])


@functools.lru_cache
def _first_split(folders: tuple[str, ...]) -> str:
    return next(filter(None, (split_named(_LABELS_ENDING.sub("", name)) for name in folders)), "")


def split_by_folder(images: Iterable[Path], root: Path) -> dict[str, list[Path]]:
    """Images by the split that a folder below `root` names. If none does, they are all for training."""
    splits: dict[str, list[Path]] = {}
    for image in images:
        splits.setdefault(split_of(image, root), []).append(image)
    unassigned = splits.pop("", [])
    if unassigned and "train" not in splits:
        splits["train"] = unassigned
    return splits


def in_image_folders(pictures: list[Path], root: Path) -> list[Path]:
    """Where there is an `images` folder, pictures outside it are previews, plots and masks."""

    @functools.cache
    def is_inside(folder: str) -> bool:
        return any(part.lower() in IMAGE_FOLDERS for part in Path(folder).parts[len(root.parts) :])

    return [file for file in pictures if is_inside(folder_of(file))] or pictures


def ordered_splits(
    splits: dict[str, list[Path]], pictures: Iterable[Path], root: Path, notes: list[str]
) -> dict[str, list[Path]]:
    """The splits that have images, in the usual order, with a note on the pictures that are in none."""
    used = {image for images in splits.values() for image in images}
    if unused := [file for file in pictures if file not in used]:
        notes.append(f"{root}: left out {len(unused)} images that are in no split, such as {unused[0]}")
    return {split: splits[split] for split in SPLITS if splits.get(split)}


def locate(written: str, bases: Sequence[Path]) -> Path | None:
    """Find a path that may have been written on another machine: as it is, or by its longest tail under a base."""
    return next((path for path in readings(written, bases) if path.exists()), None)


def readings(written: str, bases: Sequence[Path]) -> Iterator[Path]:
    """The paths that `locate` tries, in order."""
    parts = PurePosixPath(written.replace("\\", "/")).parts
    tails = [parts]
    # A split's name is never dropped, or a missing `val/images` would become `images`.
    while len(tails[-1]) > 1 and not split_named(tails[-1][0]):
        tails.append(tails[-1][1:])
    if len(tails) == 2 and parts[0] == "..":  # Roboflow writes `../train/images` for a folder beside the YAML
        tails.reverse()
    return (base.joinpath(*tail) for tail in tails for base in bases)
