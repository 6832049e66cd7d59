"""Arguments in, one library call, a readable result out."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

from jaxdet import __version__
from jaxdet.cli import commands, data_commands
from jaxdet.cli.console import reporting
from jaxdet.cli.settings import add_set_flag

_ARGUMENTS = {
    "model": "a model folder, or the run that holds it",
    "data": "a folder of labelled images, or tfds:NAME",
    "source": "an image, a video, or a folder of them",
    "visible": "an image, or a folder of them",
}


def main(arguments: Sequence[str] | None = None) -> None:
    options = vars(_parser().parse_args(arguments))
    with reporting():
        options.pop("command")(**options)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "jaxdet", description="Object detection for airfields. To train: python -m experiments.runway_quad"
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(command: Callable[..., None], summary: str, *paths: str) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(command.__name__, help=summary, description=summary)
        subparser.set_defaults(command=command)
        for name in paths:
            subparser.add_argument(name, type=Path, metavar=name.upper(), help=_ARGUMENTS[name])
        return subparser

    data_commands.add_to(subparsers)
    predict = add(commands.predict, "detect in images, and track in videos", "model", "source")
    evaluate = add(commands.evaluate, "score a model against labels", "model", "data")
    export = add(commands.export, "write a TensorFlow SavedModel", "model")
    fuse = add(commands.fuse, "fuse visible and infrared images with a model's fusion network", "model", "visible")
    partners = "the infrared partner, or a folder of them (default: found by name)"
    fuse.add_argument("infrared", type=Path, nargs="?", metavar="INFRARED", help=partners)
    fuse.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write")
    predict.add_argument("--infrared", type=Path, metavar="PATH", help=f"for a model of pairs, {partners}")
    _add_compression(add(commands.compress, "make a model smaller and faster", "model"))
    for writer in predict, export:
        writer.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write")
        writer.add_argument("--min-score", type=float, metavar="S", help="the least score (default: the model's own)")
    predict.add_argument("--no-pictures", dest="pictures", action="store_false", help="draw no pictures or video")
    evaluate.add_argument("--split", choices=["train", "val", "test"], help="default: val, else test, else train")
    for loader in predict, evaluate, export:
        loader.add_argument(
            "--tiles",
            action=argparse.BooleanOptionalAction,
            help="detect in overlapping tiles of a large image (default: the model's own way)",
        )
    evaluate.add_argument("--json", dest="as_json", action="store_true", help="print JSON alone")
    return parser


def _add_compression(parser: argparse.ArgumentParser) -> None:
    data = "its training data: one or more folders, or tfds:NAME"
    parser.add_argument("--data", type=Path, nargs="+", action="extend", required=True, metavar="PATH", help=data)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the run's folder")
    parser.add_argument("--minutes", type=float, metavar="M", help="of training in all (default: 8, unless --steps)")
    parser.add_argument("--steps", type=int, metavar="N", help="of training in all")
    parser.add_argument("--seed", type=int, metavar="N")
    budget = parser.add_argument_group("budget", "With none named, as much goes as costs at most a point of AP.")
    for name in "channels", "parameters", "flops", "blocks":
        budget.add_argument(
            f"--keep-{name}", dest=f"compress.keep.{name}", type=float, metavar="SHARE", help="from 0 to 1"
        )
    add_set_flag(parser, "any other field of a recipe, such as distil.hints=0")
