import json
import shutil
from pathlib import Path

import numpy as np
import psutil
import pytest

import gemdb
from gemdb.cli import main
from gemdb.cluster.disks import DiskSurvey
from gemdb.cluster.manifest import ShardLayout
from gemdb.cluster.shards import Placement
from tests.conftest import needs_modes


def test_ids_spread_evenly_and_always_the_same_way():
    layout = ShardLayout("token", 8)
    for step in (1, 8, 1000, 1 << 32):
        assert np.bincount(layout.series_shards(np.arange(8000) * step)).min() > 900
    assert np.bincount([layout.shard_of(f"book#{n}") for n in range(8000)]).min() > 900
    assert layout.series_shards(np.arange(4)).tolist() == [0, 4, 1, 6]


def test_shared_shards_are_divided_among_workers_and_spare_workers_help():
    def served(workers, shards):
        found = {shard: Path(f"/shared/{shard}") for shard in range(shards)}
        routes = Placement.of({name: DiskSurvey(name, found, None) for name in workers}).routes
        return ["".join(route.worker for route in routes[shard]) for shard in range(shards)]

    assert served("ab", 4) == ["a", "b", "a", "b"]
    assert served("abcd", 2) == ["ac", "bd"]


def test_a_backup_on_shared_storage_is_served_by_whichever_worker_is_left(
    pair, client, machines, tmp_path
):
    one, many = pair
    many.backup(tmp_path / "copy")
    with pytest.raises(gemdb.InputError, match="already exists"):
        many.backup(tmp_path / "copy")
    with gemdb.cluster.open(tmp_path / "copy", client=client, readonly=True, wait=0) as copy:
        assert {shard.path.parent for shard in copy.shards()} == {tmp_path / "copy"}
        assert len({shard.worker for shard in copy.shards()}) == 2
        psutil.Process(machines.pid_of(copy.shards()[0])).kill()
        assert list(copy) == list(one)
        with pytest.raises(gemdb.StorageError, match="readonly=True"):
            copy.remove(next(iter(one)).id)


def test_a_backup_has_the_kept_hums(client, tmp_path):
    with gemdb.cluster.open(tmp_path / "many", shards=1, client=client) as db:
        id = gemdb.KeptHums.beside(db.path).keep(b"la", "hum.wav", song="ode", singer="").id
        db.backup(tmp_path / "copy")
    assert gemdb.KeptHums.beside(tmp_path / "copy").recording(id).read_bytes() == b"la"


@needs_modes
@pytest.mark.parametrize("private", [".", "data.mdb"])
def test_shards_and_their_backup_are_no_more_open_than_their_source(client, tmp_path, private):
    gemdb.open(tmp_path / "one").close()
    (tmp_path / "one" / private).chmod(0o700)
    with gemdb.cluster.split(tmp_path / "one", tmp_path / "many", shards=1, client=client) as db:
        db.backup(tmp_path / "copy")
        folders = (db.path, db.shards()[0].path, tmp_path / "copy")
    assert [folder.stat().st_mode & 0o77 for folder in folders] == [0, 0, 0]


def test_a_shard_with_two_copies_is_not_written(client, machines, songs, tmp_path):
    with gemdb.cluster.open(tmp_path / "many", shards=1, client=client) as db:
        [shard] = db.shards()
    [other] = set(machines.folders) - {shard.path.parent}
    shutil.copytree(shard.path, other / shard.path.name)
    with gemdb.cluster.open(tmp_path / "many", client=client) as db:
        assert len(db) == 0
        with pytest.raises(gemdb.StorageError, match="a change would reach only one"):
            db.add(songs[0])


def test_mistakes_in_opening_say_what_to_do(pair, client, tmp_path):
    one, many = pair
    (tmp_path / "junk").mkdir()
    (tmp_path / "junk" / "manifest.json").write_text('{"name": "a web app"}')
    for path, options, message in [
        (tmp_path / "new", {}, "pass shards=N"),
        (tmp_path / "new", {"shards": 0}, "1 or more"),
        (tmp_path / "new", {"shards": 2, "readonly": True}, "check the path"),
        (tmp_path / "new", {"shards": 2, "client": 5}, "Dask Client"),
        (tmp_path / "junk", {"shards": 2}, "not gemdb's"),
        (one.path, {"shards": 2}, "gemdb.cluster.split"),
        (many.path, {"shards": 4}, r"db.reshard\(4\)"),
    ]:
        with pytest.raises(gemdb.Error, match=message):
            gemdb.cluster.open(path, **{"client": client, **options})
    assert not (tmp_path / "new").exists()
    closed = gemdb.cluster.open(many.path, client=client)
    closed.close()
    with pytest.raises(gemdb.ClosedError):
        len(closed)
    assert client.status == "running"


def test_a_local_cluster_keeps_to_loopback_and_ends_with_its_handle(tmp_path):
    before = set(psutil.Process().children(recursive=True))
    with gemdb.cluster.open(tmp_path / "local", shards=1) as db:
        started = set(psutil.Process().children(recursive=True)) - before
        sockets = [each for process in started for each in process.net_connections()]
        assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
        [shard] = db.shards()
        assert shard.worker.startswith("tls://") and shard.path.parent == db.path
    assert psutil.wait_procs(started, timeout=10)[1] == []


def test_commands_take_a_sharded_folder_and_a_scheduler(pair, client, tmp_path, capsys):
    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as stopped:
            main([*map(str, arguments), "--scheduler", client.scheduler.address])
        assert (stopped.value.code or 0) == code
        return capsys.readouterr().out.splitlines()

    path = tmp_path / "many"
    assert len(run("shard", path, "--shards", 2, "--from", pair[0].path, "--json")) == 2
    (tmp_path / "air.abc").write_text("X:1\nK:C\nCDEF GABc|cBAG FEDC|\n")
    assert run("add", path, tmp_path / "air.abc") == ["1 added, 0 updated, 0 skipped"]
    run("remove", path, "greensleeves")
    assert len(run("shard", path, "--shards", 1, "--json")) == 1
    assert len(run("list", path, "--json")) == len(pair[0])
    [line] = run("search", path, "E4 E4 F4 G4 G4 F4 E4 D4 C4 C4 D4 E4 E4 D4 D4", "--json")
    assert json.loads(line)["matches"][0]["title"] == pair[0]["ode-to-joy"].title
    run("compact", path)
    assert run("check", path) == ["No damage found."]
    run("list", pair[0].path, code=1)
