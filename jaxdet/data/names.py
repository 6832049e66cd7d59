"""Names that are safe to write under, and that stay apart."""

import re
import unicodedata
from collections.abc import Iterable

_MAX_BYTES = 200  # most file systems take 255
_UNSAFE = re.compile(r"""[\x00-\x1f\x7f/\\<>:"|?*\ud800-\udfff]|^[. ]""")
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


def file_name(name: str) -> str:
    """One visible part of a path, on any system, whatever the name holds."""
    safe = _UNSAFE.sub("_", unicodedata.normalize("NFC", name)).encode()[:_MAX_BYTES].decode(errors="ignore")
    return f"_{safe}" if not safe or _DEVICE.fullmatch(safe) else safe


def distinct(names: Iterable[str], fold: bool = True) -> list[str]:
    """The names, with `-2`, `-3` and so on after repeats. With `fold`, letter case does not tell two apart."""
    names = list(names)
    key = str.casefold if fold else str
    taken, result = set(map(key, names)), []
    counts: dict[str, int] = {}
    for name in names:
        chosen, count = name, counts.get(key(name), 0) + 1
        if count > 1:
            while key(chosen := f"{name}-{count}") in taken:
                count += 1
        counts[key(name)] = count
        taken.add(key(chosen))
        result.append(chosen)
    return result
