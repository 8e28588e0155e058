from contextlib import suppress
from itertools import product

import numpy as np
import pytest

import gemdb
from gemdb import starter
from gemdb.audio.simulate import simulate_track
from gemdb.music.melody import Lines
from gemdb.songs import sketches
from gemdb.songs.search import skim
from gemdb.songs.search.queries import hear
from gemdb.songs.search.windows import Effort
from gemdb.songs.sketches import LEVEL, Sketches, SketchTable
from gemdb.storage.tables import in_memory

SONGS = starter.songs()
MELODIES = [gemdb.Melody([60], [1]), *(song.melody for song in SONGS)]


def naive_cost(graph, melody):
    """The cheapest path through one line. `costs[row, run]` is the cheapest that ends there."""
    own = Sketches.of(Lines.of([melody]), np.zeros(1, np.int64))
    intervals, ratios = own.intervals.tolist(), own.ratios.tolist()
    costs = np.full((len(graph.exits), len(ratios)), skim.NEVER)
    costs[0], costs[0, 0] = skim.MID_LINE, 0

    def outside(value, low, high):
        return max(value - high, low - value, 0)

    for source, target, low, high, shortest, longest, most in graph.hops.tolist():
        for run in range(1, len(ratios)):
            error = outside(intervals[run], low, high) + outside(ratios[run], shortest, longest)
            ways = [costs[target, run], costs[source, run - 1] + min(error, most)]
            if run > 1:
                both = min(max(intervals[run] + intervals[run - 1] - LEVEL, 0), 255)
                charge = max(min(ratios[run - 1], 255 - ratios[run]) - LEVEL + skim.SONG_SKIP, 0)
                ways.append(costs[source, run - 2] + outside(both, low, high) + charge)
            costs[target, run] = min(ways)
    return min(*costs[-1], *(costs[:, -1] + graph.exits))


@pytest.mark.parametrize("chunk_notes", [100, 100_000])
def test_the_skim_agrees_with_its_naive_twin(monkeypatch, chunk_notes):
    monkeypatch.setattr(sketches, "CHUNK_NOTES", chunk_notes)
    table = SketchTable(in_memory()[0])
    table.add(every := Sketches.of(Lines.of(MELODIES), np.arange(len(MELODIES))))
    assert len(every.ratios) > 2 * skim.COLUMNS
    graph = skim.hum_graph(hear(simulate_track(MELODIES[7], seed=2, seconds=4))[0])
    costs = [naive_cost(graph, melody) for melody in MELODIES]
    assert np.argmin(costs) == 7
    for count, only in product([1, 5, 30, 1000], [None, np.arange(0, 100, 3)]):
        lines = every.owners if only is None else np.intersect1d(every.owners, only)
        best = sorted((costs[line], line) for line in lines if costs[line] < skim.NEVER)[:count]
        found = skim.skim(graph, table.load(), count, only)
        assert sorted(zip(found.costs, found.owners, strict=True)) == best


@pytest.fixture
def crowded(tmp_path, monkeypatch):
    """A catalogue that is too large to be read whole, and whose index finds next to nothing."""
    monkeypatch.setattr(Effort, "of", lambda *_: Effort(hits=1, pages=1, lines=8))
    with gemdb.open(tmp_path / "db") as db:
        db.add(SONGS)
        yield db


def test_the_skim_finds_the_songs_that_the_index_misses(crowded):
    found = [crowded.search(simulate_track(song.melody, seed=1)) for song in SONGS]
    assert np.mean([one[0].song == song for one, song in zip(found, SONGS, strict=True)]) > 0.9
    [stage] = (stage for stage in found[0].stats if stage.name == "skim")
    assert stage.candidates_in == len(SONGS) > stage.candidates_out


def test_the_skim_keeps_to_the_songs_that_are_wanted(crowded):
    query = simulate_track(starter.song("ode-to-joy").melody, seed=1)
    wanted = [song.id for song in SONGS if song.id != "ode-to-joy"][:40]
    assert {match.song.id for match in crowded.search(query, where={"id": wanted})} <= set(wanted)
    crowded.remove("ode-to-joy")
    assert "ode-to-joy" not in [match.song.id for match in crowded.search(query)]


def test_a_query_of_one_pitch_has_no_hops_and_no_good_match(crowded):
    assert not crowded.search(gemdb.Melody([60] * 8, [0.4] * 8)).good


def test_the_statistics_count_every_line_that_is_skimmed(crowded):
    lines = [gemdb.Melody([60, 61 + line, 60], [1, 1, 1]) for line in range(15)]
    crowded.add([gemdb.Song("choir", SONGS[0].melody, alternatives=lines)])
    found = crowded.search(simulate_track(SONGS[0].melody, seed=1))
    [stage] = (stage for stage in found.stats if stage.name == "skim")
    assert stage.candidates_in == len(SONGS) + 16


def test_the_skim_sees_the_changes_of_a_transaction_until_it_is_undone(crowded):
    song = starter.song("ode-to-joy")
    query = simulate_track(song.melody, seed=1)
    assert crowded.search(query)[0].song == song
    with suppress(KeyError), crowded.transaction():
        crowded.remove(song.id)
        crowded.add([gemdb.Song("copy", song.melody)])
        assert crowded.search(query)[0].song.id == "copy"
        raise KeyError
    crowded.compact()
    assert crowded.search(query)[0].song == song
