"""Readers of label formats.

Each is a module with `read(path)`, which gives a `Dataset`; `SUFFIXES`, those of its label files; and
`fits(file, head)`, which tells one of them by its beginning.
"""

import contextlib
import dataclasses
import gc
import os
from collections.abc import Iterator
from pathlib import Path

from jaxdet.data.files import find_files, listing_once
from jaxdet.data.formats import coco, cvat, dota, labelme, lard, ucas_aod, vedai, via, voc, yolo
from jaxdet.data.formats.outlines import for_shape
from jaxdet.data.formats.recognition import samples
from jaxdet.data.formats.yolo_config import find_yaml
from jaxdet.data.records import Dataset
from jaxdet.errors import JaxdetError, require

__all__ = ["for_shape", "read_dataset", "same_folder"]

_READERS = {
    "yolo": yolo,
    "voc": voc,
    "dota": dota,
    "coco": coco,
    "vedai": vedai,
    "labelme": labelme,
    "cvat": cvat,
    "via": via,
    "lard": lard,
    "ucas-aod": ucas_aod,
}
_EXPORTS = ("coco", "labelme", "cvat", "via", "lard")  # whose files are often left beside the labels made from them


def read_dataset(path: str | Path) -> Dataset:
    """Index the labelled images of a folder, of its YAML file or of one label file. Pixels are read later, on demand.

    The format is recognised from the files, unless the path names it at its end, as `my-data:voc` does.
    """
    try:
        written, chosen = _without_format(str(path))
        Path(written).stat()
        # Links are not resolved: labels are found by the names of the folders that the user sees.
        place = Path(os.path.abspath(written))  # noqa: PTH100
        with listing_once(), _without_collection():
            return _READERS[chosen].read(place) if chosen else _read_recognised(place)
    except RecursionError:
        raise JaxdetError(f"{path}: a label file is nested deeper than the limit of Python's JSON parser") from None
    except FileNotFoundError as error:
        raise JaxdetError(f"{error.filename}: no such file or folder") from error
    except OSError as error:
        raise JaxdetError(f"{error.filename}: {error.strerror}") from error


def same_folder(one: str | Path, other: str | Path) -> bool:
    """Whether two paths for `read_dataset` lead to one folder, whatever format or YAML file they name in it."""
    paths = (Path(_without_format(str(path))[0]).resolve() for path in (one, other))
    return len({path.parent if path.is_file() else path for path in paths}) == 1


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """Indexing makes millions of objects and no cycles, and searching them for cycles would take much of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _without_format(path: str) -> tuple[str, str | None]:
    # The name comes last, so that it survives when the path is made absolute and saved with a run.
    folder, _, name = path.rpartition(":")
    if not folder or Path(path).exists() or not Path(folder).exists():
        return path, None
    require(name.lower() in _READERS, f"{path}: {name!r} is not a format; those are {', '.join(_READERS)}")
    return folder, name.lower()


def _read_recognised(path: Path) -> Dataset:
    """YOLO if nothing fits: its YAML file may point to another folder, and its reader says what is missing."""
    found = _recognise(path)
    if len(found) < 2:
        return _READERS[next(iter(found), "yolo")].read(path)
    main, *others = sorted(found, key=_EXPORTS.__contains__)
    if main not in _EXPORTS and all(name in _EXPORTS for name in others):
        declared = main == "yolo" and find_yaml(path)
        if declared or not any(_labels_images(name, path) for name in others):
            dataset = _READERS[main].read(path)
            notes = (f"{found[x]}: passed over beside {main} labels; to read it, give {path}:{x}" for x in others)
            if declared or dataset.has_images:
                return dataclasses.replace(dataset, notes=(*dataset.notes, *notes))
    evidence = " and ".join(f"{name} ({file.relative_to(path)})" for name, file in found.items())
    choices = " or ".join(f"{path}:{name}" for name in found)
    raise JaxdetError(f"{path}: has labels in more than one format, {evidence}; choose by giving {choices}")


def _labels_images(name: str, path: Path) -> bool:
    try:
        return _READERS[name].read(path).has_images
    except JaxdetError:
        return False


def _recognise(path: Path) -> dict[str, Path]:
    """A file of each format that fits."""
    suffixes = {suffix for reader in _READERS.values() for suffix in reader.SUFFIXES}
    files = find_files(path, suffixes) if path.is_dir() else [path]
    heads = {suffix: samples(files, suffix) for suffix in suffixes}
    found = {
        name: next((file for x in reader.SUFFIXES for file, head in heads[x] if reader.fits(file, head)), None)
        for name, reader in _READERS.items()
    }
    return {name: file for name, file in found.items() if file}
