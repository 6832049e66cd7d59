"""The files that hold a prepared data set's examples, each example reachable on its own."""

import contextlib
import functools
import importlib
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from jaxdet.errors import JaxdetError, require

Entry = tuple[bytes, Callable[[], bytes]]  # an example, and how to read it again from any thread
_RANDOM_ACCESS = "readahead_buffer_size:0,max_parallelism:0"
_HEAD, _TAIL = 12, 4  # of a TFRecord: its length with a checksum, and its own checksum


def library(module: str = "tensorflow_datasets") -> Any:
    """Imported only when it is used, since that is slow, and told to stay away from Google Cloud Storage."""
    importlib.import_module("tensorflow_datasets.core.utils.gcs_utils").__dict__["_is_gcs_disabled"] = True
    return importlib.import_module(module)


@functools.cache
def example_type() -> Any:
    return library("tensorflow_datasets.proto").tf_example_pb2.Example


@functools.cache
def array_records() -> Any:
    return library("array_record.python.array_record_module")


def array_record_entries(path: Path) -> Iterator[Entry]:
    with _array_record(path) as reader:
        for index in range(reader.num_records()):
            yield reader.read([index])[0], functools.partial(_array_record_at, path, index)


def tfrecord_entries(path: Path) -> Iterator[Entry]:
    offset, end = 0, path.stat().st_size
    while offset < end:
        (length,) = struct.unpack("<Q", _bytes_at(path, offset, 8))
        require(offset + _HEAD + length + _TAIL <= end, f"{path}: is truncated or damaged")
        again = functools.partial(_bytes_at, path, offset + _HEAD, length)
        yield again(), again
        offset += _HEAD + length + _TAIL


ENTRIES = {"array_record": array_record_entries, "tfrecord": tfrecord_entries}


@contextlib.contextmanager
def _array_record(path: Path) -> Iterator[Any]:
    """Opened for each use: a data set may have more shards than a process may have open files."""
    try:
        reader = array_records().ArrayRecordReader(str(path), _RANDOM_ACCESS, file_reader_buffer_size=2**15)
        with contextlib.closing(reader):
            yield reader
    except (RuntimeError, IndexError) as error:
        raise JaxdetError(f"{path}: is missing, truncated or damaged") from error


def _array_record_at(path: Path, index: int) -> bytes:
    with _array_record(path) as reader:
        return reader.read([index])[0]


def _bytes_at(path: Path, offset: int, length: int) -> bytes:
    with path.open("rb") as file:
        file.seek(offset)
        data = file.read(length)
    require(len(data) == length, f"{path}: is truncated or damaged")
    return data
