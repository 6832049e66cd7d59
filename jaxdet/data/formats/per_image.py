"""Formats with a label file for each image, which names its classes and gives its corners in pixels."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from jaxdet.data.files import find_files
from jaxdet.data.formats.assemble import assemble
from jaxdet.data.formats.folders import folder_of, in_image_folders, ordered_splits, split_of
from jaxdet.data.formats.image_sets import find_lists, split_images
from jaxdet.data.formats.labels import Sheet
from jaxdet.data.formats.orphans import unlisted, with_orphans
from jaxdet.data.formats.pairing import LabelPlaces, note_unpaired, pair_labels, pair_strays
from jaxdet.data.formats.partners import without_infrared
from jaxdet.data.formats.recognition import Test, each_that_fits, files_that_fit
from jaxdet.data.images import IMAGE_SUFFIXES, image_size
from jaxdet.data.records import Dataset
from jaxdet.errors import require

ReadLabels = Callable[[Sheet, Path, list[str]], Sheet]
"""Fills an image's sheet from its label file. It may add to the list of notes."""


def read_folder(path: Path, format_name: str, places: LabelPlaces, fits: Test, read_labels: ReadLabels) -> Dataset:
    """Index a folder, or one label file with the image beside it, given by its absolute path."""
    root = path if path.is_dir() else path.parent
    everything = find_files(root, {*IMAGE_SUFFIXES, places.suffix, ".txt"}, recursive=root == path)
    everything = [file for file in everything if root == path or file.stem == path.stem]
    notes: list[str] = []
    pictures = without_infrared([x for x in everything if x.suffix.lower() in IMAGE_SUFFIXES], root, notes, places)
    lists = find_lists(everything, root, pictures)
    found = [file for file in files_that_fit(everything, (places.suffix,), fits) if file not in lists]
    found = _without_spares(found, pictures, places, notes)
    label_folders, usual = set(map(folder_of, found)), set(in_image_folders(pictures, root))
    images = [file for file in pictures if file in usual or folder_of(file) in label_folders]
    files = pair_labels(images, places, set(map(Path, label_folders)))
    files |= pair_strays(images, found, files, root)
    paired = set(files.values())
    strays = each_that_fits((file for file in found if file not in paired), fits) if places.embeds else []
    embedded = [sheet for sheet in bare_sheets(strays, root, read_labels, notes) if sheet.has_image]
    if files or embedded:
        divided = split_images(images if files else [], lists, {file.stem for file in found}, root, notes)
        splits = ordered_splits(divided, pictures, root, notes)
        paired = {sheet.source for sheet in embedded if sheet.source}
        orphans = note_unpaired(root, splits, files, [file for file in found if file not in paired], notes)
        orphans += unlisted(splits, files)
        sheets: Iterator[Sheet] = itertools.chain(image_sheets(splits, files, read_labels, notes), embedded)
    else:
        cause = f"no image has a {places.suffix} file of the same name"
        require(found or not pictures, f"{root}: found no {format_name} labels: {cause}")
        require(found, f"{root}: found no images and no {format_name} labels")
        notes += [f"{root}: {cause}, so only the labels are read"] if pictures else []
        sheets, orphans = bare_sheets(found, root, read_labels, notes), []
    dataset = assemble(format_name, root, sheets, notes)
    require(dataset.class_names, f"{root}: found no {format_name} labels: no label file has an object")
    dataset = with_orphans(dataset, orphans, read_labels)
    return dataclasses.replace(dataset, notes=(*dataset.notes, *_spelling_notes(root, dataset.class_names)))


def image_sheets(
    splits: Mapping[str, Sequence[Path]], files: Mapping[Path, Path], read_labels: ReadLabels, notes: list[str]
) -> Iterator[Sheet]:
    """Each image of the splits once, with the labels of its file."""
    memberships: dict[Path, tuple[str, ...]] = {}
    for split, images in splits.items():
        for image in images:
            memberships[image] = (*memberships.get(image, ()), split)
    for image, names in memberships.items():
        sheet = Sheet(image, image_size(image), files.get(image), (), names)
        yield read_labels(sheet, sheet.source, notes) if sheet.source else sheet


def bare_sheets(files: Sequence[Path], root: Path, read_labels: ReadLabels, notes: list[str]) -> Iterator[Sheet]:
    """The labels of files whose images are not there. Each image is named as its file is, without the suffix."""
    for file in files:
        sheet = Sheet(file.with_suffix(""), (0, 0), file, (), (split_of(file, root) or "train",), has_image=False)
        yield read_labels(sheet, file, notes)


def _without_spares(found: list[Path], pictures: list[Path], places: LabelPlaces, notes: list[str]) -> list[Path]:
    folders = set(map(folder_of, found))
    spares = {folder for folder in folders if any(part in Path(folder).name.lower() for part in places.spare)}
    spares -= set(map(folder_of, pictures))
    if spares == folders:
        return found
    notes += [f"{folder}: skipped, as such a folder repeats the labels as upright boxes" for folder in sorted(spares)]
    return [file for file in found if folder_of(file) not in spares]


def _spelling_notes(root: Path, names: Sequence[str]) -> list[str]:
    first = {name.casefold(): name for name in reversed(names)}
    return [
        f"{root}: {other!r} and {name!r} differ only in letter case, and count as two classes"
        for name in names
        if (other := first[name.casefold()]) != name
    ]
