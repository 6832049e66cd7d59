"""Finding and reading the user's files, with limits and one-line errors."""

import contextlib
import io
import json
import os
import sys
from collections.abc import Callable, Collection, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import yaml

from jaxdet.errors import JaxdetError

MAX_TEXT_BYTES = 64 * 2**20
MAX_CATALOGUE_BYTES = 2048 * 2**20  # a file with the labels of many images
MAX_YAML_BYTES = 2**20
MAX_YAML_DEPTH = 20
MAX_YAML_ALIASES = 100


_listings: ContextVar[dict[Path, list[tuple[str, Path]]] | None] = ContextVar("listings", default=None)
_FOLDER = "/"  # stands for a folder's suffix


@contextlib.contextmanager
def listing_once() -> Iterator[None]:
    """Within this, `find_files` lists each folder only once."""
    token = _listings.set({})
    try:
        yield
    finally:
        _listings.reset(token)


def find_files(folder: Path, suffixes: Collection[str], recursive: bool = True) -> list[Path]:
    """The files with these suffixes in any letter case, sorted. Hidden files and folders are skipped."""
    listings = _listings.get()
    listings = {} if listings is None else listings

    def walk(folder: Path, ancestors: frozenset[Path]) -> list[Path]:
        target = folder.resolve()
        if target in ancestors:  # a link back to a folder above
            return []
        if folder not in listings:
            listings[folder] = _listing(folder)
        found = []
        for suffix, path in listings[folder]:
            if suffix in suffixes:
                found.append(path)
            elif suffix == _FOLDER and recursive:
                found += walk(path, ancestors | {target})
        return found

    try:
        return walk(folder, frozenset())
    except OSError as error:
        raise JaxdetError(f"{error.filename}: {error.strerror}") from error


def _listing(folder: Path) -> list[tuple[str, Path]]:
    found = []
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        name = entry.name
        if name.startswith("."):
            continue
        if entry.is_dir():
            found.append((_FOLDER, folder / name))
        elif "." in name and (entry.is_file() or not Path(entry).exists()):  # reading a broken link will report it
            found.append((sys.intern(name[name.rindex(".") :].lower()), folder / name))
    return found


def read_bytes(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> bytes:
    """A whole file, unless it is too large."""
    try:
        with io.FileIO(path) as file:
            if os.fstat(file.fileno()).st_size > max_bytes:
                raise JaxdetError(f"{path}: larger than the limit of {max_bytes // 2**20} MiB")
            return file.readall()
    except OSError as error:
        raise JaxdetError(f"{path}: {error.strerror}") from error


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """A UTF-8 file, without its byte-order mark and with plain line ends."""
    try:
        return read_bytes(path, max_bytes).decode().removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise JaxdetError(f"{path}: not UTF-8 text at line {line}; save it as UTF-8") from error


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, each with its number."""
    return numbered_lines(read_text(path))


def numbered_lines(text: str) -> list[tuple[int, str]]:
    """`read_lines` of a text."""
    return [(number, stripped) for number, line in enumerate(text.split("\n"), 1) if (stripped := line.strip())]


def read_json(path: Path, object_hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    """A JSON file, each of whose objects passes through the hook as soon as it is parsed."""
    text = read_text(path, MAX_CATALOGUE_BYTES)
    try:
        return json.loads(text, object_hook=object_hook)
    except json.JSONDecodeError as error:
        raise JaxdetError(f"{path}:{error.lineno}: not valid JSON at column {error.colno}: {error.msg}") from None
    except RecursionError:
        raise JaxdetError(f"{path}: nested deeper than the limit of Python's JSON parser") from None
    except ValueError:
        raise JaxdetError(f"{path}: has a number with thousands of digits") from None


def read_yaml(path: Path) -> Any:
    """A YAML file whose scalars all stay strings, so that a class named `no` or `007` keeps its name."""
    text = read_text(path, MAX_YAML_BYTES)
    try:
        _check_yaml_limits(path, text)
        return yaml.load(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise JaxdetError(f"{path}:{line}: not valid YAML: {error.problem}") from error
    except yaml.YAMLError as error:
        raise JaxdetError(f"{path}: not valid YAML: {str(error).splitlines()[0]}") from error


def _check_yaml_limits(path: Path, text: str) -> None:
    depth = aliases = 0
    for event in yaml.parse(text, yaml.BaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        aliases += isinstance(event, yaml.AliasEvent)
        if depth > MAX_YAML_DEPTH:
            raise JaxdetError(f"{path}: nested deeper than the limit of {MAX_YAML_DEPTH} levels")
        if aliases > MAX_YAML_ALIASES:
            raise JaxdetError(f"{path}: more aliases than the limit of {MAX_YAML_ALIASES}")


def write_atomically(path: Path, data: bytes) -> None:
    """Whatever happens, a full disk too, the file is either as it was or all new."""
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
