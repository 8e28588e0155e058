import os

import dask
import pytest
from distributed import Client, Nanny, Scheduler, SpecCluster

import gemdb
from gemdb import starter

LOOPBACK = "127.0.0.1"


class Machines:
    """A scheduler and two worker processes, each with a folder that the other does not use."""

    def __init__(self, client, folders):
        self.client = client
        self.folders = folders

    def pid_of(self, shard):
        return self.client.run(os.getpid, workers=[shard.worker])[shard.worker]


@pytest.fixture(scope="session")
def machines(tmp_path_factory):
    folders = [tmp_path_factory.mktemp("disk") for _ in range(2)]
    # Dask's `silence_logs` is not used: it would silence pytest's handlers for the whole session.
    common = {"host": LOOPBACK, "nthreads": 1, "memory_limit": 0}
    workers = {
        folder.name: {"cls": Nanny, "options": {**common, "env": {"GEMDB_SHARDS": str(folder)}}}
        for folder in folders
    }
    options = {"host": LOOPBACK, "dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
    with (
        # Some time after a worker dies, Dask gives its place up for good if it is absent. Tests
        # kill workers, so it might then be absent because a later test has just killed it again.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "24h"}),
        SpecCluster(workers, {"cls": Scheduler, "options": options}) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield Machines(client, folders)


@pytest.fixture
def client(machines):
    machines.client.wait_for_workers(2, timeout=60)
    return machines.client


@pytest.fixture(scope="session")
def songs():
    """The starter tunes, and some of them twice, so that there are ties across shards."""
    tunes = list(starter.songs())
    return tunes + [gemdb.Song(f"again-{n}", song.melody) for n, song in enumerate(tunes[::3])]


@pytest.fixture(scope="session")
def pair(machines, songs, tmp_path_factory):
    """The same songs in one database and in three shards, for tests that only read."""
    folder = tmp_path_factory.mktemp("pair")
    with (
        gemdb.open(folder / "one") as one,
        gemdb.cluster.open(folder / "many", shards=3, client=machines.client, wait=60) as many,
    ):
        for db in (one, many):
            db.add(songs)
            db.remove(songs[5].id)
            db.add(songs[1], replace=True)
        yield one, many
