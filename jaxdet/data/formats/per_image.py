"""Formats with a label file for each image, which names its classes and gives its corners in pixels."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from jaxdet.data.files import find_files
from jaxdet.data.formats.assemble import MAX_REACH, Label, ReadLabels, assemble
from jaxdet.data.formats.folders import in_image_folders, ordered_splits
from jaxdet.data.formats.image_sets import find_lists, split_images
from jaxdet.data.formats.pairing import LabelPlaces, pair_labels, pair_strays, unpaired_notes
from jaxdet.data.formats.recognition import Test, files_that_fit
from jaxdet.data.images import IMAGE_SUFFIXES
from jaxdet.data.records import Dataset
from jaxdet.errors import JaxdetError, require


def read_folder(root: Path, format_name: str, places: LabelPlaces, fits: Test, read_labels: ReadLabels) -> Dataset:
    """Index a folder, given by its absolute path."""
    everything = find_files(root, {*IMAGE_SUFFIXES, places.suffix, ".txt"})
    pictures = [file for file in everything if file.suffix.lower() in IMAGE_SUFFIXES]
    require(pictures, f"{root}: found no images; give the folder that holds both the images and the labels")
    lists = find_lists(everything, root, pictures)
    found = [file for file in files_that_fit(everything, places.suffix, fits) if file not in lists]
    notes: list[str] = []
    found = _without_spares(found, pictures, places, notes)
    label_folders, usual = {file.parent for file in found}, set(in_image_folders(pictures, root))
    images = [file for file in pictures if file in usual or file.parent in label_folders]
    files = pair_labels(images, places, label_folders)
    files |= pair_strays(images, found, files, root)
    require(files, f"{root}: found no {format_name} labels: no image has a {places.suffix} file of the same name")
    splits = ordered_splits(split_images(images, lists, root, notes), pictures, root, notes)
    notes += unpaired_notes(root, splits, files, found)

    def read_pixels(file: Path, size: tuple[int, int], notes: list[str]) -> list[Label]:
        labels = read_labels(file, size, notes)
        _check_pixels(file, labels, size)
        return labels

    dataset = assemble(format_name, root, splits, files, read_pixels, notes)
    require(dataset.class_names, f"{root}: found no {format_name} labels: no label file has an object")
    return dataclasses.replace(dataset, notes=(*dataset.notes, *_spelling_notes(root, dataset.class_names)))


def _without_spares(found: list[Path], pictures: list[Path], places: LabelPlaces, notes: list[str]) -> list[Path]:
    folders = {file.parent for file in found}
    spares = {folder for folder in folders if any(part in folder.name.lower() for part in places.spare)}
    spares -= {picture.parent for picture in pictures}
    if spares == folders:
        return found
    notes += [f"{folder}: skipped, as such a folder repeats the labels as upright boxes" for folder in sorted(spares)]
    return [file for file in found if file.parent not in spares]


def _check_pixels(file: Path, labels: Sequence[Label], size: tuple[int, int]) -> None:
    height, width = size
    for label in labels:
        if any(abs(x) > MAX_REACH * width or abs(y) > MAX_REACH * height for x, y in label.quad):
            raise JaxdetError(f"{file}:{label.line}: a corner lies far outside the image, which is {width}×{height}")
    if all(abs(value) <= 1 for label in labels for corner in label.quad for value in corner):
        for label in labels:
            if any(value % 1 for corner in label.quad for value in corner):
                raise JaxdetError(f"{file}:{label.line}: the corners look like fractions; this format has pixels")


def _spelling_notes(root: Path, names: Sequence[str]) -> list[str]:
    first = {name.casefold(): name for name in reversed(names)}
    return [
        f"{root}: {other!r} and {name!r} differ only in letter case, and count as two classes"
        for name in names
        if (other := first[name.casefold()]) != name
    ]
