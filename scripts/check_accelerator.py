"""Check and time jaxdet on this machine's devices, with simulated data: `python scripts/check_accelerator.py`.

On a CPU it runs small. It exits non-zero if the devices disagree with the CPU, or if training does not learn.
"""

import argparse
import dataclasses
import importlib.util
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np

import jaxdet
from experiments.runway_quad import PRESETS, run
from jaxdet.data.synthetic import ApproachConfig, simulate_approaches
from jaxdet.geometry import box_to_quad, quad_iou, quad_nms
from jaxdet.train.log import read_log


def seconds(function: Callable[[], object]) -> float:
    return float(np.median(timeit.repeat(lambda: jax.block_until_ready(function()), number=1, repeat=9)))


def check_geometry(count: int) -> bool:
    rng = np.random.default_rng(0)
    quads = np.asarray(box_to_quad(np.array([0.0, 0, 60, 40]))) + rng.normal(0, 5, (count, 4, 2))
    quads, scores = (quads + rng.uniform(0, 300, (count, 1, 2))).astype(np.float32), rng.random(1000, np.float32)
    with jax.default_device(jax.devices("cpu")[0]):
        reference = np.asarray(quad_iou(quads[:100], quads))
    error = np.abs(quad_iou(quads[:100], quads) - reference).max()
    everything, some = jax.device_put((quads, quads[:1000]))
    print(f"Quad IoU: {count**2 / seconds(lambda: quad_iou(everything, everything)) / 1e6:,.0f} M pairs/s")
    print(f"  within {error:.1e} of the CPU")
    print(f"Quad NMS of 1,000: {1e3 * seconds(lambda: quad_nms(some, scores)):.2f} ms")
    return bool(error < 1e-4)


def check_training(out: Path, preset: str, steps: int, approaches: int) -> bool:
    scenes = ApproachConfig(train_approaches=approaches, val_approaches=4)
    metrics = run(dataclasses.replace(PRESETS[preset], out=out, steps=steps, simulator=scenes))
    rows = [row for row in read_log(out) if "loss" in row]
    speed, waiting = np.median([(row["images_per_second"], row["data_wait"]) for row in rows[len(rows) // 2 :]], 0)
    print(f"Training `{preset}`: {speed:,.0f} images/s, waiting for data {waiting:.0%} of the time")
    print(f"  loss {rows[0]['loss']:.2f} to {rows[-1]['loss']:.2f}, synthetic AP50 {metrics['ap50']:.2f}")
    return rows[-1]["loss"] < rows[0]["loss"]


def check_prediction(out: Path) -> bool:
    frames = [record.read() for record in simulate_approaches().splits["val"][:64]]
    model = jaxdet.load(out)
    print(f"Prediction: {1e3 * seconds(lambda: model(frames[0])):.2f} ms a frame")
    print(f"  {len(frames) / seconds(lambda: model.predict(frames)):,.0f} frames/s in batches")
    ours = [model(frame, min_score=0) for frame in frames]
    with jax.default_device(jax.devices("cpu")[0]):
        on_cpu = jaxdet.load(out)
        reference = [on_cpu(frame, min_score=0) for frame in frames]
    # Medians, since rounding can swap two detections of nearly equal score.
    pairs = [(a, b) for a, b in zip(ours, reference, strict=True) if a.count and b.count]
    pixels = np.median([np.abs(a.quads[0] - b.quads[0]).max() for a, b in pairs])
    score = np.median([abs(a.scores[0] - b.scores[0]) for a, b in pairs])
    print(f"  best detections within {pixels:.3f} px and {score:.4f} in score of the CPU's (medians)")
    return bool(pixels < 0.5 and score < 0.01)


def check_export(out: Path) -> bool:
    if importlib.util.find_spec("tensorflow") is None:
        print("SavedModel: not checked, since TensorFlow is not installed")
        return True
    command = [sys.executable, "-m", "jaxdet", "export", str(out), "--out", str(out / "exported")]
    return subprocess.run(command).returncode == 0


def main() -> None:
    small = jax.default_backend() == "cpu"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=150 if small else 1000)
    steps = parser.parse_args().steps
    print(f"jax {jax.__version__} on {jax.device_count()} × {jax.devices()[0].device_kind}")
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "fast"
        passed = {
            "geometry": check_geometry(1000 if small else 10_000),
            "training": check_training(out, "fast", steps, 20 if small else 100),
            "prediction": check_prediction(out),
            "export": check_export(out),
        }
        if not small:
            passed["paper training"] = check_training(Path(folder) / "paper", "paper", max(steps // 10, 2), 100)
    if failed := [name for name, result in passed.items() if not result]:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
