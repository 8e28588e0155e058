"""What this process's threads are doing with a database, so that it can be closed or remapped.

Ctrl-C can strike between any two steps, even in a `finally`. So a call is listed only by a weak
reference, and one that an interrupt cuts short leaves the list when its frames are freed.
"""

import pickle
import signal
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import islice
from traceback import walk_tb
from typing import IO, Generic, TypeVar

from gemdb.common.system import POLL_SECONDS, wait_until
from gemdb.errors import Error, StorageError

T = TypeVar("T")

# A pause lets new calls through after this long, in case a running call is waiting for one of them.
FIRST_PAUSE_SECONDS = 0.5
ITEMS_AT_ONCE = 32  # A loop reads this many items in one call.


class Call:
    """A call in progress in one `thread`. Its `subject` is the handle or snapshot that it uses."""

    def __init__(self, subject: object, writes: bool):
        self.subject = subject
        self.writes = writes
        self.thread = threading.get_ident()
        #: The transaction in which it writes, once that has begun.
        self.transaction: object = None


class Calls:
    """The calls of some kind that are in progress, oldest first."""

    def __init__(self) -> None:
        self._running: dict[weakref.ref[Call], None] = {}
        self._gate = threading.RLock()

    def __iter__(self) -> Iterator[Call]:
        return iter([call for reference in self._running.copy() if (call := reference())])

    def __bool__(self) -> bool:
        return bool(self._running)

    def in_this_thread(self) -> list[Call]:
        free_interrupted_frames()
        if not self._running:
            return []
        thread = threading.get_ident()
        return [call for call in self if call.thread == thread]

    def begin(self, subject: object = None, *, writes: bool = False) -> Call:
        """List a call, until it is passed to `end` or freed. It waits for a pause to end."""
        call = Call(subject, writes)
        with nullcontext() if self.in_this_thread() else self._gate:
            self._running[weakref.ref(call, self._forget)] = None
        return call

    def end(self, call: Call) -> None:
        self._forget(weakref.ref(call))

    def _forget(self, reference: weakref.ref[Call]) -> None:
        self._running.pop(reference, None)

    def wait_for(self, subject: object) -> None:
        """Wait until no call uses `subject`."""
        wait_until(lambda: all(call.subject is not subject for call in self), float("inf"))

    @contextmanager
    def paused(self, seconds: float, is_needed: Callable[[], bool]) -> Iterator[bool]:
        """Hold off new calls, and wait for the running ones while the pause `is_needed`.

        It yields True once they have ended. If they haven't after so many `seconds`, or if one of
        them is this thread's own, it yields False and holds off nothing.
        """

        def is_over() -> bool:
            free_interrupted_frames()
            return not self or not is_needed()

        deadline, attempt = time.monotonic() + seconds, FIRST_PAUSE_SECONDS
        while not self.in_this_thread() and (left := deadline - time.monotonic()) > 0:
            with self._gate:
                if wait_until(is_over, min(attempt, left)):
                    yield True
                    return
            time.sleep(POLL_SECONDS)
            attempt *= 2
        yield False


class Loop(Generic[T]):
    """An unfinished iteration over the `items` of a snapshot. `end_snapshot` closes the snapshot.

    A user may leave a loop half done for any time. So whatever must replace the map or the data
    file doesn't wait for a loop to end, but calls its `set_aside`.
    """

    def __init__(self, items: Iterator[T], end_snapshot: Callable[[], None]):
        self._items = items
        self._end_snapshot = end_snapshot
        self._aside: IO[bytes] | None = None
        self._failure: Error | None = None
        self._closing = threading.RLock()

    def next_batch(self) -> list[T]:
        """The next few items, or none at the end."""
        if self._aside is None:
            return list(islice(self._items, ITEMS_AT_ONCE))
        with suppress(EOFError, pickle.UnpicklingError):  # A full disk cuts the file short.
            return pickle.load(self._aside)
        if self._failure:
            raise self._failure
        return []

    def set_aside(self) -> None:
        """Read the remaining items into a temporary file, and go on without the snapshot."""
        with self._closing:
            if self._aside is not None:
                return
            aside = tempfile.TemporaryFile()  # noqa: SIM115 (`close` closes it)
            self._failure = StorageError("the loop was cut short while its database was rewritten")
            try:
                while batch := self.next_batch():
                    pickle.dump(batch, aside)
                self._failure = None
            except Error as error:
                self._failure = error.with_traceback(None)
            finally:
                self._aside = aside
                self._end_snapshot()
                aside.seek(0)

    def close(self) -> None:
        with self._closing:
            self._items = iter(())
            self._end_snapshot()
            if self._aside is not None:
                self._aside.close()
                self._aside = None


def free_interrupted_frames() -> None:
    """End the transactions that live on only in the traceback of a KeyboardInterrupt.

    One that strikes just as a `with` block begins or ends skips the block's exit. The exit runs
    when the dead frames are freed, but an `except` block or an interactive session keeps them.
    """
    for error in (sys.exception(), getattr(sys, "last_value", None)):
        if isinstance(error, KeyboardInterrupt):
            for frame, _ in walk_tb(error.__traceback__):
                if frame.f_globals.get("__name__", "").startswith(("contextlib", "gemdb.storage")):
                    with suppress(RuntimeError):  # It is still running.
                        frame.clear()


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C until the end of a short block."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    pending: list[int] = []
    try:
        signal.signal(signal.SIGINT, lambda number, _: pending.append(number))
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pending:
            handler(signal.SIGINT, None)
