"""Image files and arrays, as [height, width, 3] RGB of 8 or 16 bits."""

import io
import struct
import warnings
import zlib
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
from PIL import Image

from jaxdet.data import headers
from jaxdet.data.files import find_files
from jaxdet.errors import JaxdetError

IMAGE_SUFFIXES = frozenset({".bmp", ".jfif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
MAX_PIXELS = 500_000_000

# A damaged file gets one error of ours. These are set once, since setting them around a call is not safe in threads.
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg|Png)ImagePlugin")


def find_images(folder: str | Path) -> list[Path]:
    """The image files in and below a folder, sorted, without hidden ones."""
    return find_files(Path(folder), IMAGE_SUFFIXES)


def image_size(path: str | Path) -> tuple[int, int]:
    """The height and width that `read_image` gives, from the file's header alone."""
    try:
        with io.BufferedReader(io.FileIO(path)) as file:
            return stream_size(file, path)
    except OSError as error:
        raise JaxdetError(f"{path}: {error.strerror}") from error


def stream_size(file: IO[bytes], path: str | Path) -> tuple[int, int]:
    """`image_size` of an open file, which `path` names in errors."""
    return _read_header(file, path)[0]


def read_image(path: str | Path) -> np.ndarray:
    """An image as [height, width, 3] RGB, uint8 or uint16, turned upright by its EXIF tag. Alpha is dropped."""
    try:
        with Path(path).open("rb") as file:
            return decode_image(file, path)
    except OSError as error:
        raise JaxdetError(f"{path}: {error.strerror}") from error


def decode_image(file: IO[bytes], path: str | Path) -> np.ndarray:
    """`read_image` of an open file, which `path` names in errors."""
    _, orientation = _read_header(file, path)
    file.seek(0)
    image = _decode(file.read())
    if image is None:
        raise JaxdetError(f"{path}: the image is truncated or damaged")
    if image.dtype not in (np.uint8, np.uint16):
        raise JaxdetError(f"{path}: has {image.dtype} pixels; save it with unsigned 8-bit or 16-bit ones")
    if image.ndim == 2:
        return cv2.cvtColor(_upright(image, orientation), cv2.COLOR_GRAY2RGB)
    return _upright(cv2.cvtColor(image, cv2.COLOR_BGR2RGB, dst=image), orientation)


def write_image(path: str | Path, rgb: np.ndarray) -> None:
    """Save an image in the format of its suffix. PNG and TIFF keep 16 bits; the others take `to_8_bit` of it."""
    suffix = Path(path).suffix.lower()
    if suffix not in IMAGE_SUFFIXES:
        raise JaxdetError(f"{path}: an image's name must end in one of {', '.join(sorted(IMAGE_SUFFIXES))}")
    image = as_rgb(rgb) if suffix in (".png", ".tif", ".tiff") else to_8_bit(as_rgb(rgb))
    encoded, data = cv2.imencode(suffix.replace(".jfif", ".jpg"), cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
    if not encoded:
        raise JaxdetError(f"{path}: this format cannot hold {image.shape[1]}×{image.shape[0]} pixels")
    try:
        Path(path).write_bytes(data.tobytes())
    except OSError as error:
        raise JaxdetError(f"{path}: {error.strerror}") from error


def as_rgb(array: Any) -> np.ndarray:
    """A grey, RGB or RGBA array of 8 or 16 bits as [height, width, 3]. One that is so already is not copied."""
    if not hasattr(array, "__array__") and not hasattr(array, "__array_interface__"):
        raise JaxdetError(f"an image must be an array of pixels, not a {type(array).__name__}")
    image = np.asarray(array)
    if image.dtype not in (np.uint8, np.uint16):
        raise JaxdetError(f"an image must be uint8 or uint16, not {image.dtype}")
    if image.size == 0 or image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)):
        raise JaxdetError(f"an image must be [height, width], with 1, 3 or 4 channels last, not {list(image.shape)}")
    if image.shape[2:] == (3,):
        return image
    return cv2.cvtColor(image, cv2.COLOR_RGBA2RGB if image.shape[2:] == (4,) else cv2.COLOR_GRAY2RGB)


def to_8_bit(image: np.ndarray) -> np.ndarray:
    """Stretch a 16-bit image linearly over 0..255, so that 12-bit data keeps its contrast. 8 bits are unchanged.

    The range is the 0.5th to 99.5th percentile of every fourth row and column, which ignores dead and hot pixels.
    It is widened by a quarter each way, within the sample's extremes, so that small bright objects keep their detail.
    """
    if image.dtype == np.uint8:
        return image
    sample = np.sort(image[::4, ::4], axis=None)
    tail = sample.size // 200
    least, low, high, most = sample[[0, tail, -1 - tail, -1]].astype(np.float32)
    margin = (high - low) / 4
    low, high = max(low - margin, least), min(high + margin, most)
    # A table spares a huge image its copies in floating point.
    table = (np.arange(2**16, dtype=np.float32) - low) * (255 / max(high - low, 1))
    return table.clip(0, 255).round().astype(np.uint8)[image]


def _read_header(file: IO[bytes], path: str | Path) -> tuple[tuple[int, int], int]:
    """The upright height and width, and the EXIF orientation that is left to apply after decoding."""
    magic = file.read(2)
    if magic not in headers.READERS:
        raise JaxdetError(f"{path}: {'not a JPEG, PNG, TIFF, BMP or WebP image' if magic else 'the file is empty'}")
    file.seek(0)
    try:
        width, height, orientation = headers.READERS[magic](file)
        if min(width, height) < 1:
            raise ValueError("no pixels")
    except headers.UnsupportedError as error:
        raise JaxdetError(f"{path}: {error}") from None
    except Image.DecompressionBombError as error:
        raise JaxdetError(f"{path}: too large for its format's reader; save it as JPEG, PNG or TIFF") from error
    except Exception as error:  # the parsers raise many kinds
        raise JaxdetError(f"{path}: the image is truncated, damaged or of an unsupported kind") from error
    if width * height > MAX_PIXELS:
        raise JaxdetError(f"{path}: {width}×{height} is more than the limit of {MAX_PIXELS:,} pixels")
    return ((width, height) if orientation > 4 else (height, width)), orientation


def _upright(image: np.ndarray, orientation: int) -> np.ndarray:
    if orientation > 4:
        image = cv2.transpose(image)
    flip = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return image if flip is None else cv2.flip(image, flip)


def _decode(data: bytes) -> np.ndarray | None:
    """Grey or BGR pixels as they are stored, or None from a damaged file."""
    flags = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    try:
        data = _bare_png(data) if data.startswith(b"\x89PNG") else data
        data = headers.without_tiff_alpha(data) if data.startswith((b"II", b"MM")) else data
        return cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except (cv2.error, struct.error, ValueError):
        return None


def _bare_png(data: bytes) -> bytes:
    """A PNG's essential chunks, checked. libpng prints to stderr about damage and about colour profiles."""
    file = io.BytesIO(data)
    kept, kind = [file.read(8)], b""
    while kind != b"IEND":
        head = file.read(8)
        length, kind = struct.unpack(">I4s", head)
        body, checksum = file.read(length), file.read(4)
        if kind in (b"IHDR", b"PLTE", b"IDAT", b"IEND"):
            if checksum != zlib.crc32(body, zlib.crc32(kind)).to_bytes(4):
                raise ValueError("wrong checksum")
            kept += [head, body, checksum]
    return b"".join(kept)
