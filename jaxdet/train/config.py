"""Everything that decides a run. The defaults are those of the `fast` preset."""

import dataclasses
import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from jaxdet.compress import Budget, DistilConfig
from jaxdet.data.augment import AugmentConfig
from jaxdet.data.letterbox import SIDE_MULTIPLE
from jaxdet.data.tfds.locate import PREFIX
from jaxdet.detectors.rcnn import RcnnConfig, RcnnDecodeConfig, RcnnLossConfig
from jaxdet.detectors.yolo import DecodeConfig, LossConfig, YoloConfig
from jaxdet.errors import require

DEFAULT_MINUTES = 8.0
_MAX_SIDE = 8192


@dataclass(frozen=True)
class OptimiserConfig:
    """How gradients become updates."""

    method: Literal["muon", "adamw", "sgd"] = "muon"
    learning_rate: float = 0.012
    momentum: float = 0.9
    weight_decay: float = 0.05
    """Of kernels. Decoupled, except under SGD."""
    schedule: Literal["linear", "cosine", "steps"] = "linear"
    """How the rate falls over the run; "steps" divides it by ten at each of the drops."""
    drops: tuple[float, ...] = (1 / 2, 2 / 3)
    """As shares of the run."""
    frozen: float = 0.0
    """The share of the run for which a backbone from --pretrained or --init is frozen. A random one never is."""
    pretrained_rate: float = 0.1
    """The learning rate of a --pretrained backbone, as a share of the rest's."""
    warmup_steps: int = 50
    """Or a fifth of the run, if that is shorter."""
    average: bool = True
    """Save a moving average of the weights, over about the last twentieth of the steps."""
    batch: int = 8
    """Images per step that the settings suit. Without --batch, the nearest that the devices divide is used; but each
    accelerator takes the whole of a batch of 16 or fewer."""

    def __post_init__(self) -> None:
        require(0 < self.learning_rate < math.inf, "optimiser.learning_rate must be above 0")
        require(0 <= self.momentum < 1, "optimiser.momentum must be from 0 to below 1")
        require(self.weight_decay >= 0, "optimiser.weight_decay must not be negative")
        require(self.warmup_steps >= 0, "optimiser.warmup_steps must not be negative")
        for name, shares in (
            ("drops", self.drops),
            ("frozen", [self.frozen]),
            ("pretrained_rate", [self.pretrained_rate]),
        ):
            require(all(0 <= share <= 1 for share in shares), f"optimiser.{name} must be from 0 to 1")
        require(self.batch >= 1, "optimiser.batch must be at least 1")


@dataclass(frozen=True)
class CompressConfig:
    """Sparse training, pruning, and fine-tuning under the unpruned model, as the last stages of a run."""

    enabled: bool = False
    """Run these stages. Without this, the other compress.* options do nothing."""
    share: float = 0.5
    """Of the run's steps or minutes. At 1 there is no base training, and the --init model is compressed."""
    sparse_share: float = 0.3
    """Of that share, for sparse training."""
    sparsity: float = 0.002
    """The weight of Σ|γ| in sparse training: λ."""
    keep: Budget = Budget()
    """With no share given, as much is pruned as costs at most a point of AP."""
    relative: bool = True
    """Compare each |γ| in units of its layer's root mean square. The papers compare them as they are."""
    multiple: int = 8
    """Pruned widths are multiples of this, which vector units run fastest."""
    rate: float = 0.5
    """The learning rate of these stages, as a share of optimiser.learning_rate."""

    def __post_init__(self) -> None:
        require(0 < self.share <= 1, "compress.share must be above 0 and at most 1")
        require(0 <= self.sparse_share < 1, "compress.sparse_share must be from 0 to below 1")
        require(0 <= self.sparsity < math.inf, "compress.sparsity must not be negative")
        require(1 <= self.multiple <= 128, "compress.multiple must be from 1 to 128")
        require(0 < self.rate < math.inf, "compress.rate must be above 0")


@dataclass(frozen=True)
class ClusterConfig:
    """Where the other processes are. Under SLURM and Open MPI they are found without these."""

    coordinator: str | None = None
    """HOST:PORT of process 0."""
    processes: int | None = None
    process_id: int | None = None


