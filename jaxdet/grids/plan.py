"""From a grid to checked configs, and to the fewest trainings that they need.

A training's folder is named by a digest of all that decides it. So a changed cell gets a new folder, and can neither
show an old result nor overwrite one.
"""

import dataclasses
import functools
import hashlib
import importlib
import json
from pathlib import Path
from types import ModuleType
from typing import Any

import jax

from jaxdet.data.tfds.locate import PREFIX
from jaxdet.errors import JaxdetError, require
from jaxdet.grids.file import Grid
from jaxdet.grids.settings import Settings, apply, flatten, suggestion
from jaxdet.grids.training import Run, Training
from jaxdet.nets.pretrained import read_pretrained
from jaxdet.train.config import stored_path

_MACHINE_FIELDS = {"out", "workers", "checkpoint_seconds"}  # they do not decide the result


def plan_runs(grid: Grid, out: Path) -> list[Run]:
    """Each cell with each seed. Nothing is written, and any mistake in any cell is refused."""
    where, runs = "", []
    try:
        planner = _Planner(grid, _import_recipe(grid.recipe), out)
        for index, cell in enumerate(grid.cells()):
            where = f" (in the cell of {cell})" if cell.labels else ""
            runs += [planner.run(index, cell.settings, seed) for seed in grid.seeds]
    except JaxdetError as error:
        raise JaxdetError(f"{grid.path}: {error}{where}") from error
    return runs


def trainings_of(runs: list[Run]) -> list[Training]:
    return list({run.training.key: run.training for run in runs}.values())


def _import_recipe(name: str) -> ModuleType:
    for module in [f"experiments.{name}", name] if all(part.isidentifier() for part in name.split(".")) else []:
        try:
            recipe = importlib.import_module(module)
        except ModuleNotFoundError as error:
            require(f"{module}.".startswith(f"{error.name}."), f"recipe {name!r} cannot be imported: {error}")
            continue
        require(hasattr(recipe, "PRESETS") and hasattr(recipe, "run"), f"{name!r} has no PRESETS and run(config)")
        return recipe
    raise JaxdetError(f"there is no recipe {name!r}; name a module, such as 'runway_quad'")


@dataclasses.dataclass
class _Planner:
    grid: Grid
    recipe: ModuleType
    out: Path
    trainings: dict[str, Training] = dataclasses.field(default_factory=dict)
    labels: dict[Path, str] = dataclasses.field(default_factory=dict)  # a digest for each data folder

    def run(self, cell: int, settings: Settings, seed: int) -> Run:
        config = self._config(settings, seed)
        # The training validates under the base's prediction settings, never under those of some cell.
        base = {name: x for name, x in (self.grid.base | self.grid.overrides).items() if self._only_predicts(name)}
        trained = self._config({name: x for name, x in settings.items() if not self._only_predicts(name)} | base, seed)
        key = self._key(trained)
        folder = self.out / "trainings" / f"seed{seed}-{key}"
        training = self.trainings.setdefault(
            key, Training(self.recipe.__name__, folder, key, dataclasses.replace(trained, out=folder / "run"))
        )
        run = Run(cell, seed, training, self._key(config))
        training.scorings[run.key] = dataclasses.replace(config, out=folder / "run")
        return run

    def _only_predicts(self, name: str) -> bool:
        declared = name.startswith("decode.") or name in getattr(self.recipe, "EVALUATION_FIELDS", ())
        return declared and hasattr(self.recipe, "load_data")

    def _config(self, settings: Settings, seed: int) -> Any:
        presets, name = self.recipe.PRESETS, str(settings["preset"])
        require(name in presets, f"unknown preset {name!r}{suggestion(name, presets)}")
        return apply(presets[name], settings | {"seed": seed})

    def _key(self, config: Any) -> str:
        ignored = _MACHINE_FIELDS - self.grid.varied
        fields = {name: value for name, value in flatten(dataclasses.asdict(config)).items() if name not in ignored}
        fields = {name: value for name, value in fields.items() if not name.startswith(_unused(fields))}
        for name, value in fields.items():
            if isinstance(value, Path) and not str(value).startswith(PREFIX):
                require(value.exists(), f"{name}: no such file or folder: {str(value)!r}")
        # A starting model's description holds the digest of its weights.
        weights = []
        for name in filter(fields.get, ("init", "teacher")):
            models = sorted(fields[name].glob("**/model.json"))
            require(models, f"{name}: {fields[name]} holds no model")
            weights += [x.read_bytes().hex() for x in models]
        if fields.get("pretrained"):
            require("model.backbone" not in self.grid.varied, "pretrained chooses the backbone, so that cannot vary")
            weights.append(_pretrained_digest(config.pretrained))
        return _digest([self.recipe.__name__, fields, self._labels(config), weights])

    def _labels(self, config: Any) -> str | None:
        if config.data is not None and config.data not in self.labels and hasattr(self.recipe, "load_data"):
            dataset = self.recipe.load_data(config)
            records = [
                _digest([split, record.name, record.labels.classes.tolist(), record.labels.quads.tolist()])
                for split, records in dataset.splits.items()
                for record in records
            ]
            self.labels[config.data] = _digest([dataset.class_names, records])
        return self.labels.get(config.data)


def _unused(fields: Settings) -> tuple[str, ...]:
    """The beginnings of the names that do nothing in this config."""
    unused = () if fields.get("reinitialise") else ("reinitialise",)
    if fields.get("compress.enabled"):
        return unused
    return (*unused, "compress.") if fields.get("teacher") else (*unused, "compress.", "distil.", "teacher")


@functools.cache
def _pretrained_digest(name: str) -> str:
    return hashlib.sha256(b"".join(x.tobytes() for x in jax.tree.leaves(read_pretrained(name).variables))).hexdigest()


def _digest(value: Any) -> str:
    text = json.dumps(value, sort_keys=True, default=stored_path)
    return hashlib.sha256(text.encode()).hexdigest()[:12]
