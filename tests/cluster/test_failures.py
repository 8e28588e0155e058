"""Workers are killed for real, with SIGKILL, while they hold a call."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
import psutil
import pytest

import gemdb
from gemdb.audio.simulate import simulate_track
from gemdb.cluster import entries, series
from gemdb.cluster.connection import Connection
from gemdb.cluster.searching import joined
from gemdb.cluster.workers import Workers


@pytest.fixture
def db(client, tmp_path):
    with gemdb.cluster.open(tmp_path / "many", shards=2, client=client, wait=60) as db:
        yield db


@contextmanager
def unplugged(shard):
    """As if the shard's disk were gone."""
    aside = shard.path.rename(shard.path.with_name("aside"))
    try:
        yield
    finally:
        aside.rename(shard.path)


def dying_after(function, marker):
    """`function` for a worker, which the first time dies before it can tell that it is done."""

    def call(*arguments):
        result = function(*arguments)
        with suppress(FileExistsError):
            marker.touch(exist_ok=False)
            psutil.Process().kill()
        return result

    return call


def test_an_add_outlives_a_worker_that_dies_after_its_commit(db, songs, tmp_path, monkeypatch):
    write = entries.write
    monkeypatch.setattr(entries, "write", dying_after(by_name(write), tmp_path / "died"))
    assert db.add(songs).added == [song.id for song in songs]
    assert (tmp_path / "died").exists()
    assert list(db) == songs


def by_name(function):
    """What is pickled is then the worker's own function, not the one that is patched here."""
    module, name = function.__module__, function.__name__
    return lambda *arguments: getattr(__import__(module, fromlist=[name]), name)(*arguments)


def test_a_query_outlives_a_worker_that_dies_under_it(pair, machines, songs):
    one, many = pair
    hum = simulate_track(songs[8].melody, seed=1)
    pid = machines.pid_of(many.shards()[0])
    with ThreadPoolExecutor(1) as pool:
        psutil.Process(pid).suspend()
        try:
            answer = pool.submit(many.search, hum, page_budget=None)
            while not any(machines.client.processing().values()):
                time.sleep(0.01)
            assert not answer.done()
        finally:
            psutil.Process(pid).kill()
        assert answer.result() == one.search(hum, page_budget=None)
    assert machines.pid_of(many.shards()[0]) != pid


def test_a_shard_out_of_reach_is_named_and_no_part_passes_for_the_whole(pair, client, songs):
    shard = pair[1].shards()[2]
    with gemdb.cluster.open(pair[1].path, client=client, wait=0) as db:
        assert len(db) == len(pair[0])
        with unplugged(shard):
            for call in (len, list, lambda db: db.search(songs[0].melody), lambda db: db.check()):
                with pytest.raises(gemdb.ShardError, match=rf"shard 2 \({shard.path.name}\)"):
                    call(db)
        assert len(db) == len(pair[0])


def test_a_shard_that_came_back_is_found_without_waiting(pair, client):
    shard = pair[1].shards()[2]
    with gemdb.cluster.open(pair[1].path, client=client, wait=0) as db:
        shards = db._connection.shards()
        with unplugged(shard):
            shards._placement = None
            assert 2 not in shards.placement([0]).routes
        assert len(db) == len(pair[0])


def failing_on_shard_one(monkeypatch):
    """Let writes reach shard 0 alone."""
    call = Workers.call

    def fail(workers, worker, function, *arguments, **options):
        if arguments[1:2] in [(entries.write,), (series._call,)] and list(arguments[2]) == [1]:
            raise gemdb.ShardError("shard 1 is away")
        return call(workers, worker, function, *arguments, **options)

    monkeypatch.setattr(Workers, "call", fail)


def test_an_add_that_failed_half_way_adds_once_when_repeated(db, songs, tmp_path, monkeypatch):
    book = tmp_path / "book.abc"
    tunes = [f"X:{number}\nT:Air {number}\nK:C\nCDEF GABc|cBAG FEDC|\n\n" for number in range(1, 9)]
    book.write_text("".join(tunes[:6]))
    db.add(book)
    book.write_text("".join(tunes[1:]).replace("CDEF", "EDCF"))
    with monkeypatch.context() as patch:
        failing_on_shard_one(patch)
        with pytest.raises(gemdb.ShardError):
            db.add([book, *songs[:20]])
    assert 7 < len(db) < 27
    db.add([book, *songs[:20]])
    with gemdb.open(tmp_path / "one") as one:
        one.add([book, *songs[:20]])
        assert {song.id: song for song in db} == {song.id: song for song in one}
    with pytest.raises(gemdb.InputError, match="is taken"):
        db.add(songs[:20])


def test_series_that_failed_half_way_add_once_when_repeated(client, tmp_path, monkeypatch):
    rows = np.random.default_rng(0).normal(size=(40, 24))
    settings = {"length": 24, "radius": 3, "normalize": "z"}
    with gemdb.cluster.open_series(tmp_path / "s", shards=2, client=client, **settings) as db:
        with monkeypatch.context() as patch:
            failing_on_shard_one(patch)
            with pytest.raises(gemdb.ShardError):
                db.add(rows)
        assert db.add(rows).tolist() == list(db) == list(range(40))


def test_an_interrupted_reshard_loses_nothing_and_leaves_nothing(db, machines, songs, monkeypatch):
    def folders():
        return {path for folder in machines.folders for path in folder.iterdir()}

    db.add(songs)
    before, old = folders(), {shard.path for shard in db.shards()}
    with monkeypatch.context() as patch:
        failing_on_shard_one(patch)
        patch.setattr(Connection, "delete_abandoned", lambda *_: None)  # As if the caller had died.
        with pytest.raises(gemdb.ShardError):
            db.reshard(5)
    assert len(folders() - before) == 5
    assert len(db.shards()) == 2 and list(db) == songs
    with gemdb.cluster.open(db.path, client=machines.client) as other:
        reading = iter(other)
        assert len(other) == len(songs)
        db.reshard(3)
        assert list(reading) == songs
    assert folders() == before - old | {shard.path for shard in db.shards()}
    assert len(db.shards()) == 3


def test_a_query_starts_again_when_its_song_is_removed_between_stages(db, songs):
    db.add(songs[:4])
    seen = []

    def stages(snapshot):
        owners = snapshot.owners()
        if not seen:
            db.remove(songs[0].id)
        seen.append(len(owners))
        return len(snapshot.lines(owners).bounds) - 1

    shards = db._connection.shards()
    assert joined(shards, shards.layout, stages) == 3
    assert seen == [4, 3]
