"""Work done in threads ahead of its consumer, and in batches; a few images at a time if they are large."""

import collections
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

BUDGET = 256 * 2**20  # bytes of images that may wait in a queue


def default_workers() -> int:
    """Half of the cores that this process may use, and no more than Python's lock lets work side by side."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(max(cores // 2, 1), 16)


def prefetch(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    workers: int | None = None,
    weigh: Callable[[Result], int] = lambda _: 1,
) -> Generator[Result, None, None]:
    """`map(work, items)`, in order, with a few results ahead: no more than `BUDGET` holds of the heaviest so far."""
    workers, heaviest = workers or default_workers(), 0
    pool = ThreadPoolExecutor(workers)
    pending: collections.deque[Future[Result]] = collections.deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            while len(pending) > (min(BUDGET // heaviest, workers + 2) if heaviest else 0):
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
