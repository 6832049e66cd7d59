"""Which infrared file goes with each visible one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jaxdet.data.files import find_files
from jaxdet.data.images import IMAGE_SUFFIXES, read_image
from jaxdet.data.pairs import stack
from jaxdet.errors import JaxdetError, require


@dataclass(frozen=True)
class Partners:
    """Each visible image's partner, or else why it has none."""

    files: dict[Path, Path | JaxdetError]

    def read(self, path: Path) -> np.ndarray:
        """The pair as four channels."""
        partner = self.files[path]
        if isinstance(partner, JaxdetError):
            raise partner
        return stack(read_image(path), read_image(partner), f"{path} and {partner}")


def find_partners(source: Path, images: Sequence[Path], infrared: Path | None) -> Partners:
    """For the `images` found at `source`, less those that are partners themselves.

    `infrared` is a file for a file, or a folder laid out like `source`. Without it, the partner of `x_co` is `x_ir`,
    and that of an image below a folder `visible` is below `infrared` beside it. Suffixes may differ.
    """
    if infrared is not None:
        require(infrared.exists(), f"{infrared}: no such file or folder")
        if not infrared.is_dir():
            require(not source.is_dir(), f"{infrared}: is one file, but {source} is a folder; give a folder for it")
            return Partners(dict.fromkeys(images, infrared))
    root = source if source.is_dir() else source.parent
    listings: dict[Path, dict[str, list[Path]]] = {}

    def named(place: Path) -> list[Path]:
        if place.parent not in listings:
            listings[place.parent] = _by_stem(place.parent)
        return listings[place.parent].get(place.name, [])

    def partner(path: Path) -> Path | JaxdetError:
        folder = infrared / path.parent.relative_to(root) if infrared else _infrared_folder(path.parent)
        stems = [f"{path.stem[:-3]}_ir"] * path.stem.endswith("_co") + [path.stem]
        places = [folder / stem for stem in stems if (folder / stem).resolve() != path.parent.resolve() / path.stem]
        found = next(filter(None, map(named, places)), [])
        if len(found) > 1:
            return JaxdetError(f"{path}: its infrared partner could be {found[0]} or {found[1]}; remove one")
        hint = f"there is no {places[0]}.*" if places else "name it with --infrared"
        return found[0] if found else JaxdetError(f"{path}: has no infrared partner; {hint}")

    files = {path: partner(path) for path in images}
    taken = {found.parent.resolve() / found.name for found in files.values() if isinstance(found, Path)}
    return Partners({path: found for path, found in files.items() if path.parent.resolve() / path.name not in taken})


def _infrared_folder(folder: Path) -> Path:
    """With the last `visible` in its path exchanged; or the same folder."""
    for above in folder.absolute(), *folder.absolute().parents:
        if above.name.lower() == "visible":
            beside = [path for path in sorted(above.parent.iterdir()) if path.name.lower() == "infrared"]
            return beside[0] / folder.absolute().relative_to(above) if beside else folder
    return folder


def _by_stem(folder: Path) -> dict[str, list[Path]]:
    paths = defaultdict(list)
    for path in find_files(folder, IMAGE_SUFFIXES, recursive=False) if folder.is_dir() else ():
        paths[path.stem].append(path)
    return paths
