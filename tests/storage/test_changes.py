"""Any sequence of changes leaves a database equal to a dict, and its answers to a full scan."""

import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from gemdb.music import phrases
from gemdb.music.melody import Lines

seeds = st.integers(0, 40)  # Few enough that items repeat, and distances tie.
some_items = st.dictionaries(st.integers(0, 12), seeds, min_size=1, max_size=4)


def full_scan(query, rows, radius):
    """LDTW from `query` to each row, by its recurrence."""
    length = len(query)
    cost = np.full((length + 1, length + 1, len(rows)), np.inf)
    cost[0, 0] = 0
    for i in range(length):
        for j in range(max(0, i - radius), min(length, i + radius + 1)):
            before = np.minimum(np.minimum(cost[i, j], cost[i, j + 1]), cost[i + 1, j])
            cost[i + 1, j + 1] = (query[i] - rows[:, j]) ** 2 + before
    return np.sqrt(cost[-1, -1])


@cache
def segments(kind, seed):
    """The rows that `knn` compares for an item."""
    if kind.name == "series":
        return kind.item([seed]).astype(float)
    values = phrases.song_phrases(Lines.of([kind.item(seed)])).values / 2
    return values - values.mean(axis=1, keepdims=True)


class Changes(RuleBasedStateMachine):
    def __init__(self, kind):
        super().__init__()
        self.kind, self.model = kind, {}
        self.folder = tempfile.TemporaryDirectory()
        self.db = kind.open(Path(self.folder.name))

    def teardown(self):
        assert self.kind.contents(self.db) == self.model
        assert not self.db.check().problems
        self.db.close()
        self.folder.cleanup()

    @rule(items=some_items)
    def put(self, items):
        self.kind.put(self.db, items)
        self.model |= items

    @precondition(lambda self: len(self.model) < 20)
    @rule()
    def put_many(self):
        self.put({key: key for key in range(5, self.kind.bulk)})

    @precondition(lambda self: self.model)
    @rule(step=st.integers(1, 4))
    def remove(self, step):
        keys = sorted(self.model)[::step]
        self.kind.remove(self.db, keys)
        for key in keys:
            del self.model[key]

    @rule(items=some_items, commit=st.booleans())
    def transaction(self, items, commit):
        before = dict(self.model)
        with suppress(InterruptedError), self.db.transaction():
            self.put(items)
            self.remove(3)
            self.agrees_with_a_full_scan()
            if not commit:
                self.model = before
                raise InterruptedError

    @rule(action=st.sampled_from(["compact", "repair", "reopen"]))
    def upkeep(self, action):
        if action == "compact":
            self.db.compact()
        elif action == "repair":
            assert not self.db.check(repair=True).problems
        else:
            self.db.close()
            self.db = self.kind.open(self.db.path)

    @invariant()
    def agrees_with_a_full_scan(self):
        assert len(self.db) == len(self.model)
        query = segments(self.kind, len(self.model) % 40)[0]
        found = self.db.knn(query, 5)
        if self.kind.name == "songs":
            keys, distances = [int(each.song.id) for each in found], [each[-1] for each in found]
        else:
            keys, distances = found.ids.tolist(), found.distances.tolist()
        rows = {key: segments(self.kind, seed) for key, seed in self.model.items()}
        owners = np.repeat(list(rows), list(map(len, rows.values())))
        radius = getattr(self.kind, "radius", phrases.RADIUS)
        scan = full_scan(query, np.vstack([np.empty((0, len(query))), *rows.values()]), radius)
        assert distances == pytest.approx(np.sort(scan)[:5], abs=1e-3)
        for key, distance in zip(keys, distances, strict=True):
            assert np.isclose(scan[owners == key], distance, atol=1e-3).any()


def test_changes(kind):
    run_state_machine_as_test(
        lambda: Changes(kind), settings=settings(max_examples=6, stateful_step_count=12)
    )
