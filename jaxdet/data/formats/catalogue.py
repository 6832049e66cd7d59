"""Formats with one label file for many images, which it names, often by a path on another machine."""

import dataclasses
import itertools
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from jaxdet.data.files import find_files
from jaxdet.data.formats.assemble import assemble
from jaxdet.data.formats.folders import split_named, split_of
from jaxdet.data.formats.labels import Sheet
from jaxdet.data.formats.partners import without_infrared
from jaxdet.data.formats.recognition import Test, each_that_fits
from jaxdet.data.formats.sizes import check_size
from jaxdet.data.images import IMAGE_SUFFIXES, find_images, image_size
from jaxdet.data.records import Dataset
from jaxdet.errors import JaxdetError, require

ReadSheets = Callable[[Path, list[str], list[str]], Iterable[Sheet]]
"""From a label file to its images, named as it writes them. It may add to the class names, and to the notes."""

_LABEL_FOLDER = re.compile(r"ann(o|ot|otation)?s?|labels?|jsons?", re.IGNORECASE)


def written_path(name: str) -> Path:
    """An image's name in a label file, as a path that cannot lead out of the data folder."""
    parts = [part for part in name.replace("\\", "/").split("/") if part.strip(". ") and not part.endswith(":")]
    if not parts or "\0" in name or len(name) > 4096 or name.splitlines() != [name]:
        raise ValueError(f"{name[:40]!r} is not the name of an image")
    return Path("/".join(parts))


def find_catalogues(path: Path, suffixes: Sequence[str], fits: Test) -> list[Path]:
    """The label files in and below a folder, or the one that is given."""
    return each_that_fits(find_files(path, suffixes), fits) if path.is_dir() else [path]


def read_catalogues(path: Path, format_name: str, files: Sequence[Path], read: ReadSheets, notes: list[str]) -> Dataset:
    """Index the label files of a folder, or one alone, given by its absolute path."""
    require(files, f"{path}: found no {format_name} label file")
    root = path if path.is_dir() else path.parent.parent if _LABEL_FOLDER.fullmatch(path.parent.name) else path.parent
    splits = {file: _split(file, root) for file in files}
    if "train" in splits.values():
        notes += [f"{file}: skipped, as its name tells no split" for file in files if not splits[file]]
        files = [file for file in files if splits[file]]
    finder = _Finder(without_infrared(find_images(root), root, notes), root)
    names: list[str] = []
    absent: list[Sheet] = []
    namers: dict[Path, tuple[Path, str]] = {}
    owners: dict[tuple[Path, str], Path] = {}

    def sheets() -> Iterator[Sheet]:
        for file in files:
            for sheet in read(file, names, notes):
                stated = splits[file] or "".join(sheet.splits)
                image = finder.find(sheet.image, file, stated)
                where = image or file.parent / sheet.image
                split = stated or split_of(where, root) or "train"
                if not image:
                    # Each video's first frame has the same name, in another file or another subset.
                    if namers.setdefault(where, (file, split)) != (file, split):
                        where = file.with_suffix("") / "".join(sheet.splits) / sheet.image
                    absent.append(sheet._replace(image=where, splits=(split,), has_image=False))
                    continue
                if (image, split) in owners:
                    other = owners[image, split]
                    cause = f"twice in {file}" if other == file else f"in {other} and {file}; give the path of one"
                    raise JaxdetError(f"{image}: is listed {cause}")
                owners[image, split] = file
                if (size := image_size(image)) != sheet.size:
                    check_size(sheet.size, size, f"{file}: {image.name}")
                yield sheet._replace(image=image, size=size, splits=(split,))
        yield from absent

    dataset = assemble(format_name, root, sheets(), notes, names)
    require(dataset.class_names, f"{path}: found no {format_name} labels: no image has an object")
    more = [_absence(sheet) for sheet in absent if owners and sheet.labels]
    if owners and (bare := [sheet for sheet in absent if not sheet.labels]):
        more.append(f"{root}: {len(bare)} listed images without labels are not there, such as {bare[0].image.name}")
    used = {image for image, _ in owners}
    if path.is_dir() and (unused := [image for image in finder.pictures if image not in used]):
        more.append(f"{root}: left out {len(unused)} images that no label file lists, such as {unused[0]}")
    return dataclasses.replace(dataset, notes=(*dataset.notes, *more))


def _absence(sheet: Sheet) -> str:
    where = f"{sheet.source}:{sheet.line}" if sheet.line else sheet.source
    return f"{where}: skipped {sheet.image.name} and its {len(sheet.labels)} labels, as it has no image"


def _split(file: Path, root: Path) -> str:
    """The split that a name such as `instances_val2017.json` tells, or else a folder above the file."""
    named = [split for word in re.split(r"[-_. ]", file.stem) if (split := split_named(word))]
    return ("train" if "train" in named else named[-1]) if named else split_of(file, root)


class _Finder:
    """Pictures by their names, since the folders in a label file are often stale."""

    def __init__(self, pictures: list[Path], root: Path) -> None:
        self.pictures, self.root = pictures, root
        self.by_stem: dict[str, list[Path]] = {}
        self.by_folder: dict[tuple[str, str], list[Path]] = {}  # a thousand videos may each have a `0001.jpg`
        for picture in pictures:
            folder, stem = _last_parts(picture)
            self.by_stem.setdefault(stem, []).append(picture)
            self.by_folder.setdefault((folder, stem), []).append(picture)

    def find(self, written: Path, file: Path, split: str) -> Path | None:
        """Of several namesakes, the one that shares most of the written path, then the split, then the file's path."""
        folder, stem = _last_parts(written)
        found = self.by_folder.get((folder, stem)) or self.by_stem.get(stem, [])
        if len(found) < 2:
            return found[0] if found else None

        def rank(image: Path) -> tuple[int, bool, int, int, bool]:
            tail = _shared(image.parts[-2::-1], written.parts[-2::-1])
            in_split = split_of(image, self.root) == split
            return tail, in_split, _shared(image.parts, file.parts), -len(image.parts), image.name == written.name

        best, second, *_ = sorted(found, key=rank, reverse=True)
        require(rank(best) != rank(second), f"{file}: {written} fits both {best} and {second}")
        return best


def _last_parts(path: Path) -> tuple[str, str]:
    """The name of an image's folder and its stem, to compare."""
    folder, _, name = unicodedata.normalize("NFC", str(path)).casefold().rpartition(os.sep)
    stem, _, suffix = name.rpartition(".")
    return folder.rpartition(os.sep)[2], stem if f".{suffix}" in IMAGE_SUFFIXES else name


def _shared(one: Sequence[str], other: Sequence[str]) -> int:
    """How many of their first parts are equal."""
    return sum(itertools.takewhile(bool, map(str.__eq__, one, other)))
