"""What `--images` tells about predictions: the images themselves, or a COCO file's sizes and ids for them."""

import functools
from pathlib import Path
from typing import Any

import cv2

from jaxdet.data.files import read_json
from jaxdet.data.formats import json_values
from jaxdet.data.formats.catalogue import written_path
from jaxdet.data.formats.sizes import stated_size
from jaxdet.data.images import image_size
from jaxdet.errors import JaxdetError, require


class Reference:
    """Of nothing, of the folder or file that was predicted on, or of a benchmark's COCO file."""

    def __init__(self, path: Path | None) -> None:
        require(path is None or path.exists(), f"{path}: no such file or folder")
        self.path = path
        self.categories: dict[str, int] = {}
        self._listed: dict[str, list[tuple[Path, Any, tuple[int, int]]]] = {}
        self._folder = path and (path if path.is_dir() else path.parent)
        self._video_size = functools.cache(_video_size)
        if path and path.suffix.lower() == ".json" and path.is_file():
            self._folder = None
            try:
                self._read_coco(json_values.mapping(read_json(path), "a COCO file"))
            except ValueError as error:
                raise JaxdetError(f"{path}: {error}") from None
            require(self.categories and self._listed, f"{path}: expected COCO's `images` and `categories`")

    def image(self, name: str) -> Path | None:
        """The file that a line of predictions names."""
        if self._folder is None:
            return None
        file = self._folder / written_path(name)
        require(file.is_file(), f"{file}: no such file; give --images what `jaxdet predict` was given")
        return file

    def size(self, name: str, is_video: bool) -> tuple[int, int] | None:
        if file := self.image(name):
            return self._video_size(file) if is_video else image_size(file)
        return self._entry(name)[2] if self._listed and not is_video else None

    def image_id(self, name: str) -> Any:
        return self._entry(name)[1] if self._listed else None

    def _read_coco(self, content: dict[str, Any]) -> None:
        for category in json_values.listed(content.get("categories"), "`categories`"):
            fields = json_values.mapping(category, "a category")
            (key,) = json_values.numbers([fields.get("id")], "a category's id")
            self.categories[json_values.name(fields.get("name"), "a category's name")] = int(key)
        for image in json_values.listed(content.get("images"), "`images`"):
            fields = json_values.mapping(image, "an image")
            path = written_path(json_values.text(fields.get("file_name") or fields.get("coco_url"), "`file_name`"))
            entry = path, fields.get("id"), stated_size(fields.get("height"), fields.get("width"))
            self._listed.setdefault(path.name, []).append(entry)

    def _entry(self, name: str) -> tuple[Path, Any, tuple[int, int]]:
        """By the file's name, and among namesakes by the folders that both paths have."""
        path = Path(name)
        found = self._listed.get(path.name, [])
        if len(found) > 1:
            found = [x for x in found if all(map(str.__eq__, x[0].parts[::-1], path.parts[::-1]))] or found
        require(len(found) == 1, f"{self.path}: lists {len(found) or 'no'} images named {name!r}")
        return found[0]


def _video_size(file: Path) -> tuple[int, int]:
    capture = cv2.VideoCapture(str(file.absolute()))
    decoded, frame = capture.read()
    capture.release()
    require(decoded, f"{file}: has no frame that can be read")
    return frame.shape[0], frame.shape[1]
