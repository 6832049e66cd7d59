"""Each image's name in the output, and the only way that a writer makes a file."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from jaxdet.data.formats.pairing import is_other_text
from jaxdet.data.images import IMAGE_SUFFIXES
from jaxdet.data.names import distinct, file_name
from jaxdet.data.originals import as_png, original
from jaxdet.data.records import Record

_SUFFIXES = IMAGE_SUFFIXES | {".txt", ".xml", ".json"}  # a record with no image may be named after its label file


class Item(NamedTuple):
    record: Record
    stem: str  # safe, and alone in its split
    suffix: str

    @property
    def name(self) -> str:
        return self.stem + self.suffix


Splits = dict[str, list[Item]]  # predictions have one, whose name is empty


def named(records: Sequence[Record]) -> list[Item]:
    """Images keep their stems. If two share one, the folders that tell them apart go before every stem."""
    paths = [PurePosixPath(record.name.replace("\\", "/")) for record in records]
    stems = [_safe(own_stem(record)) for record in records]
    if distinct(stems) != stems:
        shared = len(os.path.commonprefix([path.parts[:-1] for path in paths]))  # type: ignore[misc]  # noqa: RUF071
        parts = ((*path.parts[shared:-1], stem) for path, stem in zip(paths, stems, strict=True))
        stems = distinct(_safe("_".join(words)) for words in parts)
    return list(map(Item, records, stems, map(_suffix, records, paths)))


def own_stem(record: Record) -> str:
    path = PurePosixPath(record.name.replace("\\", "/"))
    return path.stem if path.suffix.lower() in _SUFFIXES else path.name


def copy_images(items: Iterable[Item], folder: Path) -> None:
    """Byte for byte where there is a file, and otherwise as PNG."""
    for item in items:
        source = original(item.record.read)
        create(folder / item.name, source.fetch() if source else as_png(item.record.read()))


def create(path: Path, content: str | bytes) -> None:
    """A new file. One that exists is an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(content.encode(errors="replace") if isinstance(content, str) else content)


def create_lines(path: Path, lines: Iterable[str]) -> None:
    create(path, "".join(f"{line}\n" for line in lines))


def create_json(path: Path, value: Any) -> None:
    create_lines(path, [json.dumps(value)])


def _safe(stem: str) -> str:
    safe = file_name(stem)
    return f"{safe}_" if is_other_text(Path(f"{safe}.txt")) else safe  # `classes.txt` would not be read as labels


def _suffix(record: Record, path: PurePosixPath) -> str:
    written = path.suffix if path.suffix.lower() in IMAGE_SUFFIXES else ""
    if not record.has_image:
        return written
    source = original(record.read)
    return source.suffix if source else ".png"
