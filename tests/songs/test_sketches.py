import numpy as np
import pytest

import gemdb
from gemdb.music.melody import Lines
from gemdb.songs import sketches
from gemdb.songs.sketches import Sketches, SketchTable
from gemdb.storage.tables import in_memory
from tests.songs.songs import melody, song


def sketched(owners):
    lines = Lines.of([melody(owner, notes=1 + owner % 30) for owner in owners])
    return Sketches.of(lines, np.array(owners, np.int64))


def as_lists(some):
    return [field.tolist() for field in some]


def test_a_sketch_has_the_steps_between_runs_and_between_notes():
    tune = gemdb.Melody([60, 60, 62, 55, 127], [0.3, 0.3, 0.2, 1.4, 0.6])
    found = Sketches.of(Lines.of([tune, tune]), np.array([16, 32]))
    assert (found.runs.tolist(), found.notes.tolist()) == ([4, 4], [5, 5])
    assert found.intervals.tolist() == [0, 128 + 12, 128 - 42, 255] * 2
    assert found.ratios.tolist() == [0, 128 - 8, 128 + 16, 128 - 8] * 2
    assert found.contours.reshape(2, 5)[:, 1:].tolist() == [[0, 1, -1, 1]] * 2


@pytest.mark.parametrize("seed", range(5))
def test_the_table_holds_what_was_added_and_not_removed(monkeypatch, seed):
    monkeypatch.setattr(sketches, "CHUNK_NOTES", 50)
    random, table = np.random.default_rng(seed), SketchTable(in_memory()[0])
    kept, following = [], 0
    for _ in range(30):
        new = list(range(following, following := following + int(random.integers(1, 12))))
        table.add(sketched(new))
        kept += new
        gone = random.permutation(kept)[: random.choice([0, 1, 5, len(kept) - 1])][: len(kept) - 1]
        table.remove(gone)
        kept = [owner for owner in kept if owner not in gone]
        assert as_lists(Sketches.join(table.load().chunks)) == as_lists(sketched(kept))
    table.remove(np.array(kept))
    assert not list(table.table.keys())


def test_check_notices_a_missing_sketch_and_repair_brings_it_back(tmp_path):
    with gemdb.open(tmp_path / "db") as db:
        db.add(song(f"s{seed}", seed) for seed in range(3))
        with db._store.write() as transaction:
            SketchTable(transaction).remove(np.array([16]))
        assert "sketches disagree" in str(db.check(repair=True))
        assert db.check().ok
        assert db.search(melody(1))[0].song.id == "s1"
