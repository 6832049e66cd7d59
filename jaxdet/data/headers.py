"""An image's size and orientation, from its header.

Pillow's own pixel limit is below the size of a satellite image, and can only be changed for the whole process. So
`Image.open` is not used, nor its JPEG and TIFF classes, which apply that limit too.
"""

import functools
import io
import struct
from collections.abc import Callable
from typing import IO, Any, NamedTuple

from PIL import BmpImagePlugin, ExifTags, Image, PngImagePlugin, TiffImagePlugin, TiffTags, WebPImagePlugin

_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_JPEG_BARE = {0x00, 0x01, *range(0xD0, 0xD9)}  # markers with no segment
_JPEG_EXIF, _JPEG_SCAN = 0xE1, 0xDA
_BIG_TIFF = 43
_TIFF_GREY, _TIFF_PLANES, _TIFF_PLAIN_ALPHA = (0, 1), 2, 2


class UnsupportedError(Exception):
    """A sound file that the decoder would read wrongly, or not at all."""


class Header(NamedTuple):
    width: int  # as the decoder gives it
    height: int
    orientation: int = 1  # the EXIF turn that is left to apply after decoding


def _jpeg(file: IO[bytes]) -> Header:
    width = height = 0
    exif = b""
    while (marker := _next_marker(file)) != _JPEG_SCAN:
        if marker in _JPEG_BARE:
            continue
        segment = file.read(max(int.from_bytes(file.read(2)) - 2, 0))
        if marker in _JPEG_FRAMES:
            height, width = struct.unpack_from(">HH", segment, 1)
        elif marker == _JPEG_EXIF and segment.startswith(b"Exif\0"):
            exif = exif or segment
    return Header(width, height, _orientation(exif))


def _next_marker(file: IO[bytes]) -> int:
    """Decoders pass over stray bytes and padding. The end of the file is a ValueError."""
    previous, byte = file.read(2)
    while byte == 0xFF or previous != 0xFF:
        previous, (byte,) = byte, file.read(1)
    return byte


def without_tiff_alpha(data: bytes) -> bytes:
    """A TIFF with its alpha band marked as an unspecified one, since OpenCV would multiply the colours by it."""
    tags = _tiff_tags(io.BytesIO(data))
    if tags.get(TiffImagePlugin.EXTRASAMPLES) != (_TIFF_PLAIN_ALPHA,):
        return data
    layout = ("<" if data.startswith(b"II") else ">") + ("HHQH" if data[2] == _BIG_TIFF else "HHIH")
    old, new = (struct.pack(layout, TiffImagePlugin.EXTRASAMPLES, TiffTags.SHORT, 1, x) for x in (_TIFF_PLAIN_ALPHA, 0))
    return data[: tags.offset] + data[tags.offset :].replace(old, new, 1)


def _tiff_tags(file: IO[bytes]) -> TiffImagePlugin.ImageFileDirectory_v2:
    start = file.read(16)
    tags = TiffImagePlugin.ImageFileDirectory_v2(start if start[2] == _BIG_TIFF else start[:8])
    file.seek(tags.next)
    tags.load(file)
    return tags


def _check_bands(tags: TiffImagePlugin.ImageFileDirectory_v2) -> None:
    bands, bits = tags.get(TiffImagePlugin.SAMPLESPERPIXEL, 1), max(tags.get(TiffImagePlugin.BITSPERSAMPLE, (1,)))
    if bands > 4:
        raise UnsupportedError(f"has {bands} bands; save one of them as grey, or three as RGB")
    if bands > 2 and tags.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) in _TIFF_GREY:
        raise UnsupportedError(f"has {bands} bands that are tagged as grey; save it with PHOTOMETRIC=RGB")
    if bands > 1 and bits > 8 and tags.get(TiffImagePlugin.PLANAR_CONFIGURATION) == _TIFF_PLANES:
        raise UnsupportedError(f"has {bits}-bit bands in separate planes; save it with INTERLEAVE=PIXEL")


def _tiff(file: IO[bytes]) -> Header:
    tags = _tiff_tags(file)
    _check_bands(tags)
    width, height = int(tags[TiffImagePlugin.IMAGEWIDTH]), int(tags[TiffImagePlugin.IMAGELENGTH])
    is_turned = tags.get(ExifTags.Base.Orientation) in range(5, 9)  # OpenCV turns a TIFF itself
    return Header(height, width) if is_turned else Header(width, height)


def _by_pillow(kind: Any, file: IO[bytes]) -> Header:
    image = kind(file)
    return Header(image.width, image.height, _orientation(image.info.get("exif", b"")))


def _orientation(data: bytes) -> int:
    if not data:
        return 1
    try:
        exif = Image.Exif()
        exif.load(data)
        orientation = exif.get(ExifTags.Base.Orientation, 1)
    except Exception:  # viewers show an image with damaged EXIF as it is stored
        return 1
    return int(orientation) if orientation in range(1, 9) else 1


READERS: dict[bytes, Callable[[IO[bytes]], Header]] = {
    b"\xff\xd8": _jpeg,
    b"II": _tiff,
    b"MM": _tiff,
    b"\x89P": functools.partial(_by_pillow, PngImagePlugin.PngImageFile),
    b"BM": functools.partial(_by_pillow, BmpImagePlugin.BmpImageFile),
    b"RI": functools.partial(_by_pillow, WebPImagePlugin.WebPImageFile),
}
"""By a file's first two bytes. A damaged file may raise any kind of error."""
