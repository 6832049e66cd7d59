"""The devices of a run, and how a batch is spread over them."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxdet.errors import require
from jaxdet.train.config import TrainConfig

_CPU_BATCH, _ACCELERATOR_BATCH = 8, 16  # images on a device at once


class BatchShape(NamedTuple):
    """A step's images: `parts` are accumulated in turn, each of `size` images over all devices."""

    parts: int
    size: int

    @property
    def images(self) -> int:
        return self.parts * self.size

    def local_indices(self, first: int) -> np.ndarray:
        """[parts, size / processes]: the samples that this process loads for the step that starts at `first`."""
        indices = np.arange(first, first + self.images).reshape(self.parts, jax.process_count(), -1)
        return indices[:, jax.process_index()]


def batch_shape(config: TrainConfig, devices: int, earlier: int | None = None) -> BatchShape:
    """The user's batch, or else the run's `earlier` one if the devices divide it, or else one to suit the optimiser."""
    require(jax.local_device_count() * jax.process_count() == jax.device_count(), "processes differ in their devices")
    on_cpu = jax.default_backend() == "cpu"
    at_once = config.device_batch or (_CPU_BATCH if on_cpu else _ACCELERATOR_BATCH)
    if exact := config.batch or (earlier if earlier and earlier % devices == 0 else None):
        require(exact % devices == 0, f"--batch {exact} does not divide among {devices} devices")
        each = exact // devices
        parts = next(n for n in range(1, each + 1) if each % n == 0 and each // n <= at_once)
        return BatchShape(parts, exact // parts)
    wanted = earlier or config.optimiser.batch
    # Shared out, a batch that one accelerator takes at once would leave each of them mostly idle.
    per_device = not on_cpu and not earlier and wanted <= _ACCELERATOR_BATCH
    each = wanted if per_device else max(1, round(wanted / devices))
    parts = -(-each // at_once)
    return BatchShape(parts, round(each / parts) * devices)


def precision(config: TrainConfig) -> str:
    return config.precision.replace("auto", "float32" if jax.default_backend() == "cpu" else "bfloat16")


def all_devices() -> Mesh:
    """One axis, on which each process's devices lie together."""
    return Mesh(sorted(jax.devices(), key=lambda device: device.process_index), "batch")


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def by_image(mesh: Mesh) -> NamedSharding:
    """For arrays of [parts, images, ...]."""
    return NamedSharding(mesh, PartitionSpec(None, "batch"))


def to_devices(local: Any, sharding: NamedSharding) -> Any:
    """Global arrays from this process's share of them."""
    return jax.tree.map(lambda x: jax.make_array_from_process_local_data(sharding, np.asarray(x)), local)
