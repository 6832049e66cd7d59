"""Working through images in threads and batches, a few at a time if they are large."""

import collections
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from jaxdet.data.prefetch import default_workers

Item = TypeVar("Item")
Result = TypeVar("Result")

BUDGET = 256 * 2**20  # bytes of images that may wait in a queue


def read_ahead(
    read: Callable[[Item], Result], items: Iterable[Item], weigh: Callable[[Result], int], most: int | None = None
) -> Iterator[Result]:
    """`map(read, items)`, with as many results ahead as `BUDGET` holds of the heaviest so far, up to `most`."""
    workers, heaviest = default_workers(), 0
    pool = ThreadPoolExecutor(workers)
    pending: collections.deque[Future[Result]] = collections.deque()
    try:
        for item in items:
            pending.append(pool.submit(read, item))
            while len(pending) > (min(BUDGET // heaviest, most or workers + 2) if heaviest else 0):
                heaviest = max(heaviest, weigh(pending[0].result()))
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def batches(items: Iterable[Item], size: int, weigh: Callable[[Item], int]) -> Iterator[list[Item]]:
    """Lists of `size` items, or of fewer once they outweigh `BUDGET`."""
    batch, weight = [], 0
    for item in items:
        batch.append(item)
        weight += weigh(item)
        if len(batch) == size or weight > BUDGET:
            yield batch
            batch, weight = [], 0
    if batch:
        yield batch
