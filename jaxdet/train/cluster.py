"""The processes of a run: finding each other, and acting as one."""

import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxdet.errors import require
from jaxdet.evaluate.run import failing_together
from jaxdet.train.config import ClusterConfig

_PROCESS_COUNTS = {"ompi": "OMPI_COMM_WORLD_SIZE", "slurm": "SLURM_STEP_NUM_TASKS"}  # mpirun may run inside SLURM


def join_cluster(config: ClusterConfig) -> None:
    """Connect to the other processes, if the flags or a launcher say that there are any. Call before using JAX."""
    given = config.coordinator, config.processes, config.process_id
    launcher = next((name for name, count in _PROCESS_COUNTS.items() if int(os.environ.get(count, 1)) > 1), None)
    if jax.distributed.is_initialized() or (config == ClusterConfig() and not launcher):
        return
    require(launcher or None not in given, "give all of --cluster.coordinator, .processes and .process-id")
    require(launcher or config.process_id in range(config.processes or 0), "--cluster.process-id is out of range")
    host, _, port = (config.coordinator or "").rpartition(":")
    require(config.coordinator is None or (host and port.isdecimal()), "--cluster.coordinator must be HOST:PORT")
    jax.distributed.initialize(
        *given,
        local_device_ids=_local_devices(launcher),
        cluster_detection_method=launcher or "deactivate",
        # JAX would listen on every interface, even for a run that stays on this machine.
        coordinator_bind_address=config.coordinator if host in ("127.0.0.1", "localhost") else None,
    )


def is_leader() -> bool:
    """Whether this is the one process that writes."""
    return jax.process_index() == 0


def on_leader(action: Callable[..., object], *arguments: Any) -> None:
    """Every process calls this and waits while the leader acts. If that fails, all do."""
    with failing_together():
        if is_leader():
            action(*arguments)


def greatest(*values: float) -> list[float]:
    """The greatest of each value over all processes, so that all decide alike."""
    if jax.process_count() == 1:
        return list(values)
    return multihost_utils.process_allgather(np.array(values, np.float32)).max(0).tolist()


def _local_devices(launcher: str | None) -> list[int] | None:
    """JAX gives a launched process one GPU, but a process that has a node to itself should have them all."""
    if launcher == "ompi":
        alone = os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE") == "1"
    else:
        alone = launcher == "slurm" and os.environ.get("SLURM_STEP_NUM_NODES") == os.environ["SLURM_STEP_NUM_TASKS"]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return list(range(len(visible.split(",")))) if alone and visible else None
