import multiprocessing.connection
import os
import pickle
import traceback

import cloudpickle
import pytest

from tools.kinds import KINDS

SEEDS = {key: key + 100 for key in range(30)}
CHILD_SECONDS = 300

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows has no fork")


@pytest.fixture(params=[kind.name for kind in KINDS])
def kind(request):
    return next(kind for kind in KINDS if kind.name == request.param)


@pytest.fixture
def path(kind, tmp_path):
    """A closed database that holds `SEEDS`. Its kernels are loaded, for forked children too."""
    path = tmp_path / "a folder" / "база 歌.gem"
    with kind.open(path) as db:
        kind.put(db, SEEDS)
        kind.nearest(db, 0, 1)
    return path


@pytest.fixture
def db(kind, path):
    with kind.open(path) as db:
        yield db


class Child:
    """Runs a function in a process of its own, which is forked if the system can do that."""

    def __init__(self, function):
        forks = hasattr(os, "fork")
        processes = multiprocessing.get_context("fork" if forks else "spawn")
        self._pipe, theirs = processes.Pipe(duplex=False)
        job = function if forks else cloudpickle.dumps(function)
        self._process = processes.Process(target=_report, args=(job, theirs), daemon=True)
        self._process.start()
        theirs.close()

    def result(self):
        if not multiprocessing.connection.wait([self._pipe], CHILD_SECONDS):
            self._process.kill()
        try:
            succeeded, value = self._pipe.recv()
        except EOFError:
            self._process.join()
            raise AssertionError(f"the child died with {abs(self._process.exitcode)}") from None
        self._process.join()
        assert succeeded, value
        return value


def _report(job, pipe):
    try:
        pipe.send((True, (job if callable(job) else pickle.loads(job))()))
    except BaseException:
        pipe.send((False, traceback.format_exc()))


def die(*_):
    """End this process without a chance to tidy up. `Child` then says "died with 9"."""
    os.kill(os.getpid(), 9)


def files_in(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}
