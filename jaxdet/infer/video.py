"""Prediction from a video to lines of results and a drawn video."""

import contextlib
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxdet.data.prefetch import prefetch
from jaxdet.geometry import Objects
from jaxdet.infer.draw import draw
from jaxdet.infer.frames import Video, video_writer
from jaxdet.infer.model import Model
from jaxdet.infer.pictures import as_rows
from jaxdet.infer.tracking import Tracker
from jaxdet.infer.tracks import Track

Row = dict[str, Any]


def predict_video(
    model: Model, video: Video, drawn: Path | None, min_score: float | None, report_track: Callable[[Row], None]
) -> Generator[Row, None, None]:
    """Each frame's number and tracked detections, ready for JSON. Each track is reported when it ends.

    Decoding, resizing, detection with tracking, and drawing with encoding run side by side, a few frames apart.
    """
    names = model.class_names
    tracker = Tracker(video.frame_rate, model.min_score, model.detector.part_of, min_score=min_score)

    def airline(track: Track) -> Row:
        if track.family not in tracker.tails:
            return {}
        return {"airline": None if track.airline is None else names[track.airline]}

    def report(tracks: Sequence[Track]) -> None:
        for track in tracks:
            span = {"first_frame": track.first_frame, "last_frame": track.last_frame, "frames": track.frames}
            report_track({"track": track.id, "class": names[track.class_index]} | span | airline(track))

    def follow(frames: Iterator[np.ndarray]) -> Iterator[tuple[np.ndarray, Objects, list[Row]]]:
        for frame, detected in model.stream(np.asarray, frames, min_score=tracker.weakest):
            found, tracks = tracker.update(detected)
            report(tracker.ended)
            rows = zip(as_rows(found, names), tracks, strict=True)
            yield frame, found, [row | {"track": track.id} | airline(track) for row, track in rows]
        report(tracker.tracks)

    def finish(item: tuple[np.ndarray, Objects, list[Row]]) -> list[Row]:
        frame, found, rows = item
        if write:
            write(draw(frame, found, names, titles=[_title(row) for row in rows]))
        return rows

    with (
        video_writer(drawn, video.frame_rate) if drawn else contextlib.nullcontext() as write,
        contextlib.closing(video.frames()) as frames,
        contextlib.closing(prefetch(finish, follow(frames), workers=1)) as finished,
    ):
        yield from ({"frame": number, "detections": rows} for number, rows in enumerate(finished))


def _title(row: Row) -> str:
    return f"{row['class']} #{row['track']} {row.get('airline') or ''}"
