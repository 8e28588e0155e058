"""Ctrl-C is delivered at each step of a call in turn, and the handle must work on."""

import signal
import sys
from contextlib import closing
from itertools import count

import pytest

from gemdb.storage import Store
from tests.conftest import WINDOWS

STEPS_APART = {"read": 1, "loop": 3, "write": 3, "compact": 11}  # With 1, it takes a minute.
SPARSENESS = 7 if WINDOWS else 1  # Wine is slow to open and close files.


def read(store):
    with store.read() as transaction:
        return transaction.table("t").get(0)


def loop(store):
    return list(store.stream(lambda transaction: transaction.table("t").items()))


def write(store, value=0):
    with store.write() as transaction, store.write() as nested:
        nested.table("t").put(0, value)
        assert transaction is not nested


def compact(store):
    store.compact(lambda transaction: transaction.table("t").put(1, 1))


def interrupt(call, store, step):
    """Send SIGINT at one of the points where Python looks for it. Return what `call` raises."""
    steps = count()

    def profile(frame, event, _):
        module = frame.f_globals.get("__name__", "")
        is_ours = module.startswith(("gemdb", "contextlib")) and module != "gemdb.storage.tree"
        if is_ours and event in ("call", "c_return") and next(steps) == step:
            sys.setprofile(None)
            signal.raise_signal(signal.SIGINT)

    try:
        sys.setprofile(profile)
        call(store)
    except KeyboardInterrupt as error:
        return error
    finally:
        sys.setprofile(None)
    return "swallowed" if next(steps) > step else None


# Python ignores an interrupt that strikes in a finalizer.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("call", [read, loop, write, compact])
def test_an_interrupt_leaves_the_handle_whole(call, tmp_path, monkeypatch):
    monkeypatch.setattr("gemdb.storage.environment.IDLE_WAIT_SECONDS", 1)
    monkeypatch.setattr("gemdb.common.system.sync", lambda path: None)
    with closing(Store(tmp_path, "songs", create=dict)) as store:
        for step in count(0, SPARSENESS * STEPS_APART[call.__name__]):
            if (error := interrupt(call, store, step)) is None:
                break
            # As an interactive session does, keep the traceback.
            monkeypatch.setattr(sys, "last_value", error, raising=False)
            write(store, step)
            store._environment.rewrite()
            assert read(store) == step
        assert step > 20
        compact(store)
