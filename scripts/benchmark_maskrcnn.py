"""Time Mask R-CNN in turns with torchvision's, on two cores and one image at a time.

python scripts/benchmark_maskrcnn.py PYTHON [--model MODEL --image IMAGE]

PYTHON has torch and torchvision. Prediction and a step of SGD use random weights, and the same backbone, pyramid,
anchors and heads on both sides; only ours has batch norm beyond its backbone. The work is made equal: no score is too
low, NMS runs but drops nothing, and there are as many labels as the mask head has regions. The counts are checked.
Prediction runs from an 8-bit array to masks of the image's size, with batch norm folded on both sides.

A trained MODEL is timed against `maskrcnn_resnet50_fpn` as it comes, which resizes the image's shorter side to 800 and
judges up to 1,000 proposals. That has random weights, and outlines as many detections as the model finds.
"""

import argparse
import json
import os
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxdet
from jaxdet.data.images import as_rgb, read_image, to_8_bit
from jaxdet.data.masks import PATCH_SIDE
from jaxdet.detectors.rcnn import Rcnn, RcnnConfig, RcnnDecodeConfig, RcnnLossConfig, build_rcnn
from jaxdet.geometry import Objects, box_to_quad
from jaxdet.infer.model import Model
from jaxdet.train import OptimiserConfig, devices
from jaxdet.train.allocator import keep_freed_memory
from jaxdet.train.step import initial_state, make_step

THREADS, CLASSES, RATE = 2, ("a", "b", "c"), 1e-5


def like_torchvision(work: dict[str, Any]) -> Rcnn:
    model = RcnnConfig(
        backbone=work["backbone"],
        neck="fpn",
        width=256,
        anchor_range=(32.0, 256.0),
        anchor_scales=1,
        anchor_ratios=(0.5, 1.0, 2.0),
        pooling_samples=2,
        context=0,
        box_conv=0,
        box_widths=(1024, 1024),
        mask_widths=(256,) * 4,
    )
    loss = RcnnLossConfig("iou", "smooth_l1", "binary", rois=work["rois"], mask_rois=work["masks"])
    decode = RcnnDecodeConfig(
        proposals=work["proposals"],
        proposal_threshold=1,
        vote=False,
        score="head",
        refined_share=1,
        nms_threshold=1,
        max_detections=work["masks"],
    )
    return build_rcnn(len(CLASSES), (), model, loss, decode)


def random_labels(count: int, size: int, rng: np.random.Generator) -> Objects:
    sides = rng.uniform(size / 16, size / 4, (count, 2))
    starts = rng.uniform(0, size - sides)
    labels = Objects.from_quads(box_to_quad(np.concatenate([starts, starts + sides], 1)), np.zeros(count))
    return replace(labels, patches=np.ones((count, PATCH_SIDE, PATCH_SIDE), np.float32))


def predicting(model: Model, image: np.ndarray, infrared: np.ndarray | None = None) -> Callable[[], np.ndarray]:
    return lambda: np.asarray(model(image, infrared).masks)


def training(model: Model, image: np.ndarray, labels: Objects) -> Callable[[], None]:
    optimiser, mesh = OptimiserConfig("sgd", RATE, 0.9, 1e-4, average=False), devices.all_devices()
    step = make_step(model.detector, optimiser, mesh, "float32")
    state = devices.to_devices(initial_state(model.variables, optimiser), devices.replicated(mesh))
    images, targets = jax.tree.map(lambda x: x[None, None], (image, labels))

    def call() -> None:
        nonlocal state
        state, losses = jax.block_until_ready(step(state, images, targets, np.float32(RATE)))
        assert np.isfinite(losses["loss"])

    return call


def compare(peer: subprocess.Popen, case: str, ours: Callable[[], Any], rounds: int, **counts: int) -> None:
    """`counts` are the regions that the peer's heads must have seen."""
    assert peer.stdin and peer.stdout
    ours()
    times = []
    for _ in range(rounds):
        print(case, file=peer.stdin, flush=True)
        theirs = json.loads(peer.stdout.readline())
        assert counts.items() <= theirs.items(), f"unequal work: {counts} against {theirs}"
        times.append((timeit.timeit(ours, number=1), theirs["seconds"]))
    ours_ms, theirs_ms = 1e3 * np.array(times).T
    print(f"{case}: the peer judges {theirs['boxes']} boxes and outlines {theirs['masks']}")
    for name, values in ("jaxdet", ours_ms), (theirs["name"], theirs_ms):
        print(f"  {name} {np.median(values):.1f} ms ({values.min():.1f} to {values.max():.1f})")
    ratios = theirs_ms / ours_ms
    print(f"  {np.median(ratios):.2f}× as fast ({ratios.min():.2f} to {ratios.max():.2f})", flush=True)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python", type=Path)
    parser.add_argument("--model", type=Path, help="a trained model with masks")
    parser.add_argument("--image", type=Path, help="for that model")
    parser.add_argument("--infrared", type=Path, help="the image's partner, if the model takes pairs")
    parser.add_argument("--backbone", choices=("resnet50", "resnet18"), default="resnet50")
    parser.add_argument("--size", type=int, default=512, help="the image's side, a multiple of 32")
    parser.add_argument("--proposals", type=int, default=300, help="that the box head judges in prediction")
    parser.add_argument("--rois", type=int, default=128, help="that it trains on")
    parser.add_argument("--masks", type=int, default=32, help="detections in prediction, and mask regions in training")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if (arguments.model is None) != (arguments.image is None):
        parser.error("--model and --image go together")
    return arguments


def main() -> None:
    arguments = parse()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])
    jax.config.update("jax_platforms", "cpu")
    work = {name: vars(arguments)[name] for name in ("backbone", "size", "proposals", "rois", "masks", "rounds")}
    print(f"jax {jax.__version__}, medians and ranges;", ", ".join(f"{name} {value}" for name, value in work.items()))
    size, masks, rounds, rng = arguments.size, arguments.masks, arguments.rounds, np.random.default_rng(0)
    image, labels = rng.integers(256, size=(size, size, 3), dtype=np.uint8), random_labels(masks, size, rng)
    arrays: dict[str, Any] = {"image": image, "boxes": labels.boxes}
    work |= {"threads": THREADS, "classes": len(CLASSES), "rate": RATE}
    if arguments.model:
        frame, infrared = read_image(arguments.image), arguments.infrared and read_image(arguments.infrared)
        trained = predicting(jaxdet.load(arguments.model), frame, infrared)
        arrays["frame"], work["found"] = to_8_bit(as_rgb(frame)), len(trained())

    detector = like_torchvision(work)
    model = Model(detector, jax.jit(detector.init)(jax.random.key(0, impl="unsafe_rbg")), CLASSES, (size, size), 0)
    assert model(image).count == masks
    with tempfile.TemporaryDirectory() as folder:
        np.savez(given := Path(folder) / "given.npz", **arrays)
        command = [arguments.python, Path(__file__).with_name("peer_maskrcnn.py"), given, json.dumps(work)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
            compare(peer, "prediction", predicting(model, image), rounds, boxes=arguments.proposals, masks=masks)
            if arguments.model:
                compare(peer, "default", trained, rounds, masks=work["found"])
            keep_freed_memory()  # as a run does, and prediction does not
            compare(peer, "training", training(model, image, labels), rounds, boxes=arguments.rois, masks=masks)


if __name__ == "__main__":
    main()
