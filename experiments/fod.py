"""Foreign object debris on the runway, a few pixels large (Guo and Sui).

python -m experiments.fod                # simulated pavement, eight minutes
python -m experiments.fod --data PATH    # your own
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from jaxdet.cli.recipe import run_recipe
from jaxdet.data.augment import AugmentConfig
from jaxdet.data.records import Dataset
from jaxdet.data.sources import open_data
from jaxdet.data.synthetic import DebrisConfig, simulate_debris
from jaxdet.detectors.yolo import DecodeConfig, LossConfig, YoloConfig
from jaxdet.train import OptimiserConfig, TrainConfig, train


@dataclass(frozen=True)
class Config(TrainConfig):
    """Train a detector of debris, evaluate it and save it. The same command again resumes."""

    preset: str = "fast"
    """On the command line, chooses the defaults of all other options: fast or paper."""
    out: Path = Path("runs/fod")
    """The run's folder."""
    simulator: DebrisConfig = DebrisConfig()
    """The scenes that stand in for --data."""


PRESETS = {
    "fast": Config(
        crop=256,
        model=YoloConfig(backbone="fine", levels=4),
        augment=AugmentConfig(
            mosaic=2,
            aim=0.5,
            zoom=0.6,
            close_up=0,
            stretch=0.4,
            rotate=15,
            shear=0.2,
            clutter=0,
            shift=0.05,
            brightness=0.12,
            contrast=0.5,
            gamma=0.5,
            colour=0.12,
            grey=0.03,
            invert=0,
            shade=0.15,
            blur=0.1,
            noise=0.1,
            salt_and_pepper=0,
        ),
        optimiser=OptimiserConfig(weight_decay=0.15),
    ),
    "paper": Config(
        preset="paper",
        steps=10_500,  # 200 epochs of 840 images
        size=(416, 416),
        model=YoloConfig(
            shape="box",
            backbone="darknet49",
            neck="top_down",
            levels=4,
            activation="leaky_relu",
            scale=1,
            anchors="clustered",
            anchor_seeding="afk-mc2",
            anchors_per_level=3,
            refine=False,
        ),
        loss=LossConfig(anchors_per_label=1, radius=0, box_overlap="giou", objectness="binary"),
        decode=DecodeConfig(nms_threshold=0.45, vote=False),
        augment=replace(
            AugmentConfig.none(), aim=0.8, zoom=0.3, shift=0.2, flip_across=0.5, brightness=0.1, colour=0.1
        ),
        optimiser=OptimiserConfig(
            "sgd", 1e-3, 0.9, weight_decay=5e-4, schedule="steps", warmup_steps=1000, average=False, batch=16
        ),
    ),
}


def load_data(config: Config) -> Dataset:
    return open_data(config.data) if config.data else simulate_debris(config.simulator)


def run(config: Config) -> dict[str, Any]:
    return train(config, load_data(config))


if __name__ == "__main__":
    run_recipe(PRESETS, run)
