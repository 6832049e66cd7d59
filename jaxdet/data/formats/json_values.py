"""Values of the expected kinds from parsed JSON. Any other kind is a ValueError, which readers give a place."""

import math
from typing import Any

from jaxdet.data.formats.text import class_name, finite_numbers


def mapping(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{what} must be a JSON object, not {_brief(value)}")
    return value


def listed(value: Any, what: str) -> list[Any]:
    """A list, for which null stands if it is empty."""
    if not isinstance(value, list | None):
        raise ValueError(f"{what} must be a list, not {_brief(value)}")
    return value or []


def numbers(value: Any, what: str) -> list[float]:
    """A list of finite numbers, which some tools write in quotes."""
    try:
        if isinstance(value, list) and math.isfinite(sum(values := list(map(float, value)))):
            return values
    except (TypeError, ValueError, OverflowError):
        pass
    try:
        return finite_numbers([str(item) for item in listed(value, "the value")])
    except ValueError as error:
        raise ValueError(f"in {what}, {error}") from None


def text(value: Any, what: str) -> str:
    """A string, or a number as one."""
    if not isinstance(value, str | int | float):
        raise ValueError(f"{what} must be text, not {_brief(value)}")
    return str(value).encode(errors="replace").decode()  # JSON can hold half of a surrogate pair


def name(value: Any, what: str) -> str:
    """A class's name, which may be left out."""
    return "" if value is None else class_name(text(value, what))


def _brief(value: Any) -> str:
    return "missing" if value is None else repr(value)[:40]
