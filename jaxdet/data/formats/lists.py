"""Text files that list the images of a split, one on each line."""

import re
from collections.abc import Callable
from pathlib import Path, PureWindowsPath

from jaxdet.data.files import read_lines
from jaxdet.data.formats.folders import SPLITS, split_named
from jaxdet.errors import JaxdetError

# A title names a column. Digits, dots or slashes in its first one would make it the name of a lost image.
_TITLE = re.compile(r"[^\d./\\]{0,80}\b((image|img|file)[-_]?(name|id|path)?|name|id|path)s?(?![^\s,;:\"])[^./\\]*")


def list_split(file: Path) -> str:
    """The split, or `trainval`, that a list's name stands for, or else nothing."""
    if not file.name.lower().startswith(SPLITS):
        return ""
    name = re.sub(r"(?<!\d)(19|20)\d\d$", "", file.stem.lower())
    if file.suffix.lower() != ".txt" or any(map(str.isdigit, name)):  # `train_001.txt` holds a lost image's labels
        return ""
    return "trainval" if re.fullmatch(r"trainval[-_]?(list)?", name) else split_named(name) or ""


def read_list(
    file: Path, find: Callable[[str], Path | None], has_labels: Callable[[str], bool], notes: list[str]
) -> list[Path]:
    """The images that `find` gives for each line, or else for its first column. Its ValueError gets the line.

    An absent image is passed over if its stem `has_labels`, since that file is reported.
    """
    images: list[Path] = []
    for index, (line, text) in enumerate(row for row in read_lines(file) if not row[1].startswith("#")):
        columns = [column.strip(' "') for column in (text, re.split(r"[,;\t]", text)[0], text.split()[0])]
        try:
            image = next(filter(None, map(find, columns)), None)
        except ValueError as error:
            raise JaxdetError(f"{file}:{line}: {text[:200]!r} {error}") from None
        if image:
            images.append(image)
        elif index == 0 and _TITLE.fullmatch(text.lower()):
            notes.append(f"{file}:{line}: skipped a title line")
        elif not any(has_labels(key) for x in map(PureWindowsPath, columns) for key in (x.stem, x.name)):
            raise JaxdetError(f"{file}:{line}: no such image: {text[:200]!r}")
    return images
