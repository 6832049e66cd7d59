"""Measure `jaxdet predict` on video.

python scripts/benchmark_video.py MODEL VIDEO    # frames per second, and the share of frames on one track
python scripts/benchmark_video.py MODEL          # airlines, on simulated videos of crossing airliners

The second needs a model of the simulated airliners, from `python -m experiments.aircraft_tail`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import jaxdet
from jaxdet.data.synthetic import AirlinerConfig, VideoFrame, crossing_airliners
from jaxdet.data.synthetic.airliners import CLASS_NAMES
from jaxdet.infer.frames import video_writer
from jaxdet.infer.motion import overlaps
from jaxdet.infer.predict import predict_files
from jaxdet.infer.video import Row

ROUNDS = 3
RATE = 25.0
# The aircraft in every 20th frame of takeoff.mp4: rough, model-labelled boxes.
TAKEOFF = np.array(
    [
        [454, 330, 748, 402],
        [473, 313, 803, 402],
        [434, 297, 800, 398],
        [428, 294, 806, 408],
        [340, 274, 725, 395],
        [271, 235, 751, 382],
        [271, 180, 875, 372],
        [167, 173, 895, 389],
        [114, 163, 976, 389],
        [215, 150, 1084, 385],
        [248, 173, 963, 389],
        [320, 235, 846, 405],
    ]
)


def read_frames(out: Path) -> list[list[Row]]:
    return [json.loads(line)["detections"] for line in (out / "detections.jsonl").read_text().splitlines()]


def boxes_of(rows: Sequence[Row]) -> np.ndarray:
    return np.array([row["box"] for row in rows]).reshape(-1, 4)


def measure_video(model: Path, video: Path, folder: Path) -> None:
    command = [sys.executable, "-c", "from jaxdet.cli import main; main()", "predict", str(model), str(video)]
    loaded, whole, warm = jaxdet.load(model), [], []
    for index in range(ROUNDS + 1):  # the first round compiles
        start = time.perf_counter()
        subprocess.run([*command, "--out", folder / f"command{index}"], check=True, stdout=subprocess.DEVNULL)
        middle = time.perf_counter()
        predict_files(loaded, video, folder / f"warm{index}")
        whole.append(middle - start)
        warm.append(time.perf_counter() - middle)
    frames = read_frames(folder / "command0")
    print(f"{len(frames) / np.median(whole[1:]):.1f} frames/s through the command, its start included")
    print(f"{len(frames) / np.median(warm[1:]):.1f} frames/s with the model loaded and compiled")

    counts = Counter(row["track"] for rows in frames for row in rows)
    print(f"{len(counts)} tracks, the longest in {max(counts.values(), default=0) / len(frames):.1%} of the frames")
    if video.name == "takeoff.mp4":
        truth = np.stack([np.interp(range(len(frames)), 20 * np.arange(len(TAKEOFF)), side) for side in TAKEOFF.T], 1)
        for least in 0.3, 0.5:
            counts = Counter(
                row["track"]
                for rows, box in zip(frames, truth, strict=True)
                for row, overlap in zip(rows, overlaps(box[None], boxes_of(rows))[0], strict=True)
                if overlap >= least
            )
            share = max(counts.values(), default=0) / len(frames)
            print(f"one track is on the aircraft at IoU {least} in {share:.1%} of the frames")


def score_crossing(video: Sequence[VideoFrame], frames: list[list[Row]], tracks: list[Row]) -> Counter[str]:
    """A track belongs to the aircraft that it overlaps most often at IoU 0.5. One that overlaps none is wrong."""
    hits: dict[int, Counter[str]] = defaultdict(Counter)
    for record, rows in zip(video, frames, strict=True):
        whole = record.labels.classes != np.array(record.identities)
        names = [CLASS_NAMES[index] for index in np.array(record.identities, int)[whole]]
        for row, overlap in zip(rows, overlaps(boxes_of(rows), record.labels.boxes[whole]), strict=True):
            if "airline" in row and overlap.max(initial=0) >= 0.5:
                hits[row["track"]][names[overlap.argmax()]] += 1
    counts: Counter[str] = Counter()
    for track in (track for track in tracks if "airline" in track):
        right = track["airline"] in dict(hits[track["track"]].most_common(1))
        lasting = track["frames"] >= RATE / 2
        counts.update(tracks=1, right=right, lasting=lasting, lasting_right=lasting and right)
    airlines = {track["track"]: track.get("airline") for track in tracks}
    for name in {CLASS_NAMES[index] for record in video for index in record.identities}:
        seen = Counter({track: names[name] for track, names in hits.items() if names[name]})
        main, count = seen.most_common(1)[0] if seen else (0, 0)
        counts.update(aircraft=1, aircraft_right=airlines.get(main) == name, held=count > 0.9 * seen.total())
    return counts


def measure_crossings(model: Path, videos: int, length: int, folder: Path) -> None:
    loaded = jaxdet.load(model)
    counts: Counter[str] = Counter()
    for seed in range(videos):
        video, out = crossing_airliners(AirlinerConfig(), seed, length), folder / str(seed)
        with video_writer(folder / "crossing.mp4", RATE) as write:
            for record in video:
                write(record.read())
        predict_files(loaded, folder / "crossing.mp4", out, pictures=False)
        counts += score_crossing(video, read_frames(out), json.loads((out / "tracks.json").read_text()))
    for part, whole, meaning in [
        ("right", "tracks", "aircraft tracks have the right airline"),
        ("lasting_right", "lasting", "of those that last half a second do"),
        ("aircraft_right", "aircraft", "aircraft have it on their longest track"),
        ("held", "aircraft", "aircraft have nine in ten of their detections on one track"),
    ]:
        print(f"{counts[part]}/{counts[whole]} ({counts[part] / max(counts[whole], 1):.1%}) {meaning}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("video", type=Path, nargs="?")
    parser.add_argument("--videos", type=int, default=20, help="how many to simulate")
    parser.add_argument("--frames", type=int, default=150, help="in each of them")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.video:
            measure_video(arguments.model, arguments.video, Path(folder))
        else:
            measure_crossings(arguments.model, arguments.videos, arguments.frames, Path(folder))


if __name__ == "__main__":
    main()
