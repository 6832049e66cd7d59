"""Readers of label formats. Each is a module whose `read(path)` gives a `Dataset`."""

import os
from pathlib import Path

from jaxdet.data.formats import yolo
from jaxdet.data.records import Dataset
from jaxdet.errors import JaxdetError

__all__ = ["read_dataset"]


def read_dataset(path: str | Path) -> Dataset:
    """Index the labelled images of a folder, or of its YAML file. Pixels are read later, on demand."""
    try:
        Path(path).stat()
        # Links are not resolved: labels are found by the names of the folders that the user sees.
        return yolo.read(Path(os.path.abspath(path)))  # noqa: PTH100
    except FileNotFoundError as error:
        raise JaxdetError(f"{error.filename}: no such file or folder") from error
    except OSError as error:
        raise JaxdetError(f"{error.filename}: {error.strerror}") from error
