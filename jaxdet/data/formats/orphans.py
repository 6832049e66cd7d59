"""Label files that label no image of any split. They are counted, and change nothing that is learned."""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from jaxdet.data.formats.labels import Sheet
from jaxdet.data.records import Dataset
from jaxdet.errors import JaxdetError


def unlisted(splits: Mapping[str, Sequence[Path]], files: Mapping[Path, Path]) -> list[Path]:
    """The label files of images that are in no split."""
    listed = {image for images in splits.values() for image in images}
    return [file for image, file in files.items() if image not in listed]


def with_orphans(dataset: Dataset, files: Iterable[Path], read: Callable[[Sheet, Path, list[str]], Sheet]) -> Dataset:
    """The same data, with these files' labels among its `other_labels`."""
    counts, names = Counter(dataset.other_labels), dict(enumerate(dataset.class_names))
    for file in files:
        with contextlib.suppress(JaxdetError):  # it is reported as skipped, and may be any text that lies among labels
            sheet = read(Sheet(file, (0, 0), file, (), has_image=False), file, [])
            for category in (*(label.category for label in sheet.labels), *sheet.parts):
                counts[category if isinstance(category, str) else names.get(category, str(category))] += 1
    return dataclasses.replace(dataset, other_labels=dict(counts))
