"""The grid file, and the cells that it describes."""

import dataclasses
import itertools
import math
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from jaxdet.data.files import read_text
from jaxdet.errors import JaxdetError, require
from jaxdet.grids.settings import Settings, flatten, suggestion

MAX_BYTES = 2**20
MAX_CELLS = 1000
MAX_RUNS = 10_000
_KEYS = {"recipe": str, "preset": str, "seeds": list, "metrics": list, "base": dict, "axes": dict, "variants": dict}
_KINDS = {str: "text in quotes", list: "a list", dict: "a table"}


class Cell(NamedTuple):
    labels: dict[str, Any]  # its variant's name and its value on each axis
    settings: Settings

    def __str__(self) -> str:
        return ", ".join(f"{name} = {value!r}" for name, value in self.labels.items()) or "the base"


@dataclass(frozen=True)
class Grid:
    """Every variant with every combination of the axes, on top of the base, once for each seed."""

    path: Path
    recipe: str
    base: Settings
    axes: dict[str, list[Any]]
    variants: dict[str, Settings]
    seeds: Sequence[int]
    metrics: Sequence[str]
    overrides: Settings = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, values in [("seeds", self.seeds), *self.axes.items()]:
            require(isinstance(values, list) and values, f"{self.path}: {name!r} needs a list of one or more values")
            require(len(set(map(repr, values))) == len(values), f"{self.path}: {name!r} repeats a value")
        for variant, settings in self.variants.items():
            if both := settings.keys() & self.axes.keys():
                raise JaxdetError(f"{self.path}: {min(both)!r} is set both by an axis and by variant {variant!r}")
        given = self.varied | self.base.keys() | self.overrides.keys()
        require("seed" not in given, f"{self.path}: give seeds as `seeds = [0, 1]` above the tables, or as --seeds")
        require("out" not in given, f"{self.path}: the grid chooses each run's `out`, inside --out")
        require(all(isinstance(name, str) for name in self.metrics), f"{self.path}: metrics must be names in quotes")
        cells = math.prod(map(len, self.axes.values())) * max(len(self.variants), 1)
        require(cells <= MAX_CELLS, f"{self.path}: more cells than the limit of {MAX_CELLS:,}")
        require(cells * len(self.seeds) <= MAX_RUNS, f"{self.path}: more cells × seeds than the limit of {MAX_RUNS:,}")

    @property
    def varied(self) -> set[str]:
        """The fields that an axis or a variant sets."""
        return set(self.axes).union(*self.variants.values())

    def overridden(self, overrides: Settings, seeds: Sequence[int] | None = None) -> Self:
        """With settings that hold in every cell. An axis over one of them shrinks to that value."""
        axes = {name: [overrides[name]] if name in overrides else values for name, values in self.axes.items()}
        return dataclasses.replace(self, axes=axes, overrides=overrides, seeds=seeds or self.seeds)

    def cells(self) -> list[Cell]:
        variants = [({"variant": name}, settings) for name, settings in self.variants.items()] or [({}, {})]
        points = [dict(zip(self.axes, values, strict=True)) for values in itertools.product(*self.axes.values())]
        return [
            Cell(label | point, self.base | settings | point | self.overrides)
            for (label, settings), point in itertools.product(variants, points)
        ]


def read_grid(path: Path) -> Grid:
    try:
        return _grid(path, tomllib.loads(read_text(path, MAX_BYTES)))
    except ValueError as error:
        raise JaxdetError(f"{path}: not valid TOML: {error}; a title line needs a #, and decimals a point") from error
    except RecursionError:
        raise JaxdetError(f"{path}: nested too deeply") from None


def _grid(path: Path, document: Mapping[str, Any]) -> Grid:
    for key, value in document.items():
        require(key in _KEYS, f"{path}: unknown key {key!r}{suggestion(key, _KEYS) or '; settings go under [base]'}")
        require(isinstance(value, _KEYS[key]), f"{path}: {key} must be {_KINDS[_KEYS[key]]}")
    require("recipe" in document, f'{path}: names no recipe; start it with a line such as recipe = "runway_quad"')
    variants = document.get("variants", {})
    for name, settings in variants.items():
        require(isinstance(settings, dict), f"{path}: variant {name!r} must be a table of settings")
    return Grid(
        path,
        document["recipe"],
        base={"preset": document.get("preset", "fast")} | flatten(document.get("base", {})),
        axes=flatten(document.get("axes", {})),
        variants={name: flatten(settings) for name, settings in variants.items()},
        seeds=document.get("seeds", [0]),
        metrics=document.get("metrics", []),
    )
