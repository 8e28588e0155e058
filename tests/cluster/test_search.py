import numpy as np
import pytest

import gemdb
from gemdb import starter
from gemdb.audio.simulate import simulate_track
from gemdb.matching import registry
from gemdb.songs.search.queries import hear
from gemdb.songs.search.skim import hum_graph


def counted(stats):
    return [stage.name for stage in stats]


@pytest.mark.parametrize("id", ["ode-to-joy", "greensleeves", "happy-birthday"])
def test_search_without_a_budget_equals_one_database(pair, id):
    one, many = pair
    hum = simulate_track(starter.song(id).melody, seed=1)
    expected, found = (db.search(hum, 20, page_budget=None) for db in pair)
    assert found == expected
    assert found[0].song.melody == starter.song(id).melody
    assert counted(found.stats) == counted(expected.stats)
    assert many.search(hum)[0].song.melody == starter.song(id).melody


@pytest.mark.parametrize(
    "options",
    [
        {"keyword": "again"},
        {"keyword": "greensleeves"},
        {"keyword": "no such words"},
        {"where": {"title": ["greensleeves", "ode to joy"]}},
        {"where": {"id": lambda id: "green" in id}, "group": True},
        {"pipeline": "wang2006"},
        {"pipeline": "zhu2003"},
        {"pipeline": "zhu2003", "keyword": "again"},
    ],
    ids=lambda options: "-".join(options),
)
def test_keywords_and_presets_equal_one_database(pair, options):
    hum = simulate_track(starter.song("greensleeves").melody, seed=2, start=0)
    expected, found = (db.search(hum, page_budget=None, **options) for db in pair)
    assert found == expected
    assert bool(found) == (options.get("keyword") != "no such words")


@pytest.mark.parametrize("typed", ["E E F G G F E D C C D E", "*RUURDDDDRUU"])
def test_typed_queries_equal_one_database(pair, typed):
    expected, found = (db.search(typed, 30, page_budget=None) for db in pair)
    assert found == expected != []


def test_the_callers_own_measures_reach_the_workers(pair, monkeypatch):
    monkeypatch.setitem(registry.TRANSFORMS, "peak", None)  # So that it is forgotten afterwards.
    gemdb.transform("peak")(lambda series: series.max(axis=1))
    pipeline = gemdb.parse_pipeline("rank,no_peak_ratio_abs,5")
    expected, found = (db.search("C E G C5 G E C", pipeline=pipeline) for db in pair)
    assert found == expected != []


def test_so_do_the_names_that_a_measure_asks_for(pair, monkeypatch):
    monkeypatch.setitem(registry.TRANSFORMS, "dip", None)
    monkeypatch.setitem(registry.MEASURES, "depth", None)
    gemdb.transform("dip")(lambda series: series.min(axis=1))
    gemdb.measure("depth")(lambda candidates: candidates.measure("no_dip_abs"))
    pipeline = gemdb.parse_pipeline("rank,no_ldtw5,5\nconfidence,0,1,1,0,0,depth:-1")
    expected, found = (db.search("C E G C5 G E C", pipeline=pipeline) for db in pair)
    assert found == expected != []


def test_the_embedded_open_says_what_opens_shards(pair):
    with pytest.raises(gemdb.FormatError, match="is sharded; open it with gemdb.cluster.open"):
        gemdb.open(pair[1].path)


def test_the_skim_equals_one_database(pair):
    one, many = pair
    graph = hum_graph(hear(simulate_track(starter.song("ode-to-joy").melody, seed=1))[0])
    for count in 1, 9:
        with one.snapshot() as snapshot:
            expected = snapshot.skim(graph, count, None)
        with many.snapshot() as snapshot:
            found = snapshot.skim(graph, count, None)
            among = snapshot.skim(graph, count, expected.owners[1:])
        assert len(found.owners) == count
        assert all(map(np.array_equal, found, expected))
        assert among.owners.tolist() == expected.owners[1:].tolist()


def test_a_long_hum_equals_one_database(pair):
    hum = simulate_track(starter.song("greensleeves").melody, seed=3, seconds=30, start=0)
    expected, found = (db.search(hum, page_budget=None) for db in pair)
    assert found == expected != []


