"""Prediction from image files to lines of results and drawn pictures."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxdet.data.images import as_rgb, to_8_bit, write_image
from jaxdet.data.prefetch import prefetch
from jaxdet.errors import JaxdetError
from jaxdet.geometry import Objects
from jaxdet.infer.draw import draw
from jaxdet.infer.masks import Detections
from jaxdet.infer.model import Model


def predict_images(
    model: Model,
    root: Path,
    paths: Sequence[Path],
    read: Callable[[Path], np.ndarray],
    drawn: Path | None,
    min_score: float | None,
    errors: list[JaxdetError],
) -> Iterator[dict[str, Any]]:
    """Each image's name below `root` and its detections, ready for JSON. An unreadable one adds to `errors` instead."""
    unreadable: dict[Path, JaxdetError] = {}

    def read_or_note(path: Path) -> np.ndarray:
        try:
            return read(path)
        except JaxdetError as error:
            unreadable[path] = error
            return np.zeros((1, 1, model.channels), np.uint8)

    def finish(item: tuple[Path, tuple[np.ndarray, Objects]]) -> tuple[dict[str, Any], int]:
        path, (image, found) = item
        name = path.relative_to(root)
        if drawn:
            (drawn / name).parent.mkdir(parents=True, exist_ok=True)
            write_image(drawn / name, _picture(image, found, model.class_names))
        return {"image": name.as_posix(), "detections": as_rows(found, model.class_names)}, image.nbytes

    detected = zip(paths, model.stream(read_or_note, paths, min_score=min_score), strict=True)
    readable = (item for item in detected if item[0] not in unreadable)
    yield from (line for line, _ in prefetch(finish, readable, weigh=lambda finished: finished[1]))
    errors += [unreadable[path] for path in sorted(unreadable)]


def _picture(image: np.ndarray, found: Objects, class_names: Sequence[str]) -> np.ndarray:
    """A pair is drawn side by side, since an object may show in only one of them."""
    if image.shape[2] == 3:
        return draw(to_8_bit(image), found, class_names)
    return np.hstack([draw(view, found, class_names) for view in (image[..., :3], as_rgb(image[..., 3]))])


def as_rows(found: Objects, class_names: Sequence[str]) -> list[dict[str, Any]]:
    """One image's detections, ready for JSON."""
    columns: dict[str, list[Any]] = {"class": [class_names[index] for index in found.classes]}
    for key, values, digits in ("score", found.scores, 6), ("box", found.boxes, 3), ("quad", found.quads, 3):
        if values is not None:
            columns[key] = values.astype(float).round(digits).tolist()
    if isinstance(found, Detections) and found.masks is not None:
        columns["mask"] = found.masks.run_lengths()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
