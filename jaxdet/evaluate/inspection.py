"""The check of labelled data before a long run."""

from collections import Counter
from pathlib import Path
from typing import Any

from jaxdet.data.images import write_image
from jaxdet.data.problems import Problem, find_problems
from jaxdet.data.records import Dataset
from jaxdet.data.splits import with_validation
from jaxdet.data.summary import anchor_summary, object_scales, summarise
from jaxdet.errors import JaxdetError
from jaxdet.evaluate.contact_sheet import contact_sheet


def inspect_data(dataset: Dataset, out: Path | None = None) -> dict[str, Any]:
    """The summary, the split that training would use, anchor fit and problems, ready for JSON."""
    problems, sheet = find_problems(dataset), None
    if out:
        picture, errors = contact_sheet(dataset)
        problems += [Problem("unreadable_image", *str(error).rsplit(": ", 1)) for error in errors]
        sheet = _new_file(out)
        write_image(sheet, picture)
    return summarise(dataset) | {
        "object_scales": object_scales(dataset),
        "anchors": anchor_summary(dataset),
        "training": _training(dataset),
        "problem_counts": dict(Counter(problem.kind for problem in problems)),
        "problems": [problem._asdict() for problem in problems],
        "contact_sheet": sheet and str(sheet),
    }


def _training(dataset: Dataset) -> dict[str, Any]:
    if not dataset.has_images:
        return {"refused": "there are labels, but no images"}
    try:
        divided = with_validation(dataset)
    except JaxdetError as error:
        return {"refused": str(error)}
    counts = {split: len(divided.splits[split]) for split in ("train", "val")}
    return {**counts, "note": next(iter(divided.notes[len(dataset.notes) :]), None)}


def _new_file(out: Path) -> Path:
    """Inspecting again after a repair is usual, so an earlier sheet is neither replaced nor a reason to refuse."""
    out.mkdir(parents=True, exist_ok=True)
    path, count = out / "contact-sheet.jpg", 1
    while path.exists() or path.is_symlink():
        count += 1
        path = out / f"contact-sheet-{count}.jpg"
    return path
