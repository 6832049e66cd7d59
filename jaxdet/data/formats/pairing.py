"""Which label file belongs to which image. Names inside label files are often stale, so files pair by stem."""

import functools
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from jaxdet.data.files import find_files
from jaxdet.data.formats.folders import IMAGE_FOLDERS, split_by_folder
from jaxdet.errors import JaxdetError

NAMES_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")


@dataclass(frozen=True)
class LabelPlaces:
    """Where a format with a file for each image keeps those files."""

    suffix: str
    folders: tuple[str, ...]  # patterns, in lower case, of the names that stand in for `images`; the likeliest first

    def of(self, folder: Path) -> list[Path]:
        """The folders that may hold the labels of a folder of images, the likeliest first."""
        for ancestor in (folder, *folder.parents):
            if ancestor.name.lower() in IMAGE_FOLDERS:
                siblings = sorted(ancestor.parent.iterdir())
                twins = [path for name in self.folders for path in siblings if re.fullmatch(name, path.name.lower())]
                return [*filter(Path.is_dir, (twin / folder.relative_to(ancestor) for twin in twins)), folder]
        return [folder]


def pair_labels(images: Iterable[Path], places: LabelPlaces, preferred: Collection[Path] = ()) -> dict[Path, Path]:
    """The label file of each image that has one: in a twin of its `images` folder, or else beside it.

    Where some of those folders are `preferred`, the others are not searched.
    """

    @functools.cache
    def labels_in(folder: Path) -> tuple[dict[str, Path], dict[str, Path]]:
        folders = places.of(folder)
        folders = [place for place in folders if place in preferred] or folders
        files = [file for place in folders for file in find_files(place, (places.suffix,), recursive=False)]
        exact = {stem(file): file for file in reversed(files)}
        return exact, {name.casefold(): file for name, file in exact.items()}

    pairs = {image: labels_in(image.parent)[0].get(stem(image)) for image in images}
    taken = set(pairs.values())
    for image, file in pairs.items():  # on Windows and macOS, `IMG.xml` is the label file of `img.jpg`
        if not file and (other := labels_in(image.parent)[1].get(stem(image).casefold())) not in taken:
            pairs[image] = other
    return {image: file for image, file in pairs.items() if file}


def pair_strays(
    images: Iterable[Path], found: Iterable[Path], paired: dict[Path, Path], root: Path
) -> dict[Path, Path]:
    """More pairs, between the folders in which `pair_labels` paired nothing: within a split's folder, then anywhere."""
    image_folders, label_folders = {image.parent for image in paired}, {file.parent for file in paired.values()}
    images = [image for image in images if image.parent not in image_folders]
    found = [file for file in found if file.parent not in label_folders]
    files_by_split = split_by_folder(found, root)
    pairs: dict[Path, Path] = {}
    for split, members in split_by_folder(images, root).items():
        pairs |= _pair_by_stem(members, files_by_split.get(split, []))
    taken = set(pairs.values())
    return pairs | _pair_by_stem([x for x in images if x not in pairs], [x for x in found if x not in taken])


def _pair_by_stem(images: Sequence[Path], found: Sequence[Path]) -> dict[Path, Path]:
    images_by_stem, pairs = _by_stem(images), {}
    for name, files in _by_stem(found).items():
        for image in (candidates := images_by_stem.get(name, [])):
            if len(files) > 1 or len(candidates) > 1:
                one, others = (image, files) if len(files) > 1 else (files[0], candidates)
                raise JaxdetError(f"{one}: fits both {others[0]} and {others[1]}; put label files beside their images")
            pairs[image] = files[0]
    return pairs


def unpaired_notes(
    path: Path, splits: dict[str, list[Path]], files: dict[Path, Path], found: Iterable[Path]
) -> list[str]:
    """Notes on whole splits without label files, and on label files that were not used."""
    bare = [split for split, images in splits.items() if files.keys().isdisjoint(images)]
    paired = set(files.values())
    return [
        *(f"{path}: no {split} image has a label file, so all count as background" for split in bare),
        *(f"{file}: skipped, as it has no image of its own" for file in found if file not in paired),
    ]


def is_other_text(file: Path) -> bool:
    """Whether a file is one that lies among labels without holding any."""
    name = file.name.lower()
    return name in NAMES_FILES or name.startswith(("readme", "license", "licence"))


def _by_stem(files: Iterable[Path]) -> dict[str, list[Path]]:
    groups: dict[str, list[Path]] = {}
    for file in files:
        groups.setdefault(stem(file), []).append(file)
    return groups


def stem(file: Path) -> str:
    return unicodedata.normalize("NFC", file.stem)  # macOS writes an accent apart from its letter
