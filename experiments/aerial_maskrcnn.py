"""Mask R-CNN on aerial images, alone or with infrared partners (Dong and Zhao).

python -m experiments.aerial_maskrcnn                # simulated pairs, eight minutes
python -m experiments.aerial_maskrcnn --data PATH    # your own
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from jaxdet.cli.recipe import run_recipe
from jaxdet.data.augment import AugmentConfig
from jaxdet.data.records import Dataset
from jaxdet.data.sources import open_data
from jaxdet.data.synthetic import VehicleConfig, simulate_vehicles
from jaxdet.detectors.rcnn import RcnnConfig, RcnnDecodeConfig, RcnnLossConfig
from jaxdet.train import OptimiserConfig, RcnnTrainConfig, train


@dataclass(frozen=True)
class Config(RcnnTrainConfig):
    """Train a Mask R-CNN, evaluate it and save it. The same command again resumes."""

    preset: str = "fast"
    """On the command line, chooses the defaults of all other options: fast or paper."""
    out: Path = Path("runs/aerial_maskrcnn")
    """The run's folder."""
    simulator: VehicleConfig = VehicleConfig()
    """The scenes that stand in for --data."""


PRESETS = {
    "fast": Config(
        crop=192,
        augment=AugmentConfig(
            mosaic=2,
            aim=0.8,
            zoom=0.6,
            close_up=0,
            stretch=0.2,
            rotate=45,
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
            noise=0.05,
            salt_and_pepper=0,
        ),
        optimiser=OptimiserConfig(learning_rate=0.008),
    ),
    "paper": Config(
        preset="paper",
        steps=40_000,
        size=(1024, 1024),
        device_batch=2,
        fusion_steps=2000,
        model=RcnnConfig(
            backbone="resnet101",
            neck="fpn",
            width=256,
            activation="elu",
            scale=1,
            fusion_width=16,
            fusion_block=1,
            fusion_base=0,
            bottom_up=True,
            sd_rpn=True,
            anchor_range=(16.0, 256.0),
            anchor_scales=3,
            anchor_ratios=(0.5, 1.0, 2.0),
            pooling="max",
            pooling_samples=2,
            context=0,
            box_conv=0,
            box_widths=(1024, 1024),
            mask_widths=(256,) * 5,
        ),
        loss=RcnnLossConfig("iou", "smooth_l1", "binary", rois=512, mask_rois=128, dice_weight=0),
        decode=RcnnDecodeConfig(300, 0.7, vote=False, score="head", refined_share=1, nms_threshold=0.5),
        augment=replace(AugmentConfig.none(), flip_across=0.5, flip_down=0.5),
        optimiser=OptimiserConfig(
            "sgd", 5e-4, 0.9, 1e-4, "steps", drops=(1 / 2, 3 / 4), warmup_steps=500, average=False, batch=2
        ),
    ),
}


def load_data(config: Config) -> Dataset:
    return open_data(config.data) if config.data else simulate_vehicles(config.simulator)


def run(config: Config) -> dict[str, Any]:
    return train(config, load_data(config))


if __name__ == "__main__":
    run_recipe(PRESETS, run)
