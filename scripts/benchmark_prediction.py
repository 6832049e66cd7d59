"""Time one frame, from its array to its detections, in turns with the forward pass of YOLO26n-obb under ONNX Runtime.

python scripts/benchmark_prediction.py MODEL [IMAGE]

The peer is installed into an environment of its own. Without an image, a simulated 640×512 frame is used.
"""

import argparse
import os
import subprocess
import tempfile
import timeit
import venv
from pathlib import Path

import jax
import numpy as np

import jaxdet
from jaxdet.data.images import read_image
from jaxdet.data.synthetic import simulate_approaches

PEER_PACKAGES = ["torch==2.14.1", "torchvision==0.29.1", "ultralytics==8.4.190", "onnx", "onnxruntime", "onnxslim"]
ROUNDS, CALLS = 15, 30


def peer_python(folder: Path) -> Path:
    python = folder.absolute() / "bin" / "python"
    if not python.exists():
        venv.create(folder, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *PEER_PACKAGES], check=True)
    return python


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("image", type=Path, nargs="?")
    parser.add_argument("--peers", type=Path, default=Path.home() / ".cache" / "jaxdet-peers", help="its environment")
    arguments = parser.parse_args()
    model = jaxdet.load(arguments.model)
    image = read_image(arguments.image) if arguments.image else simulate_approaches().splits["val"][3].read()
    found = model(image)

    sides = [str(-(-side // 32) * 32) for side in image.shape[:2]]
    script = Path(__file__).resolve().with_name("peer_onnx.py")
    command = [str(peer_python(arguments.peers)), str(script), *sides, str(len(os.sched_getaffinity(0))), str(CALLS)]
    rounds = []
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer,
    ):
        assert peer.stdin and peer.stdout
        for _ in range(ROUNDS):
            print(file=peer.stdin, flush=True)
            theirs = float(next(line for line in peer.stdout if line.startswith("seconds ")).split()[1])
            rounds.append((np.median(timeit.repeat(lambda: model(image), number=1, repeat=CALLS)), theirs))

    ours_ms, theirs_ms = 1e3 * np.array(rounds).T
    low, middle, high = np.percentile(theirs_ms / ours_ms, [10, 50, 90])
    print(f"jax {jax.__version__}, a frame of {image.shape[1]}×{image.shape[0]} with {found.count} detections")
    print(f"jaxdet {np.median(ours_ms):.2f} ms, YOLO26n-obb {np.median(theirs_ms):.2f} ms")
    print(f"{middle:.2f}× as fast ({low:.2f} to {high:.2f} in eight rounds of ten)")


if __name__ == "__main__":
    main()
