"""An endless, seeded stream of training samples."""

import functools
import itertools
from collections.abc import Sequence

import jax
import numpy as np

from jaxdet.data.augment import AugmentConfig, Sample, compose
from jaxdet.data.letterbox import Size, fit, fitted_labels
from jaxdet.data.records import Record

_CACHE_BYTES = 1 << 30
_RECENT = 128  # few enough records to be in the cache still, however large the data


class Samples:
    """Sample i depends on the seed and i alone, so threads, devices and restarts cannot change the stream."""

    def __init__(self, records: Sequence[Record], canvas: Size, augment: AugmentConfig, seed: int) -> None:
        self.records, self.canvas, self.augment, self.seed = records, canvas, augment, seed
        most = max(1, *(len(record.labels.valid) for record in records))
        # Every tile has room for its labels, unless they are so many that a tile shows only a part of them.
        self.capacity = min(most * max(augment.mosaic, 1) ** 2, max(2 * most, 32))
        self._fitted = functools.lru_cache(_CACHE_BYTES // (3 * canvas[0] * canvas[1]))(self._read)
        self._order = functools.lru_cache(2)(self._shuffle)

    def __getitem__(self, index: int) -> Sample:
        """Each epoch starts one sample from every record; a mosaic adds some of those shortly before it."""
        rng = np.random.default_rng([self.seed, 0, index])
        epoch, place = divmod(index, len(self.records))
        steps_back = itertools.chain([0], (int(rng.integers(_RECENT)) for _ in itertools.count()))
        chosen = (int(self._order(epoch)[(place - back) % len(self.records)]) for back in steps_back)
        return compose(map(self._fitted, chosen), self.canvas, self.capacity, self.augment, rng)

    def batch(self, indices: np.ndarray) -> Sample:
        """The samples stacked in the shape of `indices`."""
        samples = [self[int(index)] for index in indices.ravel()]
        return jax.tree.map(lambda *rows: np.stack(rows).reshape(*indices.shape, *rows[0].shape), *samples)

    def _read(self, index: int) -> Sample:
        record = self.records[index]
        return fit(record.read(), self.canvas), fitted_labels(record, self.canvas)

    def _shuffle(self, epoch: int) -> np.ndarray:
        return np.random.default_rng([self.seed, 1, epoch]).permutation(len(self.records))
