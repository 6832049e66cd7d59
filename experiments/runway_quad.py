"""Runways as quadrilaterals, seen from an approaching aircraft (Liang, Ren, Li, Qi and Zhou).

python -m experiments.runway_quad                # simulated approaches, eight minutes
python -m experiments.runway_quad --data PATH    # your own
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from jaxdet.cli.recipe import run_recipe
from jaxdet.compress import Budget
from jaxdet.data.augment import AugmentConfig
from jaxdet.data.formats import for_shape
from jaxdet.data.records import Dataset
from jaxdet.data.sources import open_data
from jaxdet.data.synthetic import ApproachConfig, simulate_approaches
from jaxdet.detectors.yolo import DecodeConfig, LossConfig, YoloConfig
from jaxdet.train import CompressConfig, OptimiserConfig, TrainConfig, train


@dataclass(frozen=True)
class Config(TrainConfig):
    """Train a detector of runways' four corners, evaluate it and save it. The same command again resumes."""

    preset: str = "fast"
    """On the command line, chooses the defaults of all other options: fast or paper."""
    out: Path = Path("runs/runway_quad")
    """The run's folder."""
    simulator: ApproachConfig = ApproachConfig()
    """The approaches that stand in for --data."""


PRESETS = {
    "fast": Config(),
    "paper": Config(
        preset="paper",
        steps=750_000,  # 600,000 before compression
        size=(512, 640),
        device_batch=4,
        model=YoloConfig(
            backbone="darknet53",
            neck="yolov3",
            activation="leaky_relu",
            scale=1,
            anchors="sheared",
            anchors_per_level=3,
            refine=False,
        ),
        loss=LossConfig(anchors_per_label=1, radius=0, position="mse", corner_order="paper", objectness="binary"),
        decode=DecodeConfig(nms_threshold=0.45, iou="monte_carlo", vote=False, whole_score=0.5),
        augment=replace(
            AugmentConfig.none(),
            flip_across=0.5,
            flip_down=0.5,
            brightness=0.25,
            contrast=1,
            invert=0.2,
            blur=0.25,
            noise=0.3,
            salt_and_pepper=0.05,
        ),
        optimiser=OptimiserConfig(
            "sgd", 1e-3, 0.9, weight_decay=5e-4, schedule="steps", warmup_steps=1000, average=False, batch=64
        ),
        compress=CompressConfig(enabled=True, share=0.2, relative=False, keep=Budget(channels=0.4)),
    ),
}
EVALUATION_FIELDS = ("simulator.val_look",)  # cells of a grid that differ only here, or in decode.*, share a training


def load_data(config: Config) -> Dataset:
    return for_shape(open_data(config.data), "quad") if config.data else simulate_approaches(config.simulator)


def run(config: Config) -> dict[str, Any]:
    return train(config, load_data(config))


if __name__ == "__main__":
    run_recipe(PRESETS, run)
