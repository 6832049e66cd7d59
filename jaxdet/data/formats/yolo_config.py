"""What describes a YOLO folder: its YAML file, or `classes.txt` and lists such as `train.txt`."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jaxdet.data.files import find_files, read_lines, read_yaml
from jaxdet.data.formats.folders import SPLITS, folder_of, split_named
from jaxdet.data.formats.lists import list_split
from jaxdet.data.formats.pairing import NAMES_FILES
from jaxdet.data.formats.text import class_name
from jaxdet.data.formats.yolo_lines import MAX_CLASS_ID
from jaxdet.errors import JaxdetError

_YAML_SUFFIXES = (".yaml", ".yml")
_USUAL_YAML_STEMS = ("data", "dataset")
_YAML_NULLS = ("", "~", "null", "Null", "NULL", "None")


@dataclass(frozen=True)
class Config:
    source: Path  # the YAML file, or the folder if it has none
    bases: tuple[Path, ...]  # where relative paths may start, the likeliest first
    splits: dict[str, list[str]]  # folders and lists of images, as they were written
    names: dict[int, str]


def read_config(path: Path) -> Config:
    """The description of a folder, or the one in a YAML file."""
    if path.is_dir():
        file = find_yaml(path)
        return _from_yaml(file) if file else Config(path, (path,), _image_lists(path), {})
    if path.suffix.lower() not in _YAML_SUFFIXES or not path.is_file():
        raise JaxdetError(
            f"{path}: expected a folder of labelled images, or its YAML file, or a label file of a known format"
        )
    return _from_yaml(path)


def find_names(root: Path, label_files: Iterable[Path]) -> tuple[Path | None, dict[int, str]]:
    """A file such as `classes.txt`, in the data folder or on the way to the labels, and its names by id."""
    folders = [file.parent for file in {folder_of(file): file for file in label_files}.values()]
    above = [parent for folder in folders for parent in folder.parents if parent.is_relative_to(root)]
    for folder in dict.fromkeys([root, *folders, *above]):
        for file in find_files(folder, (".txt", ".names", ".labels"), recursive=False):
            if file.name.lower() in NAMES_FILES and (lines := read_lines(file)):
                return file, _names([name for _, name in lines], file)
    return None, {}


def find_yaml(folder: Path) -> Path | None:
    """The YAML file that describes a folder's data."""
    files = find_files(folder, _YAML_SUFFIXES, recursive=False)
    usual = [file for file in files if file.stem.lower() in _USUAL_YAML_STEMS]
    files = usual or [file for file in files if _describes_data(read_yaml(file))]
    if len(files) > 1:
        raise JaxdetError(f"{folder}: both {files[0].name} and {files[1].name} describe data; give the path of one")
    return files[0] if files else None


def _describes_data(content: Any) -> bool:
    return isinstance(content, dict) and any(key.lower() in ("names", "train", "nc") for key in content)


def _image_lists(folder: Path) -> dict[str, list[str]]:
    files = find_files(folder, (".txt",), recursive=False)
    images = {file.stem for file in folder.iterdir() if file.suffix.lower() != ".txt" and file.is_file()}
    lists: dict[str, list[str]] = {}
    for file in files:
        if (split := list_split(file)) in SPLITS and file.stem not in images:  # beside `test.jpg`, it holds labels
            lists.setdefault(split, []).append(file.name)
    return lists


def _from_yaml(file: Path) -> Config:
    content = read_yaml(file)
    if not isinstance(content, dict):
        raise JaxdetError(f"{file}: expected keys such as `train`, `val` and `names`")
    content = {key.lower(): value for key, value in content.items() if value not in _YAML_NULLS}
    if "kpt_shape" in content:
        raise JaxdetError(f"{file}: has `kpt_shape`, and keypoint labels are not read; write them as 4 corners")
    splits: dict[str, list[str]] = {}
    for key, value in content.items():
        if split := split_named(key):
            splits.setdefault(split, []).extend(_paths(value, key, file))
    bases = [file.parent / path for path in _paths(content.get("path", []), "path", file)]
    return Config(file, (*bases, file.parent), splits, _names(content.get("names", []), file))


def _paths(value: Any, key: str, file: Path) -> list[str]:
    paths = value if isinstance(value, list) else [value]
    if not all(isinstance(path, str) for path in paths):
        raise JaxdetError(f"{file}: `{key}` must be a path or a list of paths")
    return [path.replace("\\", "/") for path in paths]


def _names(value: Any, file: Path) -> dict[int, str]:
    if isinstance(value, list):
        value = {str(index): name for index, name in enumerate(value)}
    if not isinstance(value, dict) or not all(isinstance(name, str) for name in value.values()):
        raise JaxdetError(f"{file}: `names` must be a list of names, or map each class id to a name")
    for key in value:
        if not (key.isdecimal() and float(key) <= MAX_CLASS_ID):
            raise JaxdetError(f"{file}: a class id must be a whole number from 0 to {MAX_CLASS_ID}, not {key[:40]!r}")
    return {int(float(key)): class_name(name) for key, name in value.items()}
