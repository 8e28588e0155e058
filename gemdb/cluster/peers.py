"""What runs on a worker: a Dask task, and the calls that it makes to shards on other workers.

Those calls go straight from worker to worker. A search makes several rounds of them, and as Dask
tasks they would all queue at the one scheduler.
"""

import asyncio
import pickle
import random
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from distributed import Worker, get_worker, secede
from distributed.protocol import to_serialize
from distributed.protocol.pickle import dumps

from gemdb.cluster.disks import open_shard
from gemdb.common.threads import cores, map_threads
from gemdb.errors import Error, InputError

T = TypeVar("T")
Requests = Mapping[int, tuple[Any, ...]]  # The arguments for each shard that is asked.


class Route(NamedTuple):
    """A worker, and the path by which it reaches a shard."""

    worker: str
    path: Path


class LostError(Error):
    """A worker, or its shard, went away during a call. The call can be tried again."""

    def __init__(self, worker: str):
        super().__init__(worker)
        self.worker = worker


class Peers(NamedTuple):
    """The route to each shard, for a task that runs on some worker."""

    routes: dict[int, Route]
    readonly: bool

    @classmethod
    def near(cls, worker: str, choices: Mapping[int, list[Route]], readonly: bool) -> "Peers":
        """Choose among each shard's routes: `worker` itself if it can, or else any at random."""
        routes = {
            shard: random.choice([route for route in routes if route.worker == worker] or routes)
            for shard, routes in choices.items()
        }
        return cls(routes, readonly)

    def ask(self, function: Callable[..., T], requests: Requests) -> dict[int, T]:
        """By shard, the result of `function(shard, *requests[shard])`. All run at once."""
        here = get_worker()
        by_worker: dict[str, dict[int, tuple[Path, tuple[Any, ...]]]] = {}
        for shard, arguments in requests.items():
            worker, path = self.routes[shard]
            by_worker.setdefault(worker, {})[shard] = path, arguments
        own = by_worker.pop(here.address, {})
        replies = [
            _send(here, worker, pack(_serve, worker, function, self.readonly, calls))
            for worker, calls in by_worker.items()
        ]
        try:
            results = _serve(here.address, function, self.readonly, own)
        finally:
            wait(replies)
        for reply in replies:
            results.update(unpack(reply.result()))
        return {shard: results[shard] for shard in requests}


def pack(function: Callable[..., Any], *arguments: Any) -> bytes:
    """A call as bytes, which Dask neither searches for futures nor writes to its logs."""
    try:
        return dumps((function, arguments))
    except Exception as error:
        raise InputError(f"an argument cannot be sent to the workers: {error}") from None


def unpack(reply: bytes) -> Any:
    """The result in a worker's reply. If the call raised a `gemdb.Error`, that is raised here."""
    result, error = pickle.loads(reply)
    if error is not None:
        raise error
    return result


def gemdb_task(call: bytes) -> bytes:
    """Run a call made by `pack`, and return the reply. This is gemdb's only kind of Dask task.

    It leaves the worker's thread pool, so that queries need not wait behind a long write.
    """
    worker = get_worker()
    worker.handlers["gemdb"] = _handle
    secede()
    return _answer(call)


def _answer(call: bytes) -> bytes:
    try:
        function, arguments = pickle.loads(call)
        return dumps((function(*arguments), None))
    except Error as error:
        return dumps((None, error))


async def _handle(call: bytes) -> Any:
    return to_serialize(await asyncio.to_thread(_answer, call))


def _send(here: Worker, worker: str, call: bytes) -> Future[bytes]:
    async def send() -> bytes:
        with suppress(OSError):
            # A new worker at the old address has no handler yet, and answers None.
            if reply := await here.rpc(worker).gemdb(call=call):
                return reply
        raise LostError(worker)

    return asyncio.run_coroutine_threadsafe(send(), here.loop.asyncio_loop)  # type: ignore[attr-defined]


def _serve(
    worker: str,
    function: Callable[..., T],
    readonly: bool,
    calls: dict[int, tuple[Path, tuple[Any, ...]]],
) -> dict[int, T]:
    def call(shard: int) -> T:
        path, arguments = calls[shard]
        if not path.is_dir():
            raise LostError(worker)
        return function(open_shard(path, readonly), *arguments)

    return dict(zip(calls, map_threads(call, list(calls), cores()), strict=True))
