"""Processor time and peak memory of indexing generated data: python scripts/benchmark_indexing.py --images 100000"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

WIDTH, HEIGHT, LABELS, CLASSES = 640, 480, 10, 20
LINKS_PER_FILE = 10_000


def write_data(root: Path, kind: str, count: int) -> None:
    """Images that are links to a few JPEG files, with ten boxes each. Every tenth image is for validation."""
    rng, jpeg = np.random.default_rng(0), cv2.imencode(".jpg", np.zeros((HEIGHT, WIDTH, 3), np.uint8))[1].tobytes()
    for split, ids in ("train", [i for i in range(count) if i % 10]), ("val", range(0, count, 10)):
        images, labels = root / "images" / split, root / ("labels" if kind == "yolo" else "annotations")
        images.mkdir(parents=True)
        (labels / split).mkdir(parents=True)
        entries = []
        annotations: list[dict] = []
        for position, index in enumerate(ids):
            image = images / f"{index:08}.jpg"
            if position % LINKS_PER_FILE:
                image.hardlink_to(images / f"{ids[position - position % LINKS_PER_FILE]:08}.jpg")
            else:
                image.write_bytes(jpeg)
            boxes = rng.uniform([0.2, 0.2, 0.02, 0.02], [0.7, 0.7, 0.2, 0.2], (LABELS, 4))
            classes = rng.integers(CLASSES, size=LABELS).tolist()
            if kind == "yolo":
                rows = (" ".join(map(str, [c, *box])) for c, box in zip(classes, boxes.round(6).tolist(), strict=True))
                (labels / split / f"{index:08}.txt").write_text("\n".join(rows))
                continue
            entries.append({"id": index, "file_name": image.name, "width": WIDTH, "height": HEIGHT})
            for category, box in zip(classes, (boxes * [WIDTH, HEIGHT, WIDTH, HEIGHT]).round(2).tolist(), strict=True):
                ids_of = {"id": len(annotations), "image_id": index, "category_id": category}
                annotations.append(ids_of | {"bbox": box, "area": round(box[2] * box[3], 2), "iscrowd": 0})
        if kind == "coco":
            categories = [{"id": index, "name": f"class {index}"} for index in range(CLASSES)]
            content = {"images": entries, "annotations": annotations, "categories": categories}
            (labels / f"instances_{split}.json").write_text(json.dumps(content))


def measure(root: Path) -> None:
    from jaxdet.data.formats import read_dataset

    start = time.process_time()
    dataset = read_dataset(root)
    seconds, records = time.process_time() - start, [x for split in dataset.splits.values() for x in split]
    counts = {"images": len(records), "labels": sum(len(record.labels.boxes) for record in records)}
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"format": dataset.format, **counts, "cpu_seconds": round(seconds, 1), "peak_mib": round(peak)}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=10_000)
    parser.add_argument("--step", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        step, kind, root = options.step
        return write_data(Path(root), kind, options.images) if step == "write" else measure(Path(root))
    for kind in "yolo", "coco":
        with tempfile.TemporaryDirectory() as scratch:
            for step in "write", "measure":  # each in a process of its own, so that the peak is that of indexing
                command = [sys.executable, __file__, f"--images={options.images}", "--step", step, kind, scratch]
                subprocess.run(command, check=True)


if __name__ == "__main__":
    main()
