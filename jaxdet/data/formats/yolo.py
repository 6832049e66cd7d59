"""YOLO: a text file for each image, with a line for each object."""

import dataclasses
from pathlib import Path

from jaxdet.data.files import find_files
from jaxdet.data.formats import dota
from jaxdet.data.formats.assemble import assemble
from jaxdet.data.formats.labels import MAX_REACH, Sheet
from jaxdet.data.formats.orphans import with_orphans
from jaxdet.data.formats.pairing import note_unpaired, pair_labels, pair_strays
from jaxdet.data.formats.per_image import bare_sheets, image_sheets
from jaxdet.data.formats.recognition import each_that_fits, files_that_fit
from jaxdet.data.formats.text import fields, number
from jaxdet.data.formats.yolo_config import Config, find_names, read_config
from jaxdet.data.formats.yolo_layout import PLACES, data_folder, find_splits, label_files
from jaxdet.data.formats.yolo_lines import MAX_CLASS_ID, read_labels
from jaxdet.data.images import find_images
from jaxdet.data.records import Dataset
from jaxdet.errors import JaxdetError, require

SUFFIXES = (PLACES.suffix,)

_NOMINAL_SIDE = 1000  # of an image that is not there, since its labels are fractions


def fits(file: Path, head: str) -> bool:
    rows = (list(map(number, fields(line))) for line in head.splitlines())
    labelled = any(len(row) >= 5 and row[0].is_integer() and all(abs(x) <= MAX_REACH for x in row[1:]) for row in rows)
    return labelled and not dota.fits(file, head)


def read(path: Path) -> Dataset:
    """Index a YOLO folder, its YAML file or one label file, given by its absolute path."""
    is_alone = path.is_file() and path.suffix.lower() in SUFFIXES and bool(each_that_fits([path], fits))
    config = Config(path, (path.parent,), {}, {}) if is_alone else read_config(path)
    root = data_folder(config)
    notes: list[str] = []
    splits, searched = find_splits(config, root, notes)
    images = list(dict.fromkeys(image for split in splits.values() for image in split))
    files = pair_labels(images, PLACES)
    found = list(files.values()) or ([path] if is_alone else files_that_fit(find_files(root, SUFFIXES), SUFFIXES, fits))
    files = files or pair_strays(images, found, {}, root)
    if files:
        orphans = note_unpaired(root, splits, files, dict.fromkeys([*label_files(searched), *found]), notes)
    else:
        others = ", and none in another known format" if path.is_dir() else "; for another format, give the folder"
        cause = f"found no YOLO labels (.txt files beside the images or under `labels`){others}"
        require(found or not images, f"{path}: {cause}")
        if not found or (not is_alone and not images and notes and find_images(root)):
            raise JaxdetError(notes[0] if notes else f"{path}: found no images")
        notes += [f"{root}: no image has a .txt file of the same name, so only the labels are read"] if images else []
        notes.append(f"{root}: the labels are fractions, so images are taken to be {_NOMINAL_SIDE}×{_NOMINAL_SIDE}")
        orphans = []
    names_file, names = (config.source, config.names) if config.names else find_names(root, found)
    last_id = max(names, default=MAX_CLASS_ID)
    unnamed: dict[int | str, str] = {}

    def read_known(sheet: Sheet, file: Path, notes: list[str]) -> Sheet:
        size = sheet.size if sheet.has_image else (_NOMINAL_SIDE, _NOMINAL_SIDE)
        labels = read_labels(file, size, notes)
        for label in [label for label in labels if int(label.category) > last_id]:
            unnamed.setdefault(label.category, f"{file}:{label.line}")
        return sheet._replace(size=size, labels=labels)

    sheets = image_sheets(splits, files, read_known, notes) if files else bare_sheets(found, root, read_known, notes)
    dataset = assemble("yolo", root, sheets, notes, names)
    require(dataset.class_names, f"{path}: found no YOLO labels: every label file is empty")
    cause = f"is beyond the names in {names_file} (0 to {last_id}), and takes its id as its name"
    more = [f"{place}: class {class_id} {cause}" for class_id, place in unnamed.items()]
    return with_orphans(dataclasses.replace(dataset, notes=(*dataset.notes, *more)), orphans, read_known)
