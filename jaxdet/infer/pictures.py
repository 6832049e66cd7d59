"""Prediction from image files to `detections.jsonl` and drawn pictures."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxdet.data.images import find_images, read_image, to_8_bit, write_image
from jaxdet.data.prefetch import prefetch
from jaxdet.errors import JaxdetError, require
from jaxdet.geometry import Objects
from jaxdet.infer.draw import draw
from jaxdet.infer.model import Model


def predict_files(
    model: Model, source: Path, out: Path, min_score: float | None = None, pictures: bool = True
) -> tuple[int, int, list[JaxdetError]]:
    """Detect in an image or in all below a folder. Returns how many images and detections, and what was unreadable.

    An unreadable image has no line in the results, and does not cost the others theirs.
    """
    require(source.exists(), f"{source}: no such file or folder")
    require(min_score is None or 0 <= min_score <= 1, f"--min-score must be from 0 to 1, not {min_score}")
    results, partial, drawn = out / "detections.jsonl", out / "detections.jsonl.partial", out / "pictures"
    for path in [results] if partial.exists() else [results, drawn]:  # an interrupted prediction may be done again
        require(not path.exists(), f"{path}: exists already; choose another --out")
    root, paths = (source, find_images(source)) if source.is_dir() else (source.parent, [source])
    paths = [path for path in paths if not path.absolute().is_relative_to(drawn.absolute())]
    require(paths, f"{source}: holds no images")
    unreadable: dict[Path, JaxdetError] = {}

    def read(path: Path) -> np.ndarray:
        try:
            return read_image(path)
        except JaxdetError as error:
            unreadable[path] = error
            return np.zeros((1, 1, 3), np.uint8)

    def finish(item: tuple[Path, tuple[np.ndarray, Objects]]) -> dict[str, Any]:
        path, (image, found) = item
        name = path.relative_to(root)
        if pictures:
            (drawn / name).parent.mkdir(parents=True, exist_ok=True)
            write_image(drawn / name, draw(to_8_bit(image), found, model.class_names))
        return {"image": name.as_posix(), "detections": as_rows(found, model.class_names)}

    detected = zip(paths, model.stream(read, paths, min_score=min_score), strict=True)
    images = detections = 0
    out.mkdir(parents=True, exist_ok=True)
    with partial.open("w") as file:
        for line in prefetch(finish, (item for item in detected if item[0] not in unreadable)):
            file.write(json.dumps(line) + "\n")
            images, detections = images + 1, detections + len(line["detections"])
    if images:
        partial.rename(results)
    else:
        partial.unlink()
    return images, detections, [unreadable[path] for path in sorted(unreadable)]


def as_rows(found: Objects, class_names: Sequence[str]) -> list[dict[str, Any]]:
    """One image's detections, ready for JSON."""
    columns = {"class": [class_names[index] for index in found.classes]}
    for key, values, digits in ("score", found.scores, 6), ("box", found.boxes, 3), ("quad", found.quads, 3):
        if values is not None:
            columns[key] = values.astype(float).round(digits).tolist()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
