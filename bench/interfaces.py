"""An operation to time, and the ways to call it: in Python, as a command and over HTTP."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import httpx

import gemdb
from bench.commands import python
from bench.server import serving

Call = Callable[[], object]


class Timed(NamedTuple):
    """One thing to do, by each interface that has it.

    With `once`, the first call is timed. Otherwise an untimed call goes before the repeated ones.
    """

    name: str
    python: Call | None = None
    command: Call | None = None
    http: Call | None = None
    once: bool = False


def command(*arguments: Any) -> Call:
    return partial(python, "-m", "gemdb", *arguments)


@contextmanager
def requests_to(path: Path, *options: Any) -> Iterator[Callable[..., Call]]:
    """Serve a database. What is yielded takes "METHOD route" and httpx's options, for a call."""
    with serving(path, *options) as server:
        address = f"http://127.0.0.1:{server.port}/api/"
        with httpx.Client(base_url=address, timeout=None, trust_env=False) as client:
            yield (
                lambda line, **sent: (
                    lambda: client.request(*line.split(), **sent).raise_for_status()
                )
            )


def upkeep(db: gemdb.Database | gemdb.SeriesDatabase, folder: Path) -> Iterator[Timed]:
    yield Timed("`check`", db.check, once=True)
    yield Timed("`inspect`", partial(gemdb.inspect, db), once=True)
    yield Timed("`backup`", partial(db.backup, folder / "backup"), once=True)
    yield Timed("`compact`", db.compact, once=True)
