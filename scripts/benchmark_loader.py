"""Time loading and augmenting 640×512 JPEG files on one core, beside Ultralytics' loader.

python scripts/benchmark_loader.py PYTHON

PYTHON is an interpreter that has Ultralytics. Its mosaics are square, so both sides make samples of 640×640. Times are
the process's CPU time. A last line gives the start-up of a loader on many labelled images.
"""

import argparse
import dataclasses
import json
import math
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from jaxdet.data.augment import AugmentConfig
from jaxdet.data.formats import read_dataset
from jaxdet.data.framing import Framing, choose_canvas, choose_tiles, needs_tiles
from jaxdet.data.images import write_image
from jaxdet.data.loader import Samples
from jaxdet.data.records import Record
from jaxdet.data.synthetic import ApronConfig, simulate_aprons
from jaxdet.data.synthetic.scenes import box_labels

SIZE, SIDE, IMAGES, BATCH = (512, 640), 640, 256, 8
DEFAULT = AugmentConfig()
# What both have: a mosaic of two by two, an affine warp, a flip and changes of colour.
ALIKE = dataclasses.replace(DEFAULT, mosaic=2, shade=0, blur=0, noise=0, salt_and_pepper=0)
PEER_SETTINGS = {"degrees": DEFAULT.rotate, "shear": math.degrees(math.atan(DEFAULT.shear))}


def write_data(folder: Path) -> None:
    images, labels = folder / "images" / "train", folder / "labels" / "train"
    images.mkdir(parents=True)
    labels.mkdir(parents=True)
    for index, record in enumerate(simulate_aprons(ApronConfig(IMAGES, 1, size=SIZE)).splits["train"]):
        write_image(images / f"{index}.jpg", record.read())
        corners = record.labels.boxes.reshape(-1, 2, 2) / SIZE[::-1]
        rows = np.column_stack([record.labels.classes, corners.mean(1), corners[:, 1] - corners[:, 0]])
        np.savetxt(labels / f"{index}.txt", rows, "%g")


def epoch_seconds(records: Sequence[Record], augment: AugmentConfig) -> list[float]:
    """For a sample of the first epoch, which decodes every file, and of the second, which finds them in memory."""
    samples, seconds = Samples(records, Framing(SIZE, crop=(SIDE, SIDE)), augment, 0, boxes=True), []
    for epoch in np.arange(2 * len(records)).reshape(2, -1, BATCH):
        start = time.process_time()
        for indices in epoch:
            samples.batch(indices)
        seconds.append((time.process_time() - start) / len(records))
    return seconds


def start_seconds(count: int) -> float:
    """To choose the framing and make the loader, with ten labels in each image."""
    corners = np.random.default_rng(0).uniform(0, 480, (count, 10, 2))
    boxes = np.concatenate([corners, corners + 30], -1)
    records = [Record("", SIZE, box_labels(rows, [0] * 10), lambda: np.empty(0)) for rows in boxes]
    start = time.process_time()
    whole = Framing(choose_canvas(records, 24, SIDE))
    needs_tiles(records, whole, choose_tiles(records, 24, SIDE))
    Samples(records, whole.cropped(records, 192), DEFAULT, 0)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", type=Path)
    script = Path(__file__).resolve().with_name("peer_loader.py")
    command = [parser.parse_args().python.absolute(), script, str(SIDE), str(BATCH), json.dumps(PEER_SETTINGS)]
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as folder:
        write_data(Path(folder))
        records = [record for split in read_dataset(Path(folder)).splits.values() for record in split]
        ours = {"like augmentations": epoch_seconds(records, ALIKE), "its defaults": epoch_seconds(records, DEFAULT)}
        output = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout
    theirs = np.array([float(line.split()[1]) for line in output.splitlines() if line.startswith("seconds ")])

    print("Ultralytics: {:.2f} ms a sample from files, {:.2f} ms from memory".format(*1e3 * theirs))
    for name, seconds in ours.items():
        figures = *1e3 * np.array(seconds), *theirs / seconds
        print("jaxdet, {}: {:.2f} ms and {:.2f} ms, {:.2f}× and {:.2f}× as fast".format(name, *figures))
    print("Start-up:", ", ".join(f"{start_seconds(count):.2f} s for {count:,} images" for count in (10_000, 100_000)))


if __name__ == "__main__":
    main()
