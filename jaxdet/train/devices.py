"""The devices of a run, and how a batch is spread over them."""

import os
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxdet.errors import require
from jaxdet.train.config import ClusterConfig, TrainConfig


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


def join_cluster(config: ClusterConfig) -> None:
    """Connect to the other processes, if the flags or a launcher say that there are any. Call before using JAX."""
    given = config.coordinator, config.processes, config.process_id
    launched = max(int(os.environ.get(name, 1)) for name in ("SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE")) > 1
    if jax.distributed.is_initialized() or (given == (None, None, None) and not launched):
        return
    require(launched or None not in given, "give all of --cluster.coordinator, .processes and .process-id")
    require(launched or config.process_id in range(config.processes or 0), "--cluster.process-id is out of range")
    # JAX gives a launched process one GPU, but a process that has a node to itself should have them all.
    alone = os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE") == "1" or (
        launched and os.environ.get("SLURM_STEP_NUM_NODES", "") == os.environ.get("SLURM_STEP_NUM_TASKS")
    )
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    local = list(range(len(visible.split(",")))) if alone and visible else None
    jax.distributed.initialize(*given, local_device_ids=local)


def batch_shape(config: TrainConfig, devices: int) -> BatchShape:
    """The user's batch exactly, or else the nearest to the optimiser's that the devices divide."""
    at_once = config.device_batch or (8 if jax.default_backend() == "cpu" else 16)
    if config.batch is not None:
        require(config.batch % devices == 0, f"--batch {config.batch} does not divide among {devices} devices")
        each = config.batch // devices
        parts = next(n for n in range(1, each + 1) if each % n == 0 and each // n <= at_once)
        return BatchShape(parts, config.batch // parts)
    each = max(1, round(config.optimiser.batch / devices))
    parts = -(-each // at_once)
    return BatchShape(parts, round(each / parts) * devices)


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


def agree(*values: float) -> list[float]:
    """The greatest of each value over all processes, so that all decide alike."""
    if jax.process_count() == 1:
        return list(values)
    return multihost_utils.process_allgather(np.array(values, np.float32)).max(0).tolist()
