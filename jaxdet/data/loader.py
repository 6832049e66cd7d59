"""An endless, seeded stream of training samples."""

import functools
import itertools
import math
import threading
from collections.abc import Sequence

import cachetools
import jax
import numpy as np

from jaxdet.data.augment import AugmentConfig, Sample, compose
from jaxdet.data.framing import Framing
from jaxdet.data.records import Record

_CACHE_BYTES = 1 << 30
_RECENT = 128  # records that a mosaic draws on, or fewer if they would not all be in the cache still
_MOST_TURNS = 16  # samples for which a large image is decoded once


class Samples:
    """Sample i depends on the seed and i alone, so threads, devices and restarts cannot change the stream.

    `boxes` says that the labels are boxes, whose corners are not points of their objects. With `masks` they
    have patches, and each box is tight on what the sample shows of its mask.
    """

    def __init__(
        self,
        records: Sequence[Record],
        framing: Framing,
        augment: AugmentConfig,
        seed: int,
        boxes: bool = False,
        masks: bool = False,
    ) -> None:
        self.records, self.framing, self.augment, self.seed, self.boxes = records, framing, augment, seed, boxes
        self.masks = masks
        most = max(1, framing.crowd(records, framing.sample_size))
        # Every tile has room for its labels, unless they are so many that a tile shows only a part of them.
        self.capacity = min(most * max(augment.mosaic, 1) ** 2, max(2 * most, 32))
        areas = framing.sizes(records).prod(1)
        self._turns = int(np.clip(areas.mean() / math.prod(framing.canvas), 1, _MOST_TURNS))
        self._recent = int(np.clip(_CACHE_BYTES / 2 / (3 * areas.mean()), 2, _RECENT))
        cache: cachetools.LRUCache = cachetools.LRUCache(max(_CACHE_BYTES, 9 * areas.max()), _bytes)
        self._resized = cachetools.cached(cache, condition=threading.Condition())(self._read)
        self._order = functools.lru_cache(2)(self._shuffle)

    def __getitem__(self, index: int) -> Sample:
        """Each epoch starts a sample from every record, or several from large ones; a mosaic adds recent records."""
        rng = np.random.default_rng([self.seed, 0, index])
        epoch, place = divmod(index // self._turns, len(self.records))
        at_random = (int(rng.integers(self._recent)) for _ in itertools.count())
        steps_back = itertools.chain([index % self._turns], at_random)
        places = ((place - back % self._recent) % len(self.records) for back in steps_back)
        sources = (self._resized(int(self._order(epoch)[place])) for place in places)
        return compose(sources, self.framing.sample_size, self.capacity, self.augment, rng, self.boxes)

    def batch(self, indices: np.ndarray) -> Sample:
        """The samples stacked in the shape of `indices`."""
        samples = [self[int(index)] for index in indices.ravel()]
        return jax.tree.map(lambda *rows: np.stack(rows).reshape(*indices.shape, *rows[0].shape), *samples)

    def _read(self, index: int) -> Sample:
        record = self.records[index]
        return self.framing.image(record), self.framing.labels(record, self.masks)

    def _shuffle(self, epoch: int) -> np.ndarray:
        return np.random.default_rng([self.seed, 1, epoch]).permutation(len(self.records))


def _bytes(sample: Sample) -> int:
    return sum(array.nbytes for array in jax.tree.leaves(sample))
