"""Visible images and their infrared partners: in sibling folders, or named `_co` and `_ir`."""

import functools
import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from jaxdet.data.files import find_files
from jaxdet.data.formats.folders import IMAGE_FOLDERS, VISIBLE_FOLDERS
from jaxdet.data.formats.labels import Sheet
from jaxdet.data.formats.pairing import LabelPlaces, pair_labels, stem
from jaxdet.data.images import IMAGE_SUFFIXES, image_size
from jaxdet.errors import require

INFRARED_FOLDERS = ("infrared", "ir", "thermal", "lwir")
VISIBLE_ENDING, INFRARED_ENDING = "_co", "_ir"


def without_infrared(
    pictures: list[Path], root: Path, notes: list[str], places: LabelPlaces | None = None
) -> list[Path]:
    """The pictures that are not infrared partners.

    Where some on either side have no partner, the folders are two sets of images, so those with label files stay.
    """
    partners = _find(pictures, root)
    if not partners:
        return pictures
    matched = set(partners.values())
    folders = {partner.parent for image, partner in partners.items() if partner.parent != image.parent}
    infrared = {x for x in pictures if x in matched or x.parent in folders or _key(x.name).endswith(INFRARED_ENDING)}
    visible = {image.parent for image in partners}
    single = any(x.parent in visible and x not in partners and x not in infrared for x in pictures)
    if places and (single or infrared - matched):
        infrared -= {image for image, file in pair_labels(infrared, places).items() if stem(file) == stem(image)}
    if lone := sorted(infrared - matched):
        notes.append(f"{root}: left out {len(lone)} infrared images with no visible partner, such as {lone[0]}")
    return [picture for picture in pictures if picture not in infrared]


def infrared_partners(sheets: Sequence[Sheet], root: Path) -> dict[Path, Path]:
    """The partner of every image, of the same size, or else of none. Anything between is an error."""
    sheets = [sheet for sheet in sheets if sheet.has_image]
    partners = _find([sheet.image for sheet in sheets if not sheet.embedded], root)
    for sheet in sheets if partners else ():
        require(sheet.image in partners, f"{sheet.image}: has no infrared partner, though other images have one")
        (height, width), partner = image_size(partners[sheet.image]), partners[sheet.image]
        cause = f"is {width}×{height}, but its partner {sheet.image} is {sheet.size[1]}×{sheet.size[0]}"
        require((height, width) == sheet.size, f"{partner}: {cause}")
    return partners


def _find(images: Sequence[Path], root: Path) -> dict[Path, Path]:
    @functools.cache
    def listing(folder: str) -> dict[str, Path]:
        return {_key(file.name): file for file in find_files(Path(folder), IMAGE_SUFFIXES, recursive=False)}

    twin_of = functools.cache(functools.partial(_twin, root=root))
    partners = {}
    for image in images:
        folder, _, name = str(image).rpartition(os.sep)
        if (twin := twin_of(folder)) or VISIBLE_ENDING in name.lower():
            key = _key(name)
            renamed = key.removesuffix(VISIBLE_ENDING) + INFRARED_ENDING
            found = (listing(twin).get(key) or listing(twin).get(renamed)) if twin else None
            if found := found or (listing(folder).get(renamed) if key.endswith(VISIBLE_ENDING) else None):
                partners[image] = found
    return partners


def _twin(folder: str, root: Path) -> str | None:
    """The folder of infrared images that mirrors one below `root`."""
    for ancestor in (Path(folder), *Path(folder).parents):
        if root in ancestor.parents and ancestor.name.lower() in (*VISIBLE_FOLDERS, *IMAGE_FOLDERS):
            for sibling in sorted(ancestor.parent.iterdir()):
                twin = sibling / Path(folder).relative_to(ancestor)
                if sibling.name.lower() in INFRARED_FOLDERS and twin.is_dir():
                    return str(twin)
    return None


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name.rpartition(".")[0]).casefold()
