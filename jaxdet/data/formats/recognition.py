"""Telling a format by the beginnings of a few files in each folder."""

import itertools
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from jaxdet.data.formats.pairing import is_other_text

Test = Callable[[Path, str], bool]
"""Whether a file, given with the beginning of its text, is of a format."""

_HEAD_BYTES = 4096
_FILES_PER_FOLDER = 20
_FOLDERS = 100
_TITLE = re.compile(r"\A[^{\[]+(?=\{)")


def samples(files: Iterable[Path], suffix: str) -> list[tuple[Path, str]]:
    """The first files with this suffix and their beginnings, from folders all over the data."""
    groups = _by_folder(files, (suffix,))
    return [sample for group in groups[:: 1 + len(groups) // _FOLDERS] for sample in _first(group)]


def files_that_fit(files: Iterable[Path], suffixes: Collection[str], fits: Test) -> list[Path]:
    """The files with these suffixes, in those folders where one of the first that are not empty passes the test."""
    groups = _by_folder(files, suffixes)
    return [file for group in groups if any(itertools.starmap(fits, _first(group))) for file in group]


def each_that_fits(files: Iterable[Path], fits: Test) -> list[Path]:
    """The files that pass the test themselves."""
    return [file for file in files if fits(file, _head(file))]


def _by_folder(files: Iterable[Path], suffixes: Collection[str]) -> list[list[Path]]:
    folders: dict[str, list[Path]] = {}
    endings = tuple(suffixes)
    for file in files:
        folder, _, name = str(file).rpartition(os.sep)
        if name.lower().endswith(endings) and not is_other_text(file):
            folders.setdefault(folder, []).append(file)
    return list(folders.values())


def _first(files: list[Path]) -> Iterator[tuple[Path, str]]:
    return itertools.islice(((file, head) for file in files if (head := _head(file))), _FILES_PER_FOLDER)


def _head(file: Path) -> str:
    """The first characters, as far as they are ASCII, in any usual encoding."""
    try:
        with file.open("rb") as stream:
            data = stream.read(_HEAD_BYTES)
    except OSError:  # if it is a label file, its reader reports this
        return ""
    head = data.replace(b"\0", b"").decode("ascii", "replace").lstrip("\ufffd").strip()
    return _TITLE.sub("", head) if file.suffix.lower() == ".json" else head  # so that its reader names the line
