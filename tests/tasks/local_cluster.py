"""A real Dask scheduler with worker processes, all listening on loopback only."""

from contextlib import contextmanager

import dask
from distributed import LocalCluster

# Dask's defaults give up on a worker that a busy test machine has paused.
PATIENT = {"distributed.scheduler.worker-ttl": None, "distributed.comm.timeouts.connect": "300s"}


@contextmanager
def local_cluster(folder, workers=2):
    """The workers start in `folder`, where no relative path of the caller leads anywhere."""
    with (
        dask.config.set(PATIENT | {"distributed.worker.profile.enabled": False}),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            local_directory=folder,
            preload=[f"import os; os.chdir({str(folder)!r})\n"],
        ) as cluster,
    ):
        yield cluster
