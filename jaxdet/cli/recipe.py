"""The command line of a recipe: a preset, and a flag for each of its fields."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import jax
import tyro

from jaxdet.cli.console import reporting, show
from jaxdet.train import TrainConfig

Config = TypeVar("Config", bound=TrainConfig)


def run_recipe(
    presets: Mapping[str, Config], run: Callable[[Config], dict[str, Any]], arguments: Sequence[str] | None = None
) -> None:
    chooser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    chooser.add_argument("--preset", choices=list(presets), default="fast")
    preset = presets[chooser.parse_known_args(arguments)[0].preset]
    with reporting():
        config = tyro.cli(type(preset), default=preset, args=arguments)
        metrics = run(config)
        if jax.process_index() == 0:
            show(metrics)
            print(f"\nModel:  {config.out / 'model'}\nReport: {config.out / 'report.html'}")
