"""What `--data` may name: a folder, a prepared TensorFlow data set, or several of these."""

import os
from collections.abc import Sequence
from pathlib import Path

from jaxdet.data.combine import combine
from jaxdet.data.formats import read_dataset, same_folder
from jaxdet.data.records import Dataset
from jaxdet.data.tfds.locate import PREFIX, prepared_folder
from jaxdet.data.tfds.read import read_tfds
from jaxdet.errors import JaxdetError, require

Source = Path | str
Data = Source | Sequence[Source]


def open_data(data: Data) -> Dataset:
    """Index one source as it is, or several as one, each with a validation split of its own."""
    sources = _listed(data)
    require(sources, "no data is given")
    for index, source in enumerate(sources):
        require(not includes(sources[:index], source), f"{source}: is given twice")
    datasets = [_open(source) for source in sources]
    return datasets[0] if len(sources) == 1 else combine(datasets, list(map(_title, sources)))


def includes(data: Data, source: Source) -> bool:
    """Whether a source is one of these, however each is written."""
    return any(same_folder(_place(other), _place(source)) for other in _listed(data))


def absolute(source: Source) -> Path:
    """A source as a run saves it, to be found from any working folder."""
    return Path(source) if str(source).startswith(PREFIX) else Path(os.path.abspath(source))  # noqa: PTH100


def _listed(data: Data) -> Sequence[Source]:
    return [data] if isinstance(data, Path | str) else data


def _open(source: Source) -> Dataset:
    folder = prepared_folder(source)
    return read_tfds(folder) if folder else read_dataset(source)


def _place(source: Source) -> Source:
    try:
        return prepared_folder(source) or source
    except JaxdetError:  # a run's data need not be on this machine
        return source


def _title(source: Source) -> str:
    """Its own name, which stays when it moves, so that a run still resumes."""
    if str(source).startswith(PREFIX):
        return str(source).removeprefix(PREFIX).partition(":")[0].replace("/", "-")
    path = absolute(source)
    return (path.parent if path.is_file() else path).name.partition(":")[0]
