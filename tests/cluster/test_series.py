import numpy as np
import pytest

import gemdb
from gemdb.cli import main

SETTINGS = {"length": 24, "radius": 3, "normalize": "z"}


def walks(count, seed=0, length=24):
    return np.random.default_rng(seed).normal(size=(count, length)).cumsum(axis=1)


def assert_same(found, expected):
    assert np.array_equal(found.ids, expected.ids)
    assert np.array_equal(found.distances, expected.distances)


@pytest.fixture
def both(client, tmp_path):
    """The same series, each of them twice, in one database and in three shards."""
    with (
        gemdb.open_series(tmp_path / "one", **SETTINGS) as one,
        gemdb.cluster.open_series(tmp_path / "many", shards=3, client=client, **SETTINGS) as many,
    ):
        for db in (one, many):
            assert db.add(walks(300)).tolist() == list(range(300))
            db.add(walks(300), ids=np.arange(300)[::-1] * 3000 + 1000)
        yield one, many


def test_knn_and_within_equal_one_database(both):
    one, many = both
    queries = walks(5, seed=1)
    for query in (queries[0], queries, queries[:0]):
        for k, options in [(1, {}), (7, {"radius": 1}), (9999, {"exclude": range(200)})]:
            assert_same(many.knn(query, k, **options), one.knn(query, k, **options))
    distance = one.knn(queries[0], 20).distances[-1]
    assert_same(many.within(queries[0], distance), one.within(queries[0], distance))
    for found, expected in zip(*(db.within(queries, distance) for db in both), strict=True):
        assert_same(found, expected)


def test_channels_offsets_and_own_exclusions_survive_resharding(client, tmp_path):
    series = 1e9 + walks(120, length=48).reshape(120, 24, 2)
    settings = {**SETTINGS, "channels": 2}
    with (
        gemdb.open_series(tmp_path / "one", **settings) as one,
        gemdb.cluster.open_series(tmp_path / "many", shards=3, client=client, **settings) as many,
    ):
        for db in (one, many):
            db.add(series)
            db.recordings.add("take", series[0])
            db.recordings.append("take", series[1])
        many.reshard(2)
        assert (many[7] == series[7]).all()
        assert (many.recordings["take"] == series[:2].reshape(48, 2)).all()
        assert many.recordings.knn(series[1, 2:20], 1).offsets.tolist() == [26]
        options = {"radius": None, "exclude": [range(60), range(40, 120)]}
        for k in (3, 200):
            assert_same(many.knn(series[:2], k, **options), one.knn(series[:2], k, **options))


def test_ids_and_rows_behave_as_in_one_database(both):
    one, many = both
    for db in both:
        db.remove([3, 898_000])
        db.add(walks(1, seed=2)[0], ids=4, replace=True)
        assert db.add(walks(2, seed=3)).tolist() == [898_001, 898_002]
        with pytest.raises(gemdb.InputError, match="the id 5 is taken"):
            db.add(walks(2), ids=[500, 5])
        with pytest.raises(gemdb.NotFoundError, match="no series has the id 3"):
            db.remove([6, 3])
        with pytest.raises(gemdb.InputError, match="length 23, not 24"):
            db.knn(np.arange(23))
    assert list(many) == list(one) and len(many) == 600
    assert np.array_equal(many[4], one[4])
    assert 6 in many and 3 not in many and "6" not in many
    assert min(shard.size for shard in many.shards()) > 150


def test_bad_arguments_get_the_messages_of_one_database(both):
    query = walks(1)[0]
    calls = [
        lambda db: db.knn(query, radius=-1),
        lambda db: db.knn(query, threads=0),
        lambda db: db.within(query, -1),
        lambda db: db.metadata([2, 999]),
        lambda db: db[999],
        lambda db: db.recordings.read(7),
        lambda db: db.recordings.append("unknown", query),
        lambda db: db.recordings.knn(query, exclude=3),
    ]
    for call in calls:
        messages = []
        for db in both:
            with pytest.raises((gemdb.InputError, gemdb.NotFoundError)) as caught:
                call(db)
            messages.append(str(caught.value))
        assert messages[0] == messages[1]
    for report in (gemdb.inspect, gemdb.sweep):
        with pytest.raises(gemdb.InputError, match="map_shards"):
            report(both[1])


def test_resharding_keeps_series_and_never_reuses_an_id(both):
    one, many = both
    for db in both:
        db.remove(898_000)
    many.reshard(2)
    assert len(many.shards()) == 2
    assert list(many) == list(one)
    assert_same(many.knn(walks(3, seed=4), 30), one.knn(walks(3, seed=4), 30))
    assert many.add(walks(1)).tolist() == [898_001]


