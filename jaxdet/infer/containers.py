"""What a video file's container says of its own length. OpenCV ends a cut file as silently as a whole one."""

import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from jaxdet.errors import require

VIDEO_SUFFIXES = frozenset(
    {".3gp", ".asf", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4"}
    | {".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv"}
)

# FFmpeg goes by content, not by name, and would follow a playlist to other files. So only these reach it.
_SIGNATURES = {
    "mp4": rb"....(ftyp|moov|mdat|free|skip|wide)",
    "avi": rb"RIFF....AVI ",
    "matroska": rb"\x1a\x45\xdf\xa3",
    "ts": rb"G.{187}G",
    "m2ts": rb"....G.{191}G",
    "stream": rb"\0\0\0?\x01|FLV\x01|OggS|\x30\x26\xb2\x75|\x06\x0e\x2b\x34",
}
_PACKET_BYTES = {"ts": 188, "m2ts": 192}
_MATROSKA_SEGMENT, _MATROSKA_CLUSTER = 0x08538067, 0x0F43B675


class Container(NamedTuple):
    cut: bool = False  # whether its structure breaks off, or goes on beyond the file
    seconds: float = 0.0  # the least that it plays for, where it says so


def read_container(path: Path) -> Container:
    """Check a video file's outer structure. A plain stream has none, and may end anywhere."""
    require(path.is_file(), f"{path}: {'not a regular file' if path.exists() else 'no such file'}")
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(256)
        kind = next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, head, re.DOTALL)), "")
        require(kind, f"{path}: {'not a video of a known kind' if head else 'the file is empty'}")
        walk = {"mp4": _mp4, "avi": _avi, "matroska": _matroska}.get(kind)
        try:
            return walk(file, size) if walk else Container(cut=size % _PACKET_BYTES.get(kind, 1) > 0)
        except (struct.error, ValueError):
            return Container(cut=True)


def _mp4(file: IO[bytes], size: int) -> Container:
    cut, scale = False, 0
    durations: list[int] = []
    for name, start, end in _boxes(file, 0, size):
        cut |= end > size and name in (b"moov", b"moof", b"mdat")  # phones append data that is no box
        if name in (b"mvhd", b"tkhd"):
            file.seek(start)
            header = file.read(36)
            if name == b"mvhd":
                (scale,) = struct.unpack_from(">20xI" if header[:1] == b"\1" else ">12xI", header)
            else:
                durations += struct.unpack_from(">28xQ" if header[:1] == b"\1" else ">20xI", header)
    return Container(cut, min(durations, default=0) / scale if scale else 0.0)


def _boxes(
    file: IO[bytes], start: int, end: int, parents: tuple[bytes, ...] = (b"moov", b"trak")
) -> Iterator[tuple[bytes, int, int]]:
    """The name and the content's bounds of each MP4 box in a range, and of those within `parents`."""
    while start + 8 <= end:
        file.seek(start)
        length, name = struct.unpack(">I4s", file.read(8))
        length = int.from_bytes(file.read(8)) if length == 1 else length
        if length < 8:  # it runs to the end
            return
        content = file.tell()
        yield name, content, start + length
        if name in parents[:1]:
            yield from _boxes(file, content, min(start + length, end), parents[1:])
        start += length


def _avi(file: IO[bytes], size: int) -> Container:
    file.seek(32)
    microseconds, frames = struct.unpack("<I12xI", file.read(20))
    end = file.seek(0)
    while file.read(4) == b"RIFF":  # a long file has several
        (length,) = struct.unpack("<I", file.read(4))
        if length == 0xFFFFFFFF:  # written to a pipe
            return Container()
        end = file.tell() + length
        file.seek(end + length % 2)
    return Container(end > size, frames * microseconds / 1e6)


def _matroska(file: IO[bytes], size: int) -> Container:
    position, end = 0, size
    while position < end:
        file.seek(position)
        name, length = _variable_integer(file), _variable_integer(file)
        if name == _MATROSKA_SEGMENT:
            position, end = file.tell(), size if length is None else file.tell() + length
        else:  # FFmpeg skips a damaged cluster without a sign, so its blocks are walked too
            position = file.tell() + (0 if name == _MATROSKA_CLUSTER else length or 0)
        if max(position, end) > size:
            return Container(cut=True)
    return Container()


def _variable_integer(file: IO[bytes]) -> int | None:
    """Matroska's number, whose leading zeros count its further bytes. None stands for an unknown length."""
    (first,) = struct.unpack("B", file.read(1))
    if not first:
        raise ValueError("no number starts with a zero byte")
    further = 8 - first.bit_length()
    unknown = 2 ** (7 * further + 7) - 1
    value = int.from_bytes(bytes([first]) + file.read(further)) & unknown
    return None if value == unknown else value
