"""Peak memory and time of `jaxdet predict --tiles` on a large image: python scripts/benchmark_tiles.py MODEL"""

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


def write_scene(path: Path, side: int, bits: int) -> None:
    """Bright trapezoids on dark noise, which compresses no better than a photograph."""
    rng, white = np.random.default_rng(0), 2**bits - 1
    image = rng.integers(white // 8, white // 3, (side, side, 3), dtype=f"uint{bits}")
    for centre in rng.integers(side, size=(side**2 // 50_000, 1, 2)):
        corners = centre + np.array([[-5, -12], [5, -12], [14, 12], [-14, 12]])
        cv2.fillPoly(image, [corners.astype(np.int32)], [0.8 * white] * 3)
    cv2.imwrite(str(path), image)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--side", type=int, default=10_000)
    parser.add_argument("--bits", type=int, choices=(8, 16), default=8)
    parser.add_argument("--images", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        source, out = Path(scratch, "source"), Path(scratch, "out")
        source.mkdir()
        write_scene(source / "0.png", options.side, options.bits)
        for index in range(1, options.images):
            (source / f"{index}.png").hardlink_to(source / "0.png")
        start = time.perf_counter()
        command = [sys.executable, "-m", "jaxdet", "predict", options.model, source, "--out", out, "--tiles"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - start
        lines = (out / "detections.jsonl").read_text().splitlines()
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    detections = sum(len(json.loads(line)["detections"]) for line in lines)
    print(f"{options.images} × {options.side}×{options.side}, {options.bits} bits: {detections:,} detections")
    print(f"{peak / 1e9:.2f} GB at the peak and {seconds:.1f} s, start-up and drawing included")


if __name__ == "__main__":
    main()