@dataclass(frozen=True)
class TrainConfig:
    """Train a detector, evaluate it and save it. The same command again resumes."""

    data: Path | tuple[Path, ...] | None = None
    """A folder of labelled images, tfds:NAME, or several of these. If not given, the recipe's synthetic scenes."""
    out: Path = Path("runs/detector")
    """The run's folder."""
    minutes: float | None = None
    """Train for this long, compilation included. 8 if there is no --steps either."""
    steps: int | None = None
    """Train for this many steps. With --minutes too, whichever ends first."""
    seed: int = 0
    init: Path | None = None
    """Start from this model's network, anchors and weights, in place of --model.* and random weights."""
    reinitialise: bool = False
    """Take only the network and anchors of --init, with random weights: a pruned shape, trained from scratch."""
    pretrained: str | None = None
    """Start from this backbone, in place of --model.backbone: a name on the Hugging Face hub, or a folder."""
    teacher: Path | None = None
    """Learn from this model's outputs too. It must have the same classes and heads."""
    size: tuple[int, int] | None = None
    """The network's input height and width. If not given, from the sizes of the images and their objects."""
    tiles: Literal["auto", "on", "off"] = "auto"
    """Train on crops and predict by tiles; "auto" does so if shrinking whole images would lose their objects."""
    crop: int | None = None
    """The side of a training sample, unless objects need more. If not given, samples have the input's size."""
    batch: int | None = None
    """Images per step, over all devices."""
    device_batch: int | None = None
    """The most images on a device at once; more are accumulated. If not given, 8 on a CPU and 16 on accelerators."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of the network in training; "auto" is bfloat16 on accelerators."""
    validate_every: int = 5000
    """Steps between validations; the end of the run is always validated."""
    patience: int | None = None
    """Stop after this many validations without a better AP50-95."""
    checkpoint_seconds: float = 60.0
    workers: int | None = None
    """Loader threads per process. If not given, half of the cores."""
    model: YoloConfig = YoloConfig()
    loss: LossConfig = LossConfig()
    decode: DecodeConfig = DecodeConfig()
    augment: AugmentConfig = AugmentConfig()
    optimiser: OptimiserConfig = OptimiserConfig()
    distil: DistilConfig = DistilConfig()
    compress: CompressConfig = CompressConfig()
    cluster: ClusterConfig = ClusterConfig()

    def __post_init__(self) -> None:
        for name in "data", "out", "init", "teacher":
            if isinstance(path := getattr(self, name), str):
                object.__setattr__(self, name, Path(path))
        if isinstance(self.data, list | tuple):
            paths = tuple(map(Path, self.data))
            object.__setattr__(self, "data", paths[0] if len(paths) == 1 else paths or None)
        for name in "minutes", "steps", "batch", "device_batch", "validate_every", "patience", "workers":
            value = getattr(self, name)
            require(value is None or 0 < value < math.inf, f"{name} must be above 0, not {value}")
        require(0 <= self.seed < 2**32, "seed must be from 0 to 4294967295")
        require(self.checkpoint_seconds >= 0, "checkpoint_seconds must not be negative")
        require(self.init is None or self.pretrained is None, "give init or pretrained, not both")
        require(not self.pretrained or self.model.scale in (None, 1), "with pretrained, model.scale must be 1")
        require(
            not self.reinitialise or (self.init and not self.only_compresses), "reinitialise needs init, and training"
        )
        require(self.init or not self.only_compresses, "a compress.share of 1 leaves nothing to compress; give init")
        sides = [*(self.size or ()), *([] if self.crop is None else [self.crop])]
        require(
            all(0 < side <= _MAX_SIDE and side % SIDE_MULTIPLE == 0 for side in sides),
            f"size and crop must be multiples of {SIDE_MULTIPLE}, up to {_MAX_SIDE}",
        )

    @property
    def inherits_weights(self) -> bool:
        return self.init is not None and not self.reinitialise

    @property
    def only_compresses(self) -> bool:
        return self.compress.enabled and self.compress.share == 1

    @property
    def limits(self) -> tuple[float, float]:
        """The steps and the seconds at which training ends; one may be infinite."""
        minutes = self.minutes or (math.inf if self.steps else DEFAULT_MINUTES)
        return self.steps or math.inf, 60 * minutes

    def backbone_rate(self, progress: float) -> float:
        """The backbone's share of the learning rate when this share of the run is done."""
        if (self.inherits_weights or self.pretrained) and progress < self.optimiser.frozen:
            return 0.0
        return self.optimiser.pretrained_rate if self.pretrained else 1.0

    def to_json(self) -> dict[str, Any]:
        """With absolute paths, and with the default time limit written out."""
        fields = dataclasses.asdict(self) | {"minutes": self.minutes or (None if self.steps else DEFAULT_MINUTES)}
        return json.loads(json.dumps(fields, default=stored_path))


@dataclass(frozen=True)
class RcnnTrainConfig(TrainConfig):
    """The same for Mask R-CNN."""

    model: RcnnConfig = RcnnConfig()  # type: ignore[assignment]
    loss: RcnnLossConfig = RcnnLossConfig()  # type: ignore[assignment]
    decode: RcnnDecodeConfig = RcnnDecodeConfig()  # type: ignore[assignment]
    fusion_steps: int = 100
    """For the fusion network, which is trained first and then held still."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.fusion_steps >= 1, "fusion_steps must be at least 1")


def stored_path(path: Path) -> str:
    """A path that means the same from any working folder."""
    return str(path if str(path).startswith(PREFIX) else path.resolve())
