"""YOLO: a text file for each image, with a line for each object."""

import functools
import os
from pathlib import Path

from jaxdet.data.formats import shapes
from jaxdet.data.formats.yolo_config import find_names, read_config
from jaxdet.data.formats.yolo_layout import data_folder, find_splits, label_files, pair_labels
from jaxdet.data.formats.yolo_lines import MAX_CLASS_ID, Label, read_labels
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
    notes += _unpaired(path, splits, files, label_files(searched))
    names_file, names = (config.source, config.names) if config.names else find_names(root, files.values())
    last_id = max(names, default=MAX_CLASS_ID)

    records, skipped = {}, {}
    kinds: set[tuple[int, bool]] = set()
    for image in images:
        name, size = Path(os.path.relpath(image, root)).as_posix(), image_size(image)
        labels = read_labels(files[image], size, notes) if image in files else []
        kinds.update((label.class_id, label.is_box) for label in labels)
        if bad := next((label for label in labels if label.class_id > last_id), None):
            cause = f"class {bad.class_id} is beyond the names in {names_file} (0 to {last_id})"
            raise JaxdetError(f"{files[image]}:{bad.line}: {cause}")
        if flat := [label for label in labels if not _has_area(label)]:
            notes += [f"{files[image]}:{label.line}: skipped a label with no area" for label in flat]
            skipped[name] = tuple(label.class_id for label in flat)
            labels = list(filter(_has_area, labels))
        objects = Objects.from_quads([label.quad for label in labels], [label.class_id for label in labels])
        records[image] = Record(name, size, objects, functools.partial(read_image, image))
    if not kinds:
        cause = "every label file is empty" if files else "no image has a .txt file beside it or under `labels`"
        raise JaxdetError(f"{path}: found no YOLO labels: {cause}")

    class_count = 1 + max(names or (class_id for class_id, _ in kinds))
    return Dataset(
        format="yolo",
        class_names=tuple(names.get(class_id) or str(class_id) for class_id in range(class_count)),
        shape="box" if all(is_box for _, is_box in kinds) else "quad",
        splits={split: tuple(records[image] for image in members) for split, members in splits.items()},
        notes=tuple(notes),
        skipped=skipped,
    )


def _unpaired(path: Path, splits: dict[str, list[Path]], files: dict[Path, Path], found: list[Path]) -> list[str]:
    """Notes on whole splits without label files, and on label files without images."""
    bare = [split for split, images in splits.items() if files.keys().isdisjoint(images)]
    paired = set(files.values())
    return [
        *(f"{path}: no {split} image has a label file, so all count as background" for split in bare),
        *(f"{file}: skipped, as it has no image" for file in found if file not in paired),
    ]


def _has_area(label: Label) -> bool:
    return shapes.area(label.quad) >= MIN_AREA
