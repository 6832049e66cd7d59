"""How long the devices stand idle for want of data."""

import contextlib
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax


class DataWait:
    """The host runs ahead of the devices, so its wait for a batch counts only from when they have finished."""

    def __init__(self) -> None:
        self._watcher = ThreadPoolExecutor(1)
        self._loads: list[tuple[float, Future[float], float]] = []

    @contextlib.contextmanager
    def loading(self, computing: Any) -> Iterator[None]:
        """Around the wait for data, with a result of the last step that the devices were given."""
        began, computed = time.monotonic(), self._watcher.submit(_time_when_ready, computing)
        yield
        self._loads.append((began, computed, time.monotonic()))

    def seconds(self) -> float:
        """The total, after which no more can be measured."""
        self._watcher.shutdown()
        return sum(max(0.0, ended - max(began, computed.result())) for began, computed, ended in self._loads)


def _time_when_ready(arrays: Any) -> float:
    jax.block_until_ready(arrays)
    return time.monotonic()
