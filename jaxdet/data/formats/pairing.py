"""Which label file belongs to which image. Names inside label files are often stale, so files pair by stem."""

import functools
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from jaxdet.data.files import find_files
from jaxdet.data.formats.folders import IMAGE_FOLDERS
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


def pair_labels(images: Iterable[Path], places: LabelPlaces) -> dict[Path, Path]:
    """The label file of each image that has one: in a twin of its `images` folder, or else beside it."""

    @functools.cache
    def labels_by_stem(folder: Path) -> dict[str, Path]:
        files = [file for place in places.of(folder) for file in find_files(place, (places.suffix,), recursive=False)]
        return {stem(file): file for file in reversed(files)}

    return {image: file for image in images if (file := labels_by_stem(image.parent).get(stem(image)))}


def pair_strays(images: Iterable[Path], found: Iterable[Path], paired: dict[Path, Path]) -> dict[Path, Path]:
    """More pairs, by stem alone, between the folders in which `pair_labels` paired nothing."""
    image_folders, label_folders = {image.parent for image in paired}, {file.parent for file in paired.values()}
    images_by_stem = by_stem(image for image in images if image.parent not in image_folders)
    pairs = {}
    for name, files in by_stem(file for file in found if file.parent not in label_folders).items():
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


def by_stem(files: Iterable[Path]) -> dict[str, list[Path]]:
    groups: dict[str, list[Path]] = {}
    for file in files:
        groups.setdefault(stem(file), []).append(file)
    return groups


def stem(file: Path) -> str:
    return unicodedata.normalize("NFC", file.stem)  # macOS writes an accent apart from its letter
