"""DOTA's label files, and the files that its evaluation server takes."""

import re
from collections.abc import Sequence
from pathlib import Path

from jaxdet.data.convert.files import Item, Splits, create_lines
from jaxdet.data.convert.rows import rows, text
from jaxdet.data.names import distinct, file_name
from jaxdet.data.records import Dataset

IMAGES = "{split}/images"


def class_words(names: Sequence[str]) -> list[str]:
    """Each name as one word, since DOTA's tools split lines at spaces and name files after classes."""
    unique = list(dict.fromkeys(names))
    words = distinct(file_name(re.sub(r"""[\s,;"']+""", "-", name)) for name in unique)
    return [words[unique.index(name)] for name in names]


def write_labels(dataset: Dataset, splits: Splits, out: Path) -> None:
    words = class_words(dataset.class_names)
    for split, items in splits.items():
        for item in items:
            objects = (row for row in rows(item.record) if not row.crowd)
            lines = (f"{text(row.quad.ravel())} {words[row.class_id]} {int(row.difficult)}" for row in objects)
            create_lines(out / split / "labelTxt" / f"{item.stem}.txt", lines)


def write_results(dataset: Dataset, items: Sequence[Item], out: Path) -> list[str]:
    """A file for each class: of quads for Task 1, and of upright boxes for Task 2. Returns notes."""
    words = class_words(dataset.class_names)
    files: dict[tuple[int, str], list[str]] = {(task, word): [] for task in (1, 2) for word in words}
    stems = distinct(re.sub(r"\s", "_", item.stem) for item in items)
    for item, stem in zip(items, stems, strict=True):
        for row in rows(item.record):
            for task, values in (1, row.quad.ravel()), (2, row.box):
                files[task, words[row.class_id]].append(f"{stem} {text([row.score])} {text(values)}")
    for (task, word), lines in files.items():
        create_lines(out / f"Task{task}" / f"Task{task}_{word}.txt", lines)
    changed = [f"{x.stem!r} is {stem!r}" for x, stem in zip(items, stems, strict=True) if x.stem != stem]
    return [f"a result names its image in one word: {changed[0]}, and {len(changed)} change in all"] if changed else []
