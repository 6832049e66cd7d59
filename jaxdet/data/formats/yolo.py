"""YOLO: a text file for each image, with a line for each object."""

from pathlib import Path

from jaxdet.data.files import find_files
from jaxdet.data.formats import dota
from jaxdet.data.formats.assemble import assemble
from jaxdet.data.formats.labels import MAX_REACH, Sheet
from jaxdet.data.formats.pairing import pair_labels, unpaired_notes
from jaxdet.data.formats.per_image import bare_sheets, image_sheets
from jaxdet.data.formats.recognition import files_that_fit
from jaxdet.data.formats.text import fields, number
from jaxdet.data.formats.yolo_config import find_names, read_config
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
    """Index a YOLO folder, given by its absolute path or that of its YAML file."""
    config = read_config(path)
    root = data_folder(config)
    notes: list[str] = []
    splits, searched = find_splits(config, root, notes)
    if splits:
        files = pair_labels((image for split in splits.values() for image in split), PLACES)
        others = ", and none in another known format" if path.is_dir() else "; for another format, give the folder"
        require(files, f"{path}: found no YOLO labels (.txt files beside the images or under `labels`){others}")
        notes += unpaired_notes(root, splits, files, label_files(searched))
        found = list(files.values())
    else:
        found = files_that_fit(find_files(root, SUFFIXES), SUFFIXES, fits)
        if not found or find_images(root):
            raise JaxdetError(notes[0] if notes else f"{path}: found no images")
        notes.append(f"{root}: the labels are fractions, so images are taken to be {_NOMINAL_SIDE}×{_NOMINAL_SIDE}")
    names_file, names = (config.source, config.names) if config.names else find_names(root, found)
    last_id = max(names, default=MAX_CLASS_ID)

    def read_known(sheet: Sheet, file: Path, notes: list[str]) -> Sheet:
        size = sheet.size if sheet.has_image else (_NOMINAL_SIDE, _NOMINAL_SIDE)
        labels = read_labels(file, size, notes)
        for bad in [label for label in labels if int(label.category) > last_id]:
            cause = f"class {bad.category} is beyond the names in {names_file} (0 to {last_id})"
            raise JaxdetError(f"{file}:{bad.line}: {cause}")
        return sheet._replace(size=size, labels=labels)

    sheets = image_sheets(splits, files, read_known, notes) if splits else bare_sheets(found, root, read_known, notes)
    dataset = assemble("yolo", root, sheets, notes, names)
    require(dataset.class_names, f"{path}: found no YOLO labels: every label file is empty")
    return dataset
