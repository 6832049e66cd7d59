"""Aircraft in satellite and aerial images (Zhang, Liu and Li).

python -m experiments.remote_aircraft                # simulated aprons, eight minutes
python -m experiments.remote_aircraft --data PATH    # your own
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from jaxdet.cli.recipe import run_recipe
from jaxdet.compress import Budget
from jaxdet.data.augment import AugmentConfig
from jaxdet.data.records import Dataset
from jaxdet.data.sources import open_data
from jaxdet.data.synthetic import ApronConfig, simulate_aprons
from jaxdet.detectors.yolo import DecodeConfig, LossConfig, YoloConfig
from jaxdet.train import CompressConfig, OptimiserConfig, TrainConfig, train


@dataclass(frozen=True)
class Config(TrainConfig):
    """Train a detector of aircraft from above, evaluate it and save it. The same command again resumes."""

    preset: str = "fast"
    """On the command line, chooses the defaults of all other options: fast or paper."""
    out: Path = Path("runs/remote_aircraft")
    """The run's folder."""
    simulator: ApronConfig = ApronConfig()
    """The scenes that stand in for --data."""


PRESETS = {
    "fast": Config(
        crop=192,
        model=YoloConfig(backbone="fine", levels=4),
        augment=AugmentConfig(
            mosaic=2,
            aim=0.8,
            zoom=0.8,
            close_up=0.05,
            stretch=0.2,
            rotate=10,
            shear=0.05,
            clutter=0.1,
            flip_down=0.5,
            transpose=0.5,
            brightness=0.2,
            contrast=0.8,
            gamma=0.7,
            colour=0.15,
            grey=0.1,
            invert=0,
            shade=0.15,
            blur=0.1,
            noise=0.1,
            salt_and_pepper=0,
        ),
        optimiser=OptimiserConfig(learning_rate=0.008),
    ),
    "paper": Config(
        preset="paper",
        steps=12_000,  # 9,000, then 1,000 of sparse training and 2,000 of fine-tuning
        size=(608, 608),
        device_batch=4,
        model=YoloConfig(
            shape="box",
            backbone="cspdarknet53",
            neck="panet",
            activation="leaky_relu",
            scale=1,
            anchors="clustered",
            anchor_seeding="k-means++",
            anchors_per_level=3,
            refine=False,
        ),
        loss=LossConfig(anchors_per_label=1, radius=0, box_overlap="ciou", objectness="focal"),
        decode=DecodeConfig(nms_threshold=0.45, vote=False),
        augment=replace(
            AugmentConfig.none(), aim=0.8, mosaic=2, zoom=0.5, shift=0.2, flip_across=0.5, brightness=0.2, colour=0.1
        ),
        optimiser=OptimiserConfig(
            "sgd",
            1e-3,
            0.9,
            weight_decay=6e-4,
            schedule="steps",
            drops=(2 / 3,),
            warmup_steps=1000,
            average=False,
            batch=64,
        ),
        compress=CompressConfig(
            enabled=True,
            share=1 / 4,
            sparse_share=1 / 3,
            sparsity=0.005,
            relative=False,
            keep=Budget(parameters=0.056, blocks=0.5),
        ),
    ),
}


def load_data(config: Config) -> Dataset:
    return open_data(config.data) if config.data else simulate_aprons(config.simulator)


def run(config: Config) -> dict[str, Any]:
    return train(config, load_data(config))


if __name__ == "__main__":
    run_recipe(PRESETS, run)
