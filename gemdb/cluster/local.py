"""A cluster on this machine, for callers who bring none.

A child process runs the cluster until its standard input closes. So the cluster ends with its
caller, even one that is killed, and the caller's script needs no `if __name__ == "__main__"`.
"""

import logging
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import dask
from distributed import Client, LocalCluster

from gemdb.common.system import BEYOND_CTRL_C
from gemdb.errors import ShardError, require

LOOPBACK = "127.0.0.1"
# Turn off Dask's web pages, and its timers, which would take a twentieth of each core.
QUIET = {
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.tick.interval": "500ms",
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
}
# Dask sets malloc to free memory at once, and a search then loses a third of its time to page
# faults. These settings make malloc keep it.
KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(256 << 20), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}


@contextmanager
def local_client(workers: int) -> Iterator[Client]:
    """A client of a new cluster with this many `workers`, which ends with the `with` block.

    Whoever reaches a scheduler can run code there, so even on loopback it has a throwaway TLS key.
    """
    require("cryptography", extra="cluster")
    command = [sys.executable, "-P", "-m", __name__, str(workers)]
    environment = {
        **KEEP_MEMORY,
        **os.environ,
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
    }
    pipe = subprocess.PIPE
    # Ctrl-C is kept from the cluster, so that writes under way can finish.
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, env=environment, **BEYOND_CTRL_C
    ) as child:
        assert child.stdout is not None
        try:
            address, security = pickle.load(child.stdout)
        except EOFError:
            raise ShardError("the local Dask cluster did not start; see its log above") from None
        with Client(address, security=security, set_as_default=False) as client:
            yield client


def _run_cluster(workers: int) -> None:
    """Run a cluster until standard input is closed."""
    caller = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    # On Windows, a worker that inherits a pipe which is being read hangs as it starts.
    lifeline = os.fdopen(os.dup(sys.stdin.fileno()), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    dask.config.set(QUIET)
    with LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=True,
        host=LOOPBACK,
        security=True,
        scheduler_kwargs={"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"},
        dashboard_address=None,
        memory_limit=0,  # Dask counts a shard's mapped pages, which the system takes back itself.
        silence_logs=logging.CRITICAL,
    ) as cluster:
        with caller:
            pickle.dump((cluster.scheduler_address, cluster.security), caller)
        lifeline.read()


if __name__ == "__main__":
    _run_cluster(int(sys.argv[1]))
