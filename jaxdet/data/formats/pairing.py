"""Which label file belongs to which image. Names inside label files are often stale, so files pair by stem."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from jaxdet.data.files import find_files
from jaxdet.data.formats.folders import IMAGE_FOLDERS, VISIBLE_FOLDERS, folder_of, split_of
from jaxdet.errors import JaxdetError

NAMES_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")

# VEDAI keeps its folds, and all its labels once more, among the label files.
_OTHER_TEXT = re.compile(r"(readme(\..*)?|licen[cs]e|annotation(512|1024)|fold\d\d(test)?)\.txt")


@dataclass(frozen=True)
class LabelPlaces:
    """Where a format with a file for each image keeps those files."""

    suffix: str
    folders: tuple[str, ...]  # patterns, in lower case, of the names that stand in for `images`; the likeliest first
    spare: tuple[str, ...] = ()  # parts, in lower case, of the names of folders that only repeat the labels
    embeds: bool = False  # whether a label file can hold its own image

    def of(self, folder: Path) -> list[Path]:
        """The folders that may hold the labels of a folder of images, the likeliest first."""
        for names in (IMAGE_FOLDERS, VISIBLE_FOLDERS):
            if ancestor := next((x for x in (folder, *folder.parents) if x.name.lower() in names), None):
                siblings, below = sorted(ancestor.parent.iterdir()), folder.relative_to(ancestor).parts
                twins = [path for name in self.folders for path in siblings if re.fullmatch(name, path.name.lower())]
                plain = [part for part in below if part.lower() not in VISIBLE_FOLDERS]  # a pair shares its labels
                mirrors = (next(filter(Path.is_dir, (x.joinpath(*below), x.joinpath(*plain))), None) for x in twins)
                return [*filter(None, mirrors), folder]
        return [folder]


def pair_labels(images: Iterable[Path], places: LabelPlaces, preferred: Collection[Path] = ()) -> dict[Path, Path]:
    """The label file of each image that has one: in a twin of its `images` folder, or else beside it.

    Where some of those folders are `preferred`, the others are not searched.
    """

    @functools.cache
    def labels_in(folder: str) -> tuple[dict[str, Path], dict[str, Path]]:
        folders = places.of(Path(folder))
        if len(twins := [place for place in folders[:-1] if place in preferred]) > 1:
            raise JaxdetError(f"{folder}: has labels in both {twins[0]} and {twins[1]}; keep one of these folders")
        folders = [place for place in folders if place in preferred] or folders
        files = [file for place in folders for file in find_files(place, (places.suffix,), recursive=False)]
        exact = {stem(file): file for file in reversed(files)}
        return exact, {name.casefold(): file for name, file in exact.items()}

    pairs = {image: labels_in(folder_of(image))[0].get(stem(image)) for image in images}
    taken = set(pairs.values())
    for image, file in pairs.items():  # on Windows and macOS, `IMG.xml` is the label file of `img.jpg`
        for key in () if file else (_folded, _pair_name):
            if (other := labels_in(folder_of(image))[1].get(key(image))) and other not in taken:
                pairs[image] = other
                break
    return {image: file for image, file in pairs.items() if file}


def pair_strays(
    images: Iterable[Path], found: Iterable[Path], paired: dict[Path, Path], root: Path
) -> dict[Path, Path]:
    """More pairs, from the label folders that `pair_labels` did not use. None joins two splits."""
    served = {folder_of(image) for image, file in paired.items() if folder_of(file) != folder_of(image)}
    used = set(map(folder_of, paired.values()))
    images = [image for image in images if image not in paired and folder_of(image) not in served]
    found = [file for file in found if folder_of(file) not in used]
    owners: dict[Path, Path] = {}
    for strict, key in itertools.product((True, False), (stem, _folded, _pair_name)):
        namesakes, done = _grouped((file for file in found if file not in owners), key), set(owners.values())
        for image in (image for image in images if image not in done):
            files = [file for file in namesakes.get(key(image), []) if _same_split(image, file, root, strict)]
            if len(files) > 1:
                advice = "keep one of these folders, or put label files beside their images"
                raise JaxdetError(f"{image}: has labels in both {files[0].parent} and {files[1].parent}; {advice}")
            if files and (other := owners.setdefault(files[0], image)) != image:
                raise JaxdetError(f"{files[0]}: fits both {other} and {image}; put label files beside their images")
    return {image: file for file, image in owners.items()}


def note_unpaired(
    root: Path, splits: dict[str, list[Path]], files: dict[Path, Path], found: Iterable[Path], notes: list[str]
) -> list[Path]:
    """Note whole splits without label files, and label files that were not used. Returns those that have no image."""
    bare = [split for split, images in splits.items() if files.keys().isdisjoint(images)]
    notes += [f"{root}: no {split} image has a label file, so all count as background" for split in bare]
    paired = set(files.values())
    unused = [file for file in found if file not in paired]
    namesakes = _grouped(itertools.chain(files, *splits.values()), _folded) if unused else {}
    orphans = []
    for file in unused:
        image = next((x for x in namesakes.get(_folded(file), []) if _same_split(x, file, root, strict=False)), None)
        if image:
            notes.append(
                f"{file}: skipped, as the labels of {image} are read from {files.get(image, 'another folder')}"
            )
        else:
            notes.append(f"{file}: skipped, as it has no image of its own")
            orphans.append(file)
    return orphans


def is_other_text(file: Path) -> bool:
    """Whether a file is one that lies among labels without holding any."""
    name = file.name.lower()
    return name in NAMES_FILES or bool(_OTHER_TEXT.fullmatch(name))


def _same_split(image: Path, file: Path, root: Path, strict: bool) -> bool:
    """Unless `strict`, what is in no split's folder goes with any."""
    one, other = split_of(image, root), split_of(file, root)
    return one == other or not (strict or (one and other))


def _grouped(files: Iterable[Path], key: Callable[[Path], str]) -> dict[str, list[Path]]:
    groups: dict[str, list[Path]] = {}
    for file in files:
        groups.setdefault(key(file), []).append(file)
    return groups


def _folded(file: Path) -> str:
    return stem(file).casefold()


def _pair_name(file: Path) -> str:
    """What `12_co.png`, `12_ir.png` and their labels in `12.txt` have in common."""
    return re.sub("_(co|ir)$", "", _folded(file))


def stem(file: Path) -> str:
    return unicodedata.normalize("NFC", file.stem)  # macOS writes an accent apart from its letter
