"""Run kernels on several cores. They release the GIL, so threads are enough."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each `process`, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="gemdb")


def map_threads(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> list[Result]:
    """`map` on up to `threads` threads, this one among them.

    No call is still running when it returns or raises, so `function` may read mapped pages.
    """
    if threads == 1 or len(items) < 2:
        return [function(item) for item in items]
    results: dict[int, Result] = {}
    pending = list(range(len(items)))[::-1]

    def work() -> None:
        while True:
            try:
                position = pending.pop()
            except IndexError:
                return
            results[position] = function(items[position])

    others: list[Future[None]] = []
    try:
        with suppress(RuntimeError):  # Once the main thread has ended, a pool takes no work.
            for _ in range(min(threads, len(items)) - 1):
                others.append(_pool(os.getpid()).submit(work))
        work()
        for other in others:
            if not other.cancel():
                other.result()
    finally:
        pending.clear()
        wait([other for other in others if not other.cancel()])
    return [results[position] for position in range(len(items))]
