"""A cluster's workers, as the caller sees them: which are alive, and calls to one or to all."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from threading import Lock
from typing import Any, TypeVar

import dask
from distributed import Client, KilledWorker

from gemdb.cluster.local import local_client
from gemdb.cluster.peers import LostError, gemdb_task, pack, unpack
from gemdb.errors import InputError, ShardError

T = TypeVar("T")
Item = TypeVar("Item")

POLL_SECONDS = 0.5  # How old the list of workers may be, and so how soon a death is noticed.
CONNECT_SECONDS = 10
# Tasks pass through the scheduler's memory, so a file larger than this is parsed by the caller,
# and series are sent in parts of about this size.
SENT_BYTES = 64 << 20
MOST_AT_ONCE = 256  # Threads of the caller, each of which only waits for a worker.
# Dask warns of large tasks, but songs and series have no other way to reach their shards.
LARGE_TASKS = {"distributed.admin.large-graph-warning-threshold": "1 TB"}

_submitting = Lock()  # Dask's configuration is global.


class Workers:
    """The workers of a Dask `client`, or of the scheduler whose address that is.

    Without a client, a cluster of `local_workers` processes is started on this machine.
    """

    def __init__(self, client: Client | str | None, local_workers: int):
        self._owned = ExitStack()
        self.is_local = client is None
        if client is None:
            client = self._owned.enter_context(local_client(local_workers))
        elif isinstance(client, str):
            client = self._owned.enter_context(_connect(client))
        elif not isinstance(client, Client) or client.asynchronous:
            raise InputError(
                f"client must be a blocking Dask Client or a scheduler's address, not {client!r}"
            )
        self._client: Any = client
        self._lock = Lock()
        self._living: dict[str, int] = {}
        self._polled_at = -POLL_SECONDS
        self._load: Counter[str] = Counter()

    def close(self) -> None:
        """End what this object started. A client that was given stays open."""
        self._owned.close()

    def living(self) -> dict[str, int]:
        """Each living worker's address, and its number of threads."""
        if time.monotonic() > self._polled_at + POLL_SECONDS:
            try:
                if self._client.status != "running":
                    raise OSError(f"the client is {self._client.status}")
                threads = self._client.nthreads()
            except (OSError, RuntimeError, CancelledError) as error:
                raise ShardError(f"the Dask scheduler cannot be reached: {error}") from None
            self._polled_at, self._living = time.monotonic(), dict(sorted(threads.items()))
        return self._living

    def take(self, workers: Iterable[str]) -> str:
        """The least busy of `workers`, which counts as busier until it is given back."""
        threads = self.living()
        with self._lock:
            worker = min(workers, key=lambda worker: self._load[worker] / threads.get(worker, 1))
            self._load[worker] += 1
        return worker

    def give_back(self, worker: str) -> None:
        """Count the call for which `take` chose this worker as ended."""
        with self._lock:
            self._load[worker] -= 1

    def call(
        self,
        worker: str,
        function: Callable[..., T],
        *arguments: object,
        others: Collection[str] = (),
    ) -> T:
        """The result of `function(*arguments)` on the `worker` with that address.

        Raises `LostError` if it dies, or one of the `others` that the function relies on does.
        Dask would wait for ever for a task whose worker is gone, so the workers are polled.
        """
        call = pack(function, *arguments)
        executor = self._client.get_executor(workers=[worker], pure=False)
        try:
            with _submitting, dask.config.set(LARGE_TASKS):
                future = executor.submit(gemdb_task, call)
            while not wait([future], POLL_SECONDS).done:
                if gone := {worker, *others} - self.living().keys():
                    future.cancel()
                    raise LostError(gone.pop())
            reply = future.result()
        except (KilledWorker, CancelledError):
            raise LostError(worker) from None
        except (LostError, ShardError):
            raise
        except Exception as error:
            raise ShardError(
                f"a task on the worker {worker} failed: {error!r}. Check that it has the same "
                "release of gemdb as the caller"
            ) from error
        return unpack(reply)

    def call_all(self, function: Callable[..., T], *arguments: object) -> dict[str, T]:
        """By worker, the result of `function(*arguments)`. One that dies is left out."""
        results = {}

        def call(worker: str) -> None:
            with suppress(LostError):
                results[worker] = self.call(worker, function, *arguments)

        at_once(call, list(self.living()))
        return dict(sorted(results.items()))


def at_once(function: Callable[[Item], T], items: list[Item], most: int = MOST_AT_ONCE) -> list[T]:
    """Return `function(item)` for each item, from up to `most` threads that wait for workers.

    No call is still running when this returns or raises.
    """
    if len(items) == 1:
        return [function(items[0])]
    with ThreadPoolExecutor(most) as pool:
        return list(pool.map(function, items))


def _connect(address: str) -> Client:
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise ShardError(f"no Dask scheduler answers at {address}: {error}") from None
