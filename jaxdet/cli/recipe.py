"""The command line of a recipe: a preset, and a flag for each of its fields."""

import argparse
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import jax
import tyro

from jaxdet.cli.console import reporting, show, show_compression
from jaxdet.train import TrainConfig

Config = TypeVar("Config", bound=TrainConfig)


def run_recipe(
    presets: Mapping[str, Config], run: Callable[[Config], dict[str, Any]], arguments: Sequence[str] | None = None
) -> None:
    chooser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    chooser.add_argument("--preset", choices=list(presets), default="fast")
    chooser.add_argument("--data", nargs="+", action="extend")  # tyro would keep only the last of several
    chosen, others = chooser.parse_known_args(arguments)
    preset = presets[chosen.preset]
    with reporting():
        config = tyro.cli(type(preset), default=preset, args=others)
        config = dataclasses.replace(config, data=chosen.data or config.data)
        show_run(config.out, run(config))


def show_run(out: Path, metrics: dict[str, Any]) -> None:
    if jax.process_index() == 0:
        show({name: value for name, value in metrics.items() if name != "compression"})
        if "compression" in metrics:
            show_compression(metrics["compression"])
        print(f"\nModel:  {out / 'model'}\nReport: {out / 'report.html'}")
