"""The batches of a run, on its devices ahead of their steps."""

import collections
import itertools

from jax import Array

from jaxdet.data.loader import Samples
from jaxdet.data.prefetch import prefetch
from jaxdet.errors import JaxdetError
from jaxdet.geometry import Objects
from jaxdet.train import devices
from jaxdet.train.devices import BatchShape


class Feed:
    """An image that cannot be read ends the feed and is kept as its `error`.

    Processes begin only steps for which all have a batch `ready`, so none is left waiting for one that has failed.
    """

    def __init__(self, samples: Samples, shape: BatchShape, first: int, workers: int | None) -> None:
        self.shape = shape
        self.ready: collections.deque[tuple[Array, Objects]] = collections.deque()
        self.error: JaxdetError | None = None
        sharding = devices.by_image(devices.all_devices())
        self._batches = prefetch(
            lambda start: devices.to_devices(samples.batch(shape.local_indices(start)), sharding),
            itertools.count(first, shape.images),
            workers,
        )

    def fill(self, batches: int) -> None:
        """Wait until this many are ready, or the feed has ended."""
        try:
            while len(self.ready) < batches and self.error is None:
                self.ready.append(next(self._batches))
        except JaxdetError as error:
            self.error = error

    def close(self) -> None:
        self._batches.close()
