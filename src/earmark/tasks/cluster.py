"""Run work on a Dask scheduler's workers. They share a file system with this machine, and have this Earmark."""

import hashlib
import pickle
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from earmark.errors import EarmarkError, collecting_warnings, require_extra, warn
from earmark.tasks.workers import Job, Result, Spread, given_cores, in_order

require_extra("cluster")

import cloudpickle  # noqa: E402
import dask  # noqa: E402
import distributed  # noqa: E402

JOBS_AHEAD = 4  # For each worker thread, so that one slow job does not leave the others idle.
POLL_SECONDS = 1


@contextmanager
def connected(address: str) -> Iterator[Spread]:
    try:
        if not address.strip():
            raise ValueError("the address is empty")  # Dask would start a cluster of its own.
        client = distributed.Client(address.strip(), set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise EarmarkError(
            f"{address}: no Dask scheduler answers there ({str(error)[:200]}). "
            "Give the address that `dask scheduler` printed, such as tcp://host:8786."
        ) from error
    # The work holds a model's weights, which Dask would otherwise warn of.
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "100GB"}):
        if not client.nthreads():
            warn(f"{address}: has no workers yet. The job waits for `dask worker {address}`.")
        yield partial(_spread, client, address)


def _spread(
    client: Any, address: str, work: Callable[[Job], Result], jobs: Iterable[Job], ahead: int
) -> Iterator[Result]:
    """The scheduler keeps the work and each job, so it can give them to another worker if one dies."""
    packed = cloudpickle.dumps(work)
    try:
        parcel = client.submit(_Parcel, packed, key=f"earmark-work-{hashlib.sha256(packed).hexdigest()[:32]}")

        def submit(job: Job) -> Callable[[], tuple[Result, list[str]]]:
            # Packed, since Dask would look through a list for tasks of its own.
            return partial(_awaited, client, client.submit(_run, parcel, cloudpickle.dumps(job), pure=False))

        for result, messages in in_order(submit, jobs, lambda: max(ahead, JOBS_AHEAD * _threads(client))):
            for message in messages:
                warn(message)
            yield result
    except distributed.KilledWorker as error:
        raise EarmarkError(
            f"{address}: several workers died on the same job. Read their logs, and give them more memory."
        ) from error
    except ImportError as error:
        raise EarmarkError(f"{address}: a worker lacks {error.name}. Install the same Earmark everywhere.") from error
    except (
        distributed.CancelledError,
        distributed.client.ClosedClientError,
        distributed.comm.CommClosedError,
    ) as error:
        raise EarmarkError(f"{address}: the scheduler was lost. Start it, and run the command again.") from error


def _running(client: Any) -> Any:
    """Once a client has lost its scheduler, a call on it or on a future that it made meanwhile may never return."""
    if client.status != "running":
        raise distributed.CancelledError
    return client


def _threads(client: Any) -> int:
    try:
        return sum(_running(client).nthreads().values())
    except OSError as error:
        raise distributed.CancelledError from error


def _awaited(client: Any, future: Any) -> Any:
    done = threading.Event()
    future.add_done_callback(lambda _: done.set())
    while not done.wait(POLL_SECONDS):
        _running(client)
    _running(client)
    return future.result()


class _Parcel:
    """Work that travels packed and is unpacked once by each worker, so that a model is loaded only once there."""

    def __init__(self, packed: bytes) -> None:
        self._packed, self._opening = packed, threading.Lock()
        self._work: Callable[[Any], Any] | None = None

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return _Parcel, (self._packed,)

    def open(self) -> Callable[[Any], Any]:
        with self._opening:
            if self._work is None:
                self._work = pickle.loads(self._packed)
            return self._work


def _run(parcel: _Parcel, job: bytes) -> tuple[Any, list[str]]:
    given_cores.set(distributed.get_worker().state.nthreads)
    with collecting_warnings() as messages:
        return parcel.open()(pickle.loads(job)), messages
