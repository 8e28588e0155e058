import numpy as np
import pytest

import gemdb
from gemdb import starter
from gemdb.audio.simulate import simulate_track
from gemdb.music.melody import Lines
from gemdb.music.windows import Timeline
from gemdb.songs.search import scan
from gemdb.songs.search.queries import hear, hum_runs

MELODIES = [song.melody for song in starter.songs()[:40]]
RUNS = scan.SongRuns.of(Timeline.of(Lines.of(MELODIES)))


def naive_cost(moves, first, end):
    """The cheapest path through the columns of one line. A path is (cost, key, pace)."""
    paths = {(0, column): (0.0, 0.0, 0.0) for column in range(first, end)}
    for row, sung, written, pitch, length, charge, weight, key_gain, *timing in moves:
        if_long, if_short, pace_gain = timing
        for column in range(first + written, end):
            if before := paths.get((row + 1 - sung, column - written)):
                cost, key, pace = before
                own_pitch, own_length, own_charge = RUNS.joined[written - 1, :, column - 1].tolist()
                error, late = pitch - own_pitch - key, length - own_length - pace
                cost += charge + own_charge + weight * min(abs(error), float(scan.WORST_PITCH))
                cost += if_long * late if late > 0 else -if_short * late
                if cost < paths.get((row + 1, column), (np.inf,))[0]:
                    paths[row + 1, column] = cost, key + key_gain * error, pace + pace_gain * late
    return min(path[0] for (rows, _), path in paths.items() if rows == moves[-1][0] + 1)


def test_the_scan_agrees_with_its_naive_twin_across_its_batches_of_columns():
    [heard] = hear(simulate_track(MELODIES[7], seed=2, seconds=4))
    _, pitch, seconds, _ = hum_runs(heard.spans, scan.RUN_CHARGE)[:, :-1].astype(np.float32)
    moves = list(scan._moves(heard, pitch, seconds))
    expected = [
        naive_cost(moves, *line) for line in zip(RUNS.bounds, RUNS.bounds[1:], strict=False)
    ]
    assert RUNS.bounds[-1] > scan.COLUMNS
    assert scan.scan(heard, RUNS).line_cost == pytest.approx(expected, abs=1e-3)


def test_a_hum_that_begins_and_ends_within_notes_is_placed():
    melody = MELODIES[7]
    frames = np.rint(np.diff(melody.onsets) * 100).astype(int)
    pitches = np.repeat(melody.pitches[:-1] - 4.3, frames)[333:733]
    found = scan.scan(hear(gemdb.PitchTrack(pitches, 100))[0], RUNS)
    best = found.cost.argmin()
    assert found.anchors.line[best] == 7
    assert found.anchors.tempo[best] == pytest.approx(1, abs=0.1)
