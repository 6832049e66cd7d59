"""An image's encoded bytes, so that it can be copied or compared without being decoded."""

import functools
import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from jaxdet.data import headers
from jaxdet.data.images import MAX_PIXELS, read_image
from jaxdet.errors import JaxdetError, require

Read = Callable[[], np.ndarray]
PACKED_SUFFIXES = {b"\xff\xd8": ".jpg", b"\x89P": ".png"}


@dataclass(frozen=True, slots=True)
class Original:
    """Called, it is a record's `read` for an image that is packed inside another file."""

    where: str
    suffix: str  # empty if the bytes, saved as a file, would be read as another picture
    length: int
    fetch: Callable[[], bytes]

    def __call__(self) -> np.ndarray:
        image = unpack(self.fetch())
        if image is None:
            raise JaxdetError(f"{self.where}: the image is truncated or damaged")
        return image


def packed(data: bytes, where: str, fetch: Callable[[], bytes]) -> tuple[Original, tuple[int, int]]:
    """An image that `fetch` gives again later, and its height and width. Like TensorFlow, this ignores EXIF."""
    try:
        width, height, orientation = headers.READERS[data[:2]](io.BytesIO(data))
    except Exception as error:  # the parsers raise many kinds
        raise JaxdetError(f"{where}: the image is missing, damaged or of an unsupported kind") from error
    require(0 < width * height <= MAX_PIXELS, f"{where}: {width}×{height} is not from 1 to {MAX_PIXELS:,} pixels")
    suffix = PACKED_SUFFIXES.get(data[:2], "") if orientation < 2 else ""
    return Original(where, suffix, len(data), fetch), (height, width)


def unpack(data: bytes) -> np.ndarray | None:
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    return cv2.imdecode(np.frombuffer(data, np.uint8), flags)


def original(read: Read) -> Original | None:
    """What a record's `read` decodes. None for pixels that are rendered, or cut from a video."""
    if isinstance(read, functools.partial) and read.func is read_image:
        path = Path(read.args[0])
        return Original(str(path), path.suffix, path.stat().st_size, path.read_bytes)
    return read if isinstance(read, Original) and read.suffix else None


def as_png(image: np.ndarray) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes()
