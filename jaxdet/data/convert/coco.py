"""COCO's label files, and its list of results."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pycocotools import mask as coco_masks

from jaxdet.data.convert.files import Item, Splits, create_json
from jaxdet.data.convert.rows import Row, numbers, rows, segmentation
from jaxdet.data.formats.shapes import area
from jaxdet.data.masks import run_lengths
from jaxdet.data.records import Dataset

IMAGES = "images/{split}"


def write_labels(dataset: Dataset, splits: Splits, out: Path, image_ids: Mapping[str, Any] | None = None) -> None:
    """With `image_ids`, the labels are predictions, and carry their scores."""
    ids = _category_ids(dataset)
    categories = [{"id": key, "name": name} for key, name in zip(ids, dataset.class_names, strict=True)]
    for split, items in splits.items():
        images: list[dict[str, Any]] = []
        annotations: list[dict[str, Any]] = []
        for number, item in enumerate(items, 1):
            image_id, (height, width) = image_ids[item.record.name] if image_ids else number, item.record.size
            images.append({"id": image_id, "file_name": item.name, "width": width, "height": height})
            for row in rows(item.record):
                fields = {"area": _area(row, item.record.size), "iscrowd": int(row.crowd)}
                fields |= {"ignore": 1} if row.difficult else {}
                fields |= {"score": round(row.score, 6)} if image_ids else {}
                annotations.append({"id": len(annotations) + 1, **_object(row, image_id, dataset, ids), **fields})
        content = {"info": {}, "licenses": [], "categories": categories, "images": images, "annotations": annotations}
        create_json(out / "annotations" / (f"instances_{split}.json" if split else "instances.json"), content)


def write_results(dataset: Dataset, items: Sequence[Item], out: Path, image_ids: Mapping[str, Any]) -> None:
    """What `COCO.loadRes` and the evaluation servers take."""
    ids = _category_ids(dataset)

    def results() -> Iterator[dict[str, Any]]:
        for record in (item.record for item in items):
            for row in rows(record):
                fields = _object(row, image_ids[record.name], dataset, ids)
                if not fields["segmentation"]:  # left out, it is made from the box
                    del fields["segmentation"]
                yield fields | {"score": round(row.score, 6)}

    create_json(out / "results.json", list(results()))


def _category_ids(dataset: Dataset) -> Sequence[int]:
    return dataset.class_ids or range(1, len(dataset.class_names) + 1)


def _object(row: Row, image_id: Any, dataset: Dataset, ids: Sequence[int]) -> dict[str, Any]:
    x0, y0, x1, y1 = row.box
    outline = row.outline or ((row.quad,) if dataset.shape == "quad" else ())
    shapes = {"bbox": numbers([x0, y0, x1 - x0, y1 - y0]), "segmentation": segmentation(outline)}
    return {"image_id": image_id, "category_id": ids[row.class_id], **shapes}


def _area(row: Row, size: tuple[int, int]) -> float:
    if row.outline and all(size):
        return float(coco_masks.area(run_lengths(row.outline, size)))  # type: ignore[arg-type]
    return round(area(row.quad.tolist()), 3)