def test_pitch_is_tracked_on_a_worker(pair, monkeypatch):
    one, many = pair
    hum = starter.hum("ode-to-joy")
    expected = one.search(hum, page_budget=None)
    monkeypatch.delattr("gemdb.audio.query.track_pitch")
    assert many.search(hum, page_budget=None) == expected


def test_a_batch_is_answered_in_order(pair, songs):
    one, many = pair
    hums = [simulate_track(song.melody, seed=4) for song in songs[:10]]
    expected = [one.search(hum, 3, page_budget=None) for hum in hums]
    assert many.search_many(hums, 3, page_budget=None) == expected
    assert many.search_many([]) == []


def test_knn_equals_one_database_ties_included(pair, songs):
    one, many = pair
    tied = songs[0].melody.pitches[:12]
    for k in (1, 2, 25, 100_000):
        assert many.knn(tied, k) == one.knn(tied, k)
    assert many.knn(tied, 2)[0].distance == many.knn(tied, 2)[1].distance


@pytest.mark.parametrize("content", [b"", b"\x01\x02 not sound" * 50, b"C D"])
def test_a_bad_hum_raises_what_one_database_raises(pair, tmp_path, content):
    (tmp_path / "hum.wav").write_bytes(content)
    for query in (tmp_path / "hum.wav", content, tmp_path / "missing.wav"):
        messages = []
        for db in pair:
            with pytest.raises(gemdb.InputError) as raised:
                db.search(query)
            messages.append(str(raised.value))
        assert messages[0] == messages[1]


def test_songs_are_read_as_from_one_database(pair, songs):
    one, many = pair
    assert len(many) == len(one) == len(songs) - 1
    assert list(many) == list(one)
    assert many[songs[7].id] == songs[7]
    assert songs[7].id in many and songs[5].id not in many and 7 not in many
    assert len(many.segments(songs[7].id)) == len(one.segments(songs[7].id))
    with pytest.raises(gemdb.NotFoundError, match="no song has the id 'nothing'"):
        many["nothing"]


def test_pages_of_songs_cover_the_catalogue_once(pair):
    one, many = pair
    pages = [many.browse("again", start=start, count=7) for start in range(0, 35, 7)]
    expected = one.browse("again")
    assert {page.total for page in pages} == {expected.total}
    assert [song for page in pages for song in page.songs] == expected.songs
    pages = [many.browse(start=start, count=40) for start in range(0, len(one), 40)]
    assert sorted(song.id for page in pages for song in page.songs) == sorted(s.id for s in one)


def test_the_fields_are_those_of_one_database(pair):
    one, many = pair
    assert many.fields() == one.fields() != []


@pytest.mark.parametrize(
    "options",
    [
        {"keyword": "the"},
        {"where": {"title": str.islower}},
        {"sort": "-title"},
        {"sort": "composer", "keyword": "a"},
    ],
)
def test_songs_are_ranked_as_in_one_database(pair, options):
    expected, found = (db.browse(start=2, count=9, **options) for db in pair)
    assert found == expected and len(found.songs) == 9


def test_versions_and_duplicates_equal_one_database(pair, songs):
    one, many = pair
    assert many.versions("again-0") == one.versions("again-0") != []
    assert many.duplicates() == one.duplicates() != []


def test_export_writes_what_one_database_writes(pair, songs, tmp_path):
    for ids in (None, [songs[3].id, songs[0].id]):
        written = [
            {file.name: file.read_bytes() for file in db.export(tmp_path / f"{n}{bool(ids)}", ids)}
            for n, db in enumerate(pair)
        ]
        assert written[0] == written[1] != {}


def test_the_lab_evaluates_a_sharded_catalogue(pair, songs):
    examples = [(simulate_track(song.melody, seed=5), song.id, "s") for song in songs[6:9]]
    expected, found = (gemdb.evaluate(db, examples, page_budget=None) for db in pair)
    assert found.mrr == expected.mrr > 0


def test_each_shard_is_an_ordinary_database_on_its_workers_disk(pair, machines):
    one, many = pair
    shards = many.shards()
    assert {shard.path.parent for shard in shards} == set(machines.folders)
    ids = []
    for shard in shards:
        with gemdb.open(shard.path, readonly=True) as db:
            assert len(db) == shard.size > 10
            assert db.check().ok
            ids += [song.id for song in db]
    assert sorted(ids) == sorted(song.id for song in one)
