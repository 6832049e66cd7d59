"""The image sizes that label files state."""

from typing import Any

from jaxdet.data.formats.text import number
from jaxdet.data.images import MAX_PIXELS
from jaxdet.errors import JaxdetError


def stated_size(height: Any, width: Any) -> tuple[int, int]:
    """From numbers or text, with 0 for what is left empty. Anything else is a ValueError."""
    sides = [number(str(side).replace(",", ".")) if side else 0 for side in (height, width)]
    if not (0 <= sides[0] <= MAX_PIXELS and 0 <= sides[1] <= MAX_PIXELS):
        raise ValueError(f"{width!r:.20} and {height!r:.20} are not the width and height of an image")
    return round(sides[0]), round(sides[1])


def check_size(stated: tuple[float, float], size: tuple[int, int], where: str) -> None:
    """Refuse a height and width that disagree with the image's. Tools write 0 where they could not tell."""
    height, width = stated
    if height not in (0, size[0]) or width not in (0, size[1]):
        hint = "turned, perhaps by its EXIF tag," if (width, height) == size else "resized or replaced"
        cause = f"the size is {width:g}×{height:g}, but the image is {size[1]}×{size[0]}"
        raise JaxdetError(f"{where}: {cause}; was it {hint} after labelling?")
