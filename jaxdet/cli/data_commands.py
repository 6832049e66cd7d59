"""The commands that work on labels. Each imports what it needs, so that help and mistakes come back at once."""

import json
import sys
from pathlib import Path
from typing import Any

from jaxdet.cli.console import show

_DATA = "a folder of labelled images, or tfds:NAME; several are combined"


def add_to(subparsers: Any) -> None:
    """Register `inspect` and `convert`."""
    summary = "count and check labelled images"
    parser = subparsers.add_parser("inspect", help=summary, description=summary)
    parser.set_defaults(command=inspect)
    parser.add_argument("data", type=Path, nargs="+", metavar="DATA", help=_DATA)
    parser.add_argument("--out", type=Path, metavar="DIR", help="where to write a contact sheet of drawn labels")
    parser.add_argument("--json", dest="as_json", action="store_true", help="print JSON alone")

    summary = "write labels or predictions in another format"
    parser = subparsers.add_parser("convert", help=summary, description=summary)
    parser.set_defaults(command=convert)
    sources = f"{_DATA}. Or a detections.jsonl, or its folder"
    parser.add_argument("sources", type=Path, nargs="+", metavar="SOURCE", help=sources)
    parser.add_argument("--to", type=str.lower, choices=["coco", "yolo", "dota", "tfds"], required=True)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    images = "for predictions: what was predicted on, or a benchmark's COCO file with its ids"
    parser.add_argument("--images", type=Path, metavar="PATH", help=images)
    parser.add_argument("--labels-only", action="store_true", help="copy no images")


def inspect(data: list[Path], out: Path | None, as_json: bool) -> None:
    from jaxdet.data.problems import noted_problem
    from jaxdet.data.sources import open_data
    from jaxdet.evaluate.inspection import inspect_data

    report = inspect_data(open_data(data), out)
    if as_json:
        print(json.dumps(report))
        return
    problems = [f"{problem['place']}: {problem['message']}" for problem in report.pop("problems")]
    notes = [note for note in report.pop("notes") if not noted_problem(note)]
    counts = report.pop("problem_counts") or "none"
    if anchors := report["anchors"]:
        anchors["sizes"] = ", ".join(f"{width:g}×{height:g}" for width, height in anchors["sizes"])
    show({"problem": problems} | report | {"problems": counts, "notes": notes})


def convert(sources: list[Path], to: str, out: Path, images: Path | None, labels_only: bool) -> None:
    from jaxdet.data.convert import run

    done = run.convert(sources, to, out, images, copy=not labels_only)
    print("".join(f"note: {note}\n" for note in done.notes), end="", file=sys.stderr)
    print(f"{done.objects} objects in {done.images} images, as {to}: {out}")
