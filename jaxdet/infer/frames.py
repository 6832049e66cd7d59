"""Video files, read and written as 8-bit RGB frames."""

import contextlib
import itertools
import math
import os
from collections.abc import Callable, Generator, Iterator
from pathlib import Path

import cv2
import numpy as np

from jaxdet.data.prefetch import prefetch
from jaxdet.errors import JaxdetError, require
from jaxdet.infer.containers import read_container

# A damaged file gets one error of ours, in place of FFmpeg's many.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")

_USUAL_RATE, _MAX_RATE = 25.0, 2000.0
_CLOCK_RATE = 1000.0  # WebM and Matroska count milliseconds, and FFmpeg gives that as an uneven video's rate
_TIMED_FRAMES = 120
_RETRIES = 1000  # packets that may fail to decode before the end is believed
_SLACK = 3  # frames by which a stated playing time may be off


class Video:
    """A local video file. Its frames come upright."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        try:
            self._container = read_container(self.path)
        except OSError as error:
            raise JaxdetError(f"{path}: {error.strerror}") from error
        with self._opened() as capture:
            rate = capture.get(cv2.CAP_PROP_FPS)
            if rate >= _CLOCK_RATE:
                rate = _measured_rate(capture)
        self.frame_rate = rate if 0 < rate <= _MAX_RATE else _USUAL_RATE
        self.error: JaxdetError | None = None  # why the frames ended early, once they have

    def frames(self) -> Generator[np.ndarray, None, None]:
        """The frames up to the end or to the first damage, which sets `error`. A thread decodes a few ahead."""
        with (
            contextlib.closing(self._decode()) as decoded,
            contextlib.closing(prefetch(lambda _: next(decoded, None), itertools.count(), workers=1)) as ahead,
        ):
            while (frame := next(ahead)) is not None:
                yield frame

    def _decode(self) -> Generator[np.ndarray, None, None]:
        with self._opened() as capture:
            count, seconds = 0, 0.0
            more = _recovers(capture)  # a recording may begin between key frames
            while more and (frame := capture.retrieve()[1]) is not None:
                count, seconds = count + 1, capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB, dst=frame)
                more = capture.grab()
            # Neither proves a loss alone: a count may be an estimate or include frames that were edited out, and
            # the last frame may be held for long.
            reached = max(seconds, count / self.frame_rate) + _SLACK / self.frame_rate
            short = count < capture.get(cv2.CAP_PROP_FRAME_COUNT) and reached < self._container.seconds
            if not count:
                self.error = JaxdetError(
                    f"{self.path}: no frame can be decoded; it is damaged or its codec is unsupported"
                )
            elif more or short or self._container.cut or _recovers(capture):
                self.error = JaxdetError(
                    f"{self.path}: the video is truncated or damaged; it ended at frame {count - 1} ({seconds:.1f} s)"
                )

    @contextlib.contextmanager
    def _opened(self) -> Iterator[cv2.VideoCapture]:
        capture = cv2.VideoCapture(_local_name(self.path), cv2.CAP_FFMPEG)
        try:
            cause = "is truncated, and has lost its index" if self._container.cut else "is damaged or unsupported"
            require(capture.isOpened(), f"{self.path}: no frame can be read; the video {cause}")
            capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
            yield capture
        finally:
            capture.release()


@contextlib.contextmanager
def video_writer(path: Path, frame_rate: float) -> Iterator[Callable[[np.ndarray], None]]:
    """A function that appends a frame to an MP4 file, which is playable however the block ends.

    The first frame sets the size. The encoder takes even sides only, so an odd side has its last pixels repeated.
    """
    writer, size = cv2.VideoWriter(), None
    rate = round(frame_rate, min(3, int(math.log10(65535 / frame_rate))))  # MPEG-4 holds its numerator in 16 bits

    def write(frame: np.ndarray) -> None:
        nonlocal size
        frame = cv2.cvtColor(frame, cv2.COLOR_RGB2BGR)
        if frame.shape[0] % 2 or frame.shape[1] % 2:
            frame = cv2.copyMakeBorder(frame, 0, frame.shape[0] % 2, 0, frame.shape[1] % 2, cv2.BORDER_REPLICATE)
        if size is None:
            path.parent.mkdir(parents=True, exist_ok=True)
            size = frame.shape[1], frame.shape[0]
            opened = writer.open(_local_name(path), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"mp4v"), rate, size)
            require(opened, f"{path}: cannot write a video of {size[0]}×{size[1]} pixels there")
        writer.write(frame if frame.shape[1::-1] == size else cv2.resize(frame, size))

    try:
        yield write
    finally:
        writer.release()
    if size is not None:  # OpenCV does not report a failed write
        require(path.stat().st_size and read_container(path).seconds, f"{path}: not written whole; is the disk full?")


def _measured_rate(capture: cv2.VideoCapture) -> float:
    """The mean rate of the first frames, by their timestamps, or 0 if they have none."""
    times = [capture.get(cv2.CAP_PROP_POS_MSEC) for _ in range(_TIMED_FRAMES) if capture.grab()]
    span = max(times, default=0) - min(times, default=0)
    return round(1000 * (len(times) - 1) / span, 3) if span else 0.0


def _recovers(capture: cv2.VideoCapture) -> bool:
    return any(capture.grab() for _ in range(_RETRIES))


def _local_name(path: Path) -> str:
    """FFmpeg takes a name like `rtsp:1.mp4` for an address, but never an absolute one."""
    name = str(path.absolute())
    require(not any("\ud800" <= letter <= "\udfff" for letter in name), f"{name!a}: a video's path must be UTF-8")
    return name
