"""From `tfds:NAME/CONFIG:VERSION`, or a folder, to a prepared data set's files. Only the local disk is searched."""

import fnmatch
import os
import re
from pathlib import Path

from jaxdet.data.files import read_yaml
from jaxdet.errors import JaxdetError, require

PREFIX = "tfds:"
_NAME = re.compile(r"(?P<name>\w[\w-]*(/\w[\w.=+-]*)?)(:(?P<version>[\d*]+\.[\d*]+\.[\d*]+))?")


def prepared_folder(source: Path | str) -> Path | None:
    """The folder of one version of a prepared data set, or None if the source is some other path."""
    if not str(source).startswith(PREFIX):
        return _newest(Path(source).absolute())
    match = _NAME.fullmatch(Path(source).as_posix().removeprefix(PREFIX))
    if not match:
        raise JaxdetError(f"{source}: expected tfds:NAME, tfds:NAME/CONFIG or tfds:NAME/CONFIG:1.0.0")
    root = os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets"
    require("://" not in root, f"{source}: TFDS_DATA_DIR is {root}, and must be a folder on this machine")
    folder = Path(root).expanduser().absolute() / match["name"]
    found = _newest(folder, match["version"] or "*")
    require(found, f"{source}: is not prepared in {folder}; prepare it with `tfds build`, or set TFDS_DATA_DIR")
    return found


def _newest(folder: Path, version: str = "*") -> Path | None:
    if _is_prepared(folder):
        return folder
    versions = _versions(folder, version)
    # Only TFDS leaves `.config`, and looking for that first spares a large folder of images the search.
    if not versions and os.path.isdir(folder / ".config"):  # noqa: PTH112
        configs = sorted(path for path in folder.iterdir() if _versions(path, version))
        versions = _versions(_default_config(folder, configs), version) if configs else []
    return max(versions, key=lambda path: list(map(int, path.name.split("."))), default=None)


def _versions(folder: Path, version: str) -> list[Path]:
    found = (path for path in folder.glob("*.*.*") if re.fullmatch(r"\d+\.\d+\.\d+", path.name))
    return [path for path in found if fnmatch.fnmatch(path.name, version) and _is_prepared(path)]


def _default_config(folder: Path, configs: list[Path]) -> Path:
    if len(configs) == 1:
        return configs[0]
    metadata = read_yaml(folder / ".config" / "metadata.json")
    default = folder / str(metadata.get("default_config_name") if isinstance(metadata, dict) else None)
    require(default in configs, f"{folder}: name one of its configs: {', '.join(path.name for path in configs)}")
    return default


def _is_prepared(folder: Path) -> bool:
    return all(os.path.isfile(folder / name) for name in ("dataset_info.json", "features.json"))  # noqa: PTH113
