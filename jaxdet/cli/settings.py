"""The flag `--set FIELD=VALUE`."""

import argparse
import tomllib
from typing import Any


def add_set_flag(parser: argparse.ArgumentParser, summary: str) -> None:
    parser.add_argument(
        "--set", dest="settings", type=_setting, action="append", default=[], metavar="FIELD=VALUE", help=summary
    )


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not FIELD=VALUE")
    try:
        return name.replace("-", "_"), tomllib.loads(f"value = {value}")["value"]
    except ValueError:
        return name.replace("-", "_"), value  # text needs no quotes
