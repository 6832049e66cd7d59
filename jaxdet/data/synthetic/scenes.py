"""What the simulators of single scenes share: a config, seeds, and records that render when they are read."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from jaxdet.data.records import Dataset, Outline, Record
from jaxdet.data.synthetic.drawing import rectangles
from jaxdet.errors import require
from jaxdet.geometry import Objects

SPLIT_SEEDS = {"train": 0, "val": 1}
SIDE_PX = (128, 4096)

Scene = TypeVar("Scene")


@dataclass(frozen=True)
class SceneConfig:
    """Simulated images, each of a scene of its own."""

    train_images: int = 1000
    """How many images to train on."""
    val_images: int = 100
    """How many images to validate on, all of scenes that training never sees."""
    seed: int = 0
    """Another seed gives other scenes."""
    size: tuple[int, int] = (512, 512)
    """Height and width, in pixels."""

    def __post_init__(self) -> None:
        for name, least in (("train_images", 1), ("val_images", 1), ("seed", 0)):
            require(getattr(self, name) >= least, f"{name} must be at least {least}, not {getattr(self, name)}")
        require(
            len(self.size) == 2 and all(SIDE_PX[0] <= side <= SIDE_PX[1] for side in self.size),
            f"size must be a height and a width from {SIDE_PX[0]} to {SIDE_PX[1]}, not {self.size}",
        )


def simulate_scenes(
    config: SceneConfig,
    class_names: tuple[str, ...],
    lay_out: Callable[[tuple[int, int], np.random.Generator], tuple[Scene, Objects]],
    render: Callable[[Scene], np.ndarray],
    render_infrared: Callable[[Scene], np.ndarray] | None = None,
    outline: Callable[[Scene], list[Outline]] | None = None,
) -> Dataset:
    """Lay out and label every scene now, from the seed, its split and its index alone; render it on demand."""

    def record(split: str, index: int) -> Record:
        scene, labels = lay_out(config.size, np.random.default_rng([SPLIT_SEEDS[split], index, config.seed]))
        return Record(
            f"{split}-{index:04}.png",
            config.size,
            labels,
            functools.partial(render, scene),
            outlines=outline(scene) if outline else None,
            read_infrared=functools.partial(render_infrared, scene) if render_infrared else None,
        )

    counts = {"train": config.train_images, "val": config.val_images}
    splits = {split: [record(split, index) for index in range(count)] for split, count in counts.items()}
    return Dataset("simulated", class_names, "box", splits)


def box_labels(boxes: ArrayLike, classes: ArrayLike) -> Objects:
    """One image's labels from boxes [N, 4], of which there may be none."""
    return Objects.from_quads(rectangles(*np.reshape(boxes, (-1, 4)).T), classes)


def draw_seed(rng: np.random.Generator) -> int:
    """A seed for the details that only rendering needs."""
    return int(rng.integers(2**63))


def log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    """A size, such that every doubling is as common."""
    return low * (high / low) ** rng.random()
