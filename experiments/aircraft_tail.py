"""Airliners and their tail logos in tower video (Guo, Li and Sui).

python -m experiments.aircraft_tail                # simulated airliners, eight minutes
python -m experiments.aircraft_tail --data PATH    # your own
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from jaxdet.cli.recipe import run_recipe
from jaxdet.data.augment import AugmentConfig
from jaxdet.data.records import Dataset
from jaxdet.data.sources import open_data
from jaxdet.data.synthetic import AirlinerConfig, simulate_airliners
from jaxdet.detectors.yolo import DecodeConfig, LossConfig, YoloConfig
from jaxdet.train import OptimiserConfig, TrainConfig, train


@dataclass(frozen=True)
class Config(TrainConfig):
    """Train a detector of airliners and tail logos, evaluate it and save it. The same command again resumes."""

    preset: str = "fast"
    """On the command line, chooses the defaults of all other options: fast or paper."""
    out: Path = Path("runs/aircraft_tail")
    """The run's folder."""
    simulator: AirlinerConfig = AirlinerConfig()
    """The scenes that stand in for --data."""


PRESETS = {
    "fast": Config(
        crop=192,
        model=YoloConfig(backbone="fine", levels=4),
        augment=AugmentConfig(
            mosaic=3,
            aim=0.8,
            zoom=0.7,
            close_up=0.1,
            distant=0.7,
            stretch=0.3,
            rotate=8,
            shear=0.15,
            clutter=0.1,
            brightness=0.2,
            contrast=0.8,
            gamma=0.7,
            colour=0.15,
            grey=0.05,
            invert=0,
            shade=0.2,
            blur=0.15,
            noise=0.15,
            salt_and_pepper=0,
        ),
    ),
    "paper": Config(
        preset="paper",
        steps=87_500,  # 400 epochs of 3,500 images
        size=(416, 416),
        model=YoloConfig(
            shape="box",
            backbone="mobilenetv3",
            neck="separable_panet",
            activation="leaky_relu",
            scale=1,
            anchors="clustered",
            anchor_seeding="afk-mc2",
            anchors_per_level=3,
            refine=False,
        ),
        loss=LossConfig(anchors_per_label=1, radius=0, box_overlap="ciou", objectness="binary", label_smoothing=0.01),
        decode=DecodeConfig(nms_threshold=0.45, vote=False, topology=False),
        augment=replace(
            AugmentConfig.none(), aim=0.8, mosaic=2, zoom=0.5, shift=0.2, flip_across=0.5, brightness=0.2, colour=0.1
        ),
        optimiser=OptimiserConfig(
            "adamw", 1e-3, 0.9, weight_decay=5e-4, schedule="cosine", frozen=0.5, average=False, batch=16
        ),
    ),
}


def load_data(config: Config) -> Dataset:
    return open_data(config.data) if config.data else simulate_airliners(config.simulator)


def run(config: Config) -> dict[str, Any]:
    return train(config, load_data(config))


if __name__ == "__main__":
    run_recipe(PRESETS, run)
