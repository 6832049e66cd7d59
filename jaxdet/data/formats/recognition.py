"""Telling a format by the beginnings of a few files in each folder."""

import itertools
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from jaxdet.data.formats.pairing import is_other_text

Test = Callable[[Path, str], bool]
"""Whether a file, given with the beginning of its text, is of a format."""

_HEAD_BYTES = 4096
_FILES_PER_FOLDER = 20


def files_that_fit(files: Iterable[Path], suffixes: Collection[str], fits: Test) -> list[Path]:
    """The files with these suffixes, in those folders where one of the first that are not empty passes the test."""
    folders: dict[tuple[str, ...], list[Path]] = {}
    for file in files:
        if file.suffix.lower() in suffixes and not is_other_text(file):
            folders.setdefault(file.parts[:-1], []).append(file)
    return [file for group in folders.values() if _any_fits(group, fits) for file in group]


def each_that_fits(files: Iterable[Path], suffixes: Collection[str], fits: Test) -> list[Path]:
    """Those of `files_that_fit` that pass the test themselves."""
    return [file for file in files_that_fit(files, suffixes, fits) if fits(file, _head(file))]


def _any_fits(files: list[Path], fits: Test) -> bool:
    heads = ((file, head) for file in files if (head := _head(file)))
    return any(itertools.starmap(fits, itertools.islice(heads, _FILES_PER_FOLDER)))


def _head(file: Path) -> str:
    """The first characters, as far as they are ASCII, in any usual encoding."""
    try:
        with file.open("rb") as stream:
            data = stream.read(_HEAD_BYTES)
    except OSError:  # if it is a label file, its reader reports this
        return ""
    return data.replace(b"\0", b"").decode("ascii", "replace").lstrip("\ufffd").strip()
