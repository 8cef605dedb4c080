"""The one place that spreads work over cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from typing import Protocol, TypeVar

from threadpoolctl import ThreadpoolController

MOST_WORKERS = 16  # By default. Beyond this, threads mostly wait for Python's lock.

Job = TypeVar("Job")
Result = TypeVar("Result")


class Spread(Protocol):
    def __call__(self, work: Callable[[Job], Result], jobs: Iterable[Job], ahead: int) -> Iterator[Result]:
        """Like `map`, but up to `ahead` jobs run before their results are asked for."""


def usual_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MOST_WORKERS)


@contextmanager
def threads(workers: int) -> Iterator[Spread]:
    """Threads suffice: decoding, NumPy and the network all run outside Python's lock."""
    pool = ThreadPoolExecutor(workers)
    try:
        with _libraries().limit(limits=1, user_api="blas"):  # Its own threads would only fight ours.
            yield partial(_spread, pool)
    finally:
        pool.shutdown(cancel_futures=True)


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def _spread(
    pool: ThreadPoolExecutor, work: Callable[[Job], Result], jobs: Iterable[Job], ahead: int
) -> Iterator[Result]:
    running: deque[Future[Result]] = deque()
    for job in jobs:
        running.append(pool.submit(work, job))
        if len(running) > ahead:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()
