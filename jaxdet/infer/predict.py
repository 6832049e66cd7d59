"""Prediction from image and video files to an output folder."""

import contextlib
import json
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from jaxdet.data.files import find_files
from jaxdet.data.images import IMAGE_SUFFIXES, read_image
from jaxdet.errors import JaxdetError, require
from jaxdet.infer.containers import VIDEO_SUFFIXES
from jaxdet.infer.frames import Video
from jaxdet.infer.model import Model
from jaxdet.infer.partners import find_partners
from jaxdet.infer.pictures import predict_images
from jaxdet.infer.video import Row, predict_video


@dataclass
class Outcome:
    images: int = 0
    frames: int = 0
    detections: int = 0
    errors: list[JaxdetError] = field(default_factory=list)  # of the files that were unreadable or ended early


def predict_files(
    model: Model,
    source: Path,
    out: Path,
    min_score: float | None = None,
    pictures: bool = True,
    infrared: Path | None = None,
) -> Outcome:
    """Detect in an image, a video, or all of both below a folder. A bad file does not cost the others their results.

    For a model of pairs, `infrared` is the partner or the folder of partners, unless `find_partners` can tell.
    """
    require(infrared is None or model.paired, "this model takes no --infrared; give infrared images as the source")
    require(source.exists(), f"{source}: no such file or folder")
    require(min_score is None or 0 <= min_score <= 1, f"--min-score must be from 0 to 1, not {min_score}")
    results, tracks, drawn = out / "detections.jsonl", out / "tracks.json", out / "pictures"
    root, images, videos = _find_sources(source, drawn)
    outcome = Outcome()
    read: Callable[[Path], np.ndarray] = read_image
    if model.paired:
        outcome.errors += [JaxdetError(f"{path}: this model takes pairs of images, not video") for path in videos]
        partners = find_partners(source, images, infrared)
        images, videos, read = list(partners.files), [], partners.read
    # An interrupted prediction may be done again.
    for path in [results] if _partial(results).exists() else [results, drawn, *([tracks] if videos else [])]:
        require(not path.exists(), f"{path}: exists already; choose another --out")
    copies = {path: drawn / _drawn_name(path.relative_to(root)) for path in videos if pictures}
    for path, count in Counter(copies.values()).items():
        require(count == 1, f"{path}: two videos would be drawn there; rename one")

    def lines() -> Generator[Row, None, None]:
        yield from predict_images(model, root, images, read, drawn if pictures else None, min_score, outcome.errors)
        if videos:
            with _json_list(_partial(tracks)) as report_track:
                for path in videos:
                    yield from video_lines(path, path.relative_to(root).as_posix(), report_track)

    def video_lines(path: Path, name: str, report_track: Callable[[Row], None]) -> Iterator[Row]:
        try:
            video = Video(path)
        except JaxdetError as error:
            outcome.errors.append(error)
            return
        frames = predict_video(
            model, video, copies.get(path), min_score, lambda row: report_track({"video": name} | row)
        )
        with contextlib.closing(frames):
            yield from ({"image": name} | line for line in frames)
        outcome.errors += [video.error] if video.error else []

    out.mkdir(parents=True, exist_ok=True)
    with _partial(results).open("w") as file, contextlib.closing(lines()) as all_lines:
        for line in all_lines:
            file.write(json.dumps(line) + "\n")
            outcome.images += "frame" not in line
            outcome.frames += "frame" in line
            outcome.detections += len(line["detections"])
    if videos:
        _publish(tracks, outcome.frames)
    _publish(results, outcome.images + outcome.frames)
    return outcome


def _find_sources(source: Path, drawn: Path) -> tuple[Path, list[Path], list[Path]]:
    """The folder that names are relative to, the images and the videos."""
    paths = find_files(source, IMAGE_SUFFIXES | VIDEO_SUFFIXES) if source.is_dir() else [source]
    require(paths, f"{source}: holds no images or videos")
    paths = [path for path in paths if not path.resolve().is_relative_to(drawn.resolve())]
    require(paths, f"{drawn}: holds the source, and the drawn pictures would go there; choose another --out")
    videos = [path for path in paths if path.suffix.lower() in VIDEO_SUFFIXES]
    images = [path for path in paths if path.suffix.lower() not in VIDEO_SUFFIXES]
    return source if source.is_dir() else source.parent, images, videos


def _drawn_name(name: Path) -> Path:
    return name if name.suffix.lower() == ".mp4" else name.with_name(f"{name.name}.mp4")


def _partial(path: Path) -> Path:
    return path.with_name(f"{path.name}.partial")


def _publish(path: Path, entries: int) -> None:
    if entries:
        _partial(path).rename(path)
    else:
        _partial(path).unlink()


@contextlib.contextmanager
def _json_list(path: Path) -> Iterator[Callable[[Row], None]]:
    """A function that appends to a JSON list on disk, so that a long video's tracks do not gather in memory."""
    with path.open("w") as file:
        file.write("[")
        try:
            yield lambda row: print("," if file.tell() > 1 else "", json.dumps(row), sep="\n ", end="", file=file)
        finally:
            file.write("\n]\n")
