"""Splits given as lists of image names, as in Pascal VOC's `ImageSets/Main`."""

import unicodedata
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from jaxdet.data.formats.folders import IMAGE_FOLDERS, folder_of, split_by_folder
from jaxdet.data.formats.lists import list_split, read_list
from jaxdet.data.formats.pairing import stem
from jaxdet.data.images import IMAGE_SUFFIXES


def find_lists(files: Iterable[Path], root: Path, images: Sequence[Path]) -> list[Path]:
    """The files that list a split: in `ImageSets/Main` or `ImageSets`, or else in the data folder itself."""
    loose = {stem(image) for image in images if folder_of(image) == str(root)}  # `test.txt` may hold labels
    named = [file for file in files if list_split(file)]
    in_image_sets = [file for file in named if _owner(file) != file.parent]
    return in_image_sets or [file for file in named if file.parent == root and file.stem not in loose]


def split_images(
    images: Sequence[Path], lists: Sequence[Path], labelled: Collection[str], root: Path, notes: list[str]
) -> dict[str, list[Path]]:
    """Images by split. Those that no list covers are split by their folders' names.

    `labelled` has the stems of the label files.
    """
    splits: dict[str, list[Path]] = {}
    rest = list(images)
    for owner in sorted({_owner(file) for file in lists}, reverse=True):  # each year of a VOCdevkit has its own
        own = [image for image in rest if image.is_relative_to(owner)]
        if listed := _listed([file for file in lists if _owner(file) == owner], own, labelled, owner, notes):
            rest = [image for image in rest if not image.is_relative_to(owner)]
            for split, members in listed.items():
                splits.setdefault(split, []).extend(members)
    for split, members in split_by_folder(rest, root).items():
        splits.setdefault(split, []).extend(members)
    return splits


def _listed(
    lists: Sequence[Path], images: Sequence[Path], labelled: Collection[str], owner: Path, notes: list[str]
) -> dict[str, list[Path]]:
    known: dict[tuple[str, ...], list[Path]] = {}
    for image in images:
        parts = tuple(map(str.casefold, (*image.parts[len(owner.parts) : -1], stem(image))))
        for start in range(len(parts)):
            known.setdefault(parts[start:], []).append(image)
    splits: dict[str, dict[Path, None]] = {}
    for file in lists:
        for image in read_list(file, lambda written: _find(written, known), labelled.__contains__, notes):
            splits.setdefault(list_split(file), {})[image] = None
    if splits and "train" not in splits:
        held = {*splits.get("val", ()), *splits.get("test", ())}
        splits["train"] = {image: None for image in splits.get("trainval", images) if image not in held}
    return {split: list(members) for split, members in splits.items() if split != "trainval"}


def _find(written: str, known: dict[tuple[str, ...], list[Path]]) -> Path | None:
    """The image that is meant by its stem, its name or a path. Letter case only tells two apart."""
    *folders, name = unicodedata.normalize("NFC", written).replace("\\", "/").split("/")
    bare = Path(name).stem if Path(name).suffix.lower() in (*IMAGE_SUFFIXES, ".xml") else name
    for key in ((*folders[start:], last) for start in range(len(folders) + 1) for last in (name, bare)):
        if found := known.get(tuple(map(str.casefold, key))):
            found = [image for image in found if (*image.parts[-len(key) : -1], stem(image)) == key] or found
            # A bare name means the image at the top of the image folder, not its namesakes below.
            found = [image for image in found if image.parents[len(key) - 1].name.lower() in IMAGE_FOLDERS] or found
            if len(found) > 1:
                raise ValueError(f"fits both {found[0]} and {found[1]}")
            return found[0]
    return None


def _owner(file: Path) -> Path:
    """The folder whose images a list is about."""
    folder = file.parent.parent if file.parent.name.lower() == "main" else file.parent
    return folder.parent if folder.name.lower() == "imagesets" else file.parent