def test_split_keeps_series_of_other_lengths_as_they_were_given(client, tmp_path):
    rows = [walks(1, seed, length)[0] for seed, length in enumerate([10, 24, 50, 31])]
    with gemdb.open_series(tmp_path / "one", rescale=True, **SETTINGS) as one:
        one.add(rows)
        one.remove(3)
        with gemdb.cluster.split(one.path, tmp_path / "many", shards=2, client=client) as many:
            assert many.settings == one.settings
            assert [len(many[id]) for id in many] == [10, 24, 50]
            assert_same(many.knn(rows[3]), one.knn(rows[3]))
            assert many.add(rows[3]).tolist() == [4]


def test_reopening_needs_no_settings_and_refuses_others(both, client):
    path = both[1].path
    with gemdb.cluster.open_series(path, client=client) as again:
        assert (len(again), again.radius) == (600, 3)
    with pytest.raises(gemdb.InputError, match="radius=3, not 4"):
        gemdb.cluster.open_series(path, client=client, radius=4)
    with pytest.raises(gemdb.FormatError, match="gemdb.cluster.open_series"):
        gemdb.cluster.open(path, client=client)


def test_metadata_and_filters_equal_one_database_also_after_resharding(both):
    one, many = both
    for db in both:
        ids = db.add(walks(40, seed=5), metadata={"label": list("ab") * 20, "day": range(40)})
        db.set_metadata([7, ids[0], 2], [{"label": "a"}, {"label": None}, {"seen": True}])
        with pytest.raises(gemdb.NotFoundError):
            db.set_metadata([8, 999], {"label": "a"})
    many.reshard(2)
    assert many.metadata([*ids, 2, 7, 8]) == one.metadata([*ids, 2, 7, 8])
    assert many.metadata(7) == {"label": "a"}
    query = walks(1, seed=6)[0]
    for where in ({"label": "a"}, {"day": lambda day: day > 30}, {"label": "z"}):
        assert many.select(where).tolist() == one.select(where).tolist()
        assert_same(many.knn(query, 12, where=where), one.knn(query, 12, where=where))
    assert np.array_equal(many.warping_path(query, 7), one.warping_path(query, 7))


def test_recordings_equal_one_database_also_after_resharding(both):
    one, many = (db.recordings for db in both)
    long = walks(4, seed=7, length=400)
    for recordings in (one, many):
        for day, name in enumerate("hgfedcba"):
            recordings.add(name, long[day % 4], metadata={"day": day})
        recordings.add("g", long[0], replace=True)
        recordings.append("f", long[0][:100])
        recordings.set_metadata("a", {"day": 0})
        recordings.remove("c")
        with pytest.raises(gemdb.InputError, match="already a recording"):
            recordings.add("a", long[0])
        with pytest.raises(gemdb.NotFoundError):
            recordings.remove(["a", "c"])
    both[1].reshard(2)
    assert list(many) == list(one) and len(many) == 7 and "c" not in many
    assert np.array_equal(many["f"], one["f"]) and many.metadata("a") == {"day": 0}
    query = long[0][30:70]
    for options in ({}, {"where": {"day": range(3)}}, {"exclude": ["h", ("d", 0, 50)]}):
        found, expected = many.knn(query, 9, **options), one.knn(query, 9, **options)
        assert [list(column) for column in found[:3]] == [list(column) for column in expected[:3]]
    assert many.within([query], 0.01)[0].recordings == ["h", "f", "d", "g"]
    assert np.array_equal(many.warping_path(query, "e", 5), one.warping_path(query, "e", 5))


def test_commands_take_sharded_series(both, client, tmp_path, capsys):
    one, many = both
    np.save(tmp_path / "rows.npy", walks(2, seed=8))

    def run(command, db, *arguments):
        scheduler = ["--scheduler", client.scheduler.address] if db is many else []
        with pytest.raises(SystemExit) as stopped:
            main([command, str(db.path), *map(str, arguments), *scheduler])
        assert not stopped.value.code
        return capsys.readouterr().out

    for db in both:
        run("add-series", db, tmp_path / "rows.npy")
        run("remove", db, 3)
    assert list(many) == list(one) and len(many) == 601
    query = tmp_path / "rows.npy"
    assert run("knn", many, query) == run("knn", one, query)
    assert "601" in run("list", many)
