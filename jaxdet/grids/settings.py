"""Dotted settings, applied to a config with their names and types checked."""

import dataclasses
import difflib
import functools
import sys
import types
import typing
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from jaxdet.errors import JaxdetError, require

Settings = dict[str, Any]  # by dotted name

_UNIONS = typing.Union, types.UnionType
_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    Path: "a path",
    types.NoneType: "'None'",
}
_type_hints = functools.cache(typing.get_type_hints)


def flatten(tables: Mapping[str, Any], prefix: str = "") -> Settings:
    """Nested tables as dotted names."""
    flat: Settings = {}
    for key, value in tables.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name, or nothing if no known one is like it."""
    known = list(known)
    close = [other for other in known if other.endswith(f".{name}")] or difflib.get_close_matches(name, known, 1)
    return f"; did you mean {close[0]!r}?" if close else ""


def apply(config: Any, settings: Settings) -> Any:
    """A copy of a nested dataclass with these settings."""
    hints, values = _field_types(config), {}
    for name, value in settings.items():
        if name not in hints:
            raise JaxdetError(f"unknown field {name!r}{suggestion(name, hints)}")
        values[name] = _converted(value, hints[name])
        require(values[name] is not dataclasses.MISSING, f"{name} must be {_describe(hints[name])}, not {value!r}")
    return _replaced(config, values)


def _field_types(config: Any, prefix: str = "") -> dict[str, Any]:
    hints: dict[str, Any] = {}
    for field in dataclasses.fields(config):
        if dataclasses.is_dataclass(value := getattr(config, field.name)):
            hints |= _field_types(value, f"{prefix}{field.name}.")
        else:
            hints[prefix + field.name] = _type_hints(type(config))[field.name]  # type: ignore[arg-type]
    return hints


def _replaced(config: Any, values: Settings, prefix: str = "") -> Any:
    # A dataclass takes all of its changes at once, since its checks may refuse a state halfway.
    changes = {}
    for field in dataclasses.fields(config):
        if prefix + field.name in values:
            changes[field.name] = values[prefix + field.name]
        elif dataclasses.is_dataclass(value := getattr(config, field.name)):
            changes[field.name] = _replaced(value, values, f"{prefix}{field.name}.")
    return dataclasses.replace(config, **changes)


def _converted(value: Any, hint: Any) -> Any:
    """A TOML value as this type, or MISSING. TOML has no null, so the text "None" stands for it."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in _UNIONS:
        if value == "None" and types.NoneType in arguments:
            return None
        options = (_converted(value, option) for option in arguments)
        return next((option for option in options if option is not dataclasses.MISSING), dataclasses.MISSING)
    if origin is Literal:
        return value if any(type(value) is type(x) and value == x for x in arguments) else dataclasses.MISSING
    if origin is tuple and isinstance(value, list):
        hints = arguments[:1] * len(value) if ... in arguments else arguments
        items = tuple(map(_converted, value, hints))
        return items if len(value) == len(hints) and dataclasses.MISSING not in items else dataclasses.MISSING
    if hint is float:
        return float(value) if type(value) in (int, float) and abs(value) <= sys.float_info.max else dataclasses.MISSING
    if hint is Path and isinstance(value, str) and value:
        return Path.home() / value[2:] if value.startswith("~/") else Path(value)
    return value if type(value) is hint else dataclasses.MISSING


def _describe(hint: Any) -> str:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in _UNIONS:
        return " or ".join(map(_describe, arguments))
    if origin is Literal:
        return " or ".join(map(repr, arguments))
    if origin is tuple:
        return f"[{', '.join(map(_describe, arguments))}]"
    return "..." if hint is ... else _NAMES.get(hint, str(hint))
