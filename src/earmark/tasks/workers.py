"""The one place that spreads work over cores, or over a cluster's."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cached_property, partial
from typing import Protocol, TypeVar

from threadpoolctl import ThreadpoolController

from earmark.errors import EarmarkError

MOST_WORKERS = 16  # By default. Beyond this, threads mostly wait for Python's lock.

Job = TypeVar("Job")
Result = TypeVar("Result")

given_cores = ContextVar("given_cores", default=0)  # In a cluster's worker, which shares its machine with others.


class Spread(Protocol):
    def __call__(self, work: Callable[[Job], Result], jobs: Iterable[Job], ahead: int) -> Iterator[Result]:
        """Like `map`, but up to `ahead` jobs run before their results are asked for."""


def usual_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return given_cores.get() or min(cores, MOST_WORKERS)


def chosen_workers(workers: int | None) -> int:
    if workers is not None and workers < 1:
        raise EarmarkError(f"There cannot be {workers} workers. Give 1 or more.")
    return workers or usual_workers()


def spreading(workers: int, cluster: str | None) -> AbstractContextManager[Spread]:
    """Spread over `workers` threads, or else over the workers of the Dask scheduler at the address `cluster`.

    There, the work goes once to each worker, and a job may run twice. Both, and the results, must pickle.
    """
    if cluster is None:
        return threads(workers)
    from earmark.tasks.cluster import connected

    return connected(cluster)


@contextmanager
def threads(workers: int) -> Iterator[Spread]:
    """Threads suffice: decoding, NumPy and the network all run outside Python's lock."""
    pool = ThreadPoolExecutor(workers)
    try:
        with _one_blas_thread:
            yield partial(_spread, pool)
    finally:
        pool.shutdown(cancel_futures=True)


class _OneBlasThread:
    """BLAS's own threads would only fight ours. The limit is the whole process's, so the last caller lifts it."""

    def __init__(self) -> None:
        self._callers, self._lock, self._limit = 0, threading.Lock(), ExitStack()

    @cached_property
    def _libraries(self) -> ThreadpoolController:
        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                self._limit.enter_context(self._libraries.limit(limits=1, user_api="blas"))
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._limit.close()


_one_blas_thread = _OneBlasThread()


def _spread(
    pool: ThreadPoolExecutor, work: Callable[[Job], Result], jobs: Iterable[Job], ahead: int
) -> Iterator[Result]:
    return in_order(lambda job: pool.submit(copy_context().run, work, job).result, jobs, lambda: ahead)


def in_order(
    submit: Callable[[Job], Callable[[], Result]], jobs: Iterable[Job], ahead: Callable[[], int]
) -> Iterator[Result]:
    """`submit` returns what waits for the result. `ahead` is asked again and again, since workers come and go."""
    running: deque[Callable[[], Result]] = deque()
    room = ahead()
    for job in jobs:
        running.append(submit(job))
        if len(running) > room:
            yield running.popleft()()
            room = ahead()
    while running:
        yield running.popleft()()
