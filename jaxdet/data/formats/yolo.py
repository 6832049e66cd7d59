"""YOLO: a text file for each image, with a line for each object."""

import functools
import os
from pathlib import Path

from jaxdet.data.formats import shapes
from jaxdet.data.formats.yolo_config import Config, find_names, read_config
from jaxdet.data.formats.yolo_layout import data_folder, find_splits, label_files, pair_labels
from jaxdet.data.formats.yolo_lines import Label, read_labels
from jaxdet.data.images import image_size, read_image
from jaxdet.data.records import Dataset, Record
from jaxdet.errors import JaxdetError
from jaxdet.geometry import Objects

MIN_AREA = 1e-3  # square pixels


def read(path: Path) -> Dataset:
    """Index a YOLO folder, given by its absolute path or that of its YAML file."""
    config = read_config(path)
    root = data_folder(config)
    notes: list[str] = []
    splits, searched = find_splits(config, root, notes)
    images = dict.fromkeys(image for split in splits.values() for image in split)
    if not images:
        raise JaxdetError(notes[0] if notes else f"{path}: found no images")
    files = pair_labels(images)
    if not files:
        raise JaxdetError(f"{path}: found no YOLO labels: no image has a .txt file beside it or under `labels`")
    paired = set(files.values())
    notes += [f"{file}: skipped, as it has no image" for file in label_files(searched) if file not in paired]
    names_file, names = _class_names(config, root, files)

    records, skipped = {}, {}
    top_id, any_quad = max(names, default=-1), False
    for image in images:
        name, size = Path(os.path.relpath(image, root)).as_posix(), image_size(image)
        labels = read_labels(files[image], size, notes) if image in files else []
        for label in labels:
            if label.class_id > top_id and names:
                where = f"{files[image]}:{label.line}"
                raise JaxdetError(
                    f"{where}: class {label.class_id} is beyond the names in {names_file} (0 to {top_id})"
                )
            top_id, any_quad = max(top_id, label.class_id), any_quad or not label.is_box
        if flat := [label for label in labels if not _has_area(label)]:
            notes += [f"{files[image]}:{label.line}: skipped a label with no area" for label in flat]
            skipped[name] = tuple(label.class_id for label in flat)
            labels = list(filter(_has_area, labels))
        objects = Objects.from_quads([label.quad for label in labels], [label.class_id for label in labels])
        records[image] = Record(name, size, objects, functools.partial(read_image, image))

    return Dataset(
        format="yolo",
        class_names=tuple(names.get(class_id) or str(class_id) for class_id in range(top_id + 1)),
        shape="quad" if any_quad else "box",
        splits={split: tuple(records[image] for image in members) for split, members in splits.items()},
        notes=tuple(notes),
        skipped=skipped,
    )


def _class_names(config: Config, root: Path, files: dict[Path, Path]) -> tuple[Path, dict[int, str]]:
    """The file that names the classes, and the names by id, of which there may be none."""
    if config.names:
        return config.source, config.names
    folders = dict.fromkeys(file.parent for file in files.values())
    above = [parent for folder in folders for parent in folder.parents if parent.is_relative_to(root)]
    return find_names(list(dict.fromkeys([root, *folders, *above]))) or (config.source, {})


def _has_area(label: Label) -> bool:
    return shapes.area(label.quad) >= MIN_AREA
