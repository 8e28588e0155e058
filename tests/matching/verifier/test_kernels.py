"""Each of the verifier's kernels against a twin that reads like its formula."""

import numpy as np
import pytest

from gemdb import starter
from gemdb.audio.simulate import simulate_track
from gemdb.audio.spans import MOST_PIECES
from gemdb.matching.verifier import align, outline, rough
from gemdb.matching.verifier.network import Network
from gemdb.matching.verifier.values import Anchors, Rough
from gemdb.music.melody import Lines
from gemdb.music.windows import Timeline
from gemdb.songs.search.queries import hear

MELODY = starter.song("greensleeves").melody
SONG = Timeline.of(Lines.of([MELODY]))


@pytest.fixture(scope="module")
def heard():
    return hear(simulate_track(MELODY, seed=1, start=0.0, seconds=6))[0]


@pytest.fixture(scope="module")
def anchors():
    """More than a block of lanes, some of them over the song's ends."""
    random = np.random.default_rng(0)
    columns = [(1, 5), (0, MELODY.seconds), (0.6, 1.6), (0.5, 1), (1, 2)]
    floats = (random.uniform(low, high, 19).astype(np.float32) for low, high in columns)
    return Anchors(np.zeros(19, np.int64), *floats)


def note_at(time):
    return np.maximum(np.searchsorted(SONG.start, time, side="right") - 1, 0)


def naive_rough(hum, hum_time, song_time, tempo, reach):
    frames = len(hum.pitch)
    radius, step = int(rough.BAND * frames) + 4, tempo * rough.FRAME
    origin = song_time - (hum_time / rough.FRAME + radius) * step
    times = [*SONG.start, SONG.start[-1] + SONG.seconds[-1]]
    rows = np.maximum(((times - origin) / step + 0.5).astype(int), 0)
    begun = dict(zip(rows, [*SONG.pitch, rough.OFF_SONG], strict=True))
    song, pitch, age = [], rough.OFF_SONG, -1
    for row in range(frames + 2 * radius + 1):
        pitch, age = (begun[row], 0) if row in begun else (pitch, age + 1)
        stiffness = 1 - (1 - rough.WARP_IN_LONG_NOTE) * min(age / rough.LONG_NOTE, 1)
        song.append((float(pitch), row in begun, stiffness))
    first, last = (int((hum_time + side * reach) / rough.FRAME) for side in (-1, 1))
    under = [f for f in range(max(first, 0), min(last, frames), 2) if song[f + radius][0] < 999]
    moment = sum(hum.weight[f] * (hum.pitch[f] - song[f + radius][0]) for f in under)
    paths = [(0.0, (moment + 1e-3) / (hum.weight[under].sum() + 1e-3))] * (2 * radius + 1)
    for f in reversed(range(frames)):
        idle = [(0, rough.BREATH_WARP, 0)] * int(rough.BREATH_STEPS * hum.breath[f])
        for weight, warp, attack in [(hum.weight[f], hum.warp[f], hum.onset[f]), *idle]:
            old, paths = [(np.inf, 0), *paths, (np.inf, 0)], []
            for d, (pitch, onset, stiffness) in enumerate(song[f : f + 2 * radius + 1]):
                aside = [(cost + warp * stiffness, key) for cost, key in (old[d + 2], old[d])]
                cost, key = min([old[d + 1], *aside], key=lambda path: path[0])
                error = np.clip(hum.pitch[f] - pitch - key, -rough.WORST_PITCH, rough.WORST_PITCH)
                cost += weight * abs(error) + attack * onset
                paths.append((cost, key + rough.KEY_GAIN * weight * error))
    return min(paths)[0] / frames


def test_rough_alignment(heard, anchors):
    hum = rough._frames(heard)
    expected = [naive_rough(hum, *place) for place in zip(*anchors[1:5], strict=True)]
    assert rough.align_roughly(heard, SONG, anchors).cost == pytest.approx(expected, abs=5e-3)


def test_outlines(heard, anchors):
    hum, fine = heard.hum, (np.arange(outline.FRAMES * 500) + 0.5) / (outline.FRAMES * 500)
    sung = hum.pitch[(fine * len(hum.pitch)).astype(int)].reshape(outline.FRAMES, -1).mean(axis=1)
    expected = []
    for start, end in zip(*anchors.span(hum.seconds), strict=True):
        paa = SONG.pitch[note_at(start + fine * (end - start))].reshape(len(sung), -1).mean(axis=1)
        a, b = sung - sung.mean(), paa - paa.mean()
        own, other = a.std() + outline.FLAT, b.std() + outline.FLAT
        error = np.minimum(abs(a - b), 3).mean() / own
        expected.append([error, (a * b).mean() / own / other, np.log2(own / other)])
    found = outline.compare_outlines(hum, SONG, anchors)
    assert found == pytest.approx(np.array(expected), abs=5e-3)


def naive_step(spans, cut, last, notes, state, tempo):
    """The cost, key and pace after giving `notes` the hum from `cut` to `last`."""
    cost, key, pace = state
    main = notes[0]
    for note in notes:
        main = note if SONG.seconds[note] > 1.1 * SONG.seconds[main] else main
    for note in set(notes) - {main}:
        off, length = min(abs(SONG.pitch[note] - SONG.pitch[main]), 3), SONG.seconds[note] / tempo
        cost += align.SKIP * min(5 * length, 1) + align.SKIP_PITCH * off * length
        cost += np.inf if off > 0.5 and length > 0.33 else 0
    sung, written = spans.time[last] - spans.time[cut], SONG.seconds[notes].sum() * pace
    short = min(sung - written + SONG.rest[notes[-1]] * pace, 0) * (last < len(spans.time) - 1)
    over = max(sung - written - align.BREATH * spans.gap[last], 0)
    over += short * (align.CUT_SHORT if spans.gap[last] > 0.15 else 1)
    late = 2 * over / (sung + written + align.RHYTHM_SLACK)
    pitch, weight, scatter = (table[cut, last - cut - 1] for table in spans[-3:])
    error = pitch - SONG.pitch[main] - key
    size = min(error**2 / (abs(error) + align.PITCH_SLACK), align.WORST_PITCH)
    cost += (align.PITCH_A_SECOND * weight + align.PITCH_A_NOTE) * size + align.SCATTER * scatter
    cost += align.RHYTHM * abs(late) * min(abs(late), align.RHYTHM_KNEE)
    cost += align.NOTE - align.ATTACK * spans.attack[cut]
    key += np.clip(error, -1.5, 1.5) * weight / (weight + align.KEY_MEMORY)
    return cost, key, pace * (1 + align.PACE_GAIN * np.clip(late, -0.4, 0.4) * min(2.5 * sung, 1))


def test_note_alignment_finds_what_a_search_without_a_beam_finds(heard):
    spans, end = heard.spans, len(heard.spans.time) - 1
    key = float(heard.hum.pitch[5] - SONG.pitch[0])
    best = {(0, note): (0.0, key, 1.0) for note in range(note_at(align.START_SLACK) + 1)}
    for cut in range(end):
        for note in (note for note in range(24) if (cut, note) in best):
            for count in range(1, align.MOST_GROUPED + 1):
                for last in range(cut + 1, min(cut + MOST_PIECES, end) + 1):
                    notes = list(range(note, note + count))
                    state = naive_step(spans, cut, last, notes, best[cut, note], 1.0)
                    if state[0] < best.get((last, note + count), [np.inf])[0]:
                        best[last, note + count] = state
    one = np.ones(1, np.float32)
    anchor = Anchors(np.zeros(1, np.int64), one, one, one, one, one)
    paths = align.align_notes(heard, SONG, anchor, Rough(one, 0 * one, key * one))
    cost, after = min((state[0], note) for (cut, note), state in best.items() if cut == end)
    steps = paths.steps
    assert paths.cost[0] == pytest.approx(cost, abs=1e-2)
    assert steps["first"].tolist() == [0, *steps["last"][:-1]]
    assert (steps["note"] + steps["count"]).tolist() == [*steps["note"][1:], after]


@pytest.mark.parametrize("count", [1, 64, 700])
def test_network(count):
    network = Network.default()
    values = np.random.default_rng(count).normal(size=(len(network.inputs), count))
    features = dict(zip(network.inputs, values, strict=True))
    for layer in network.layers:
        sums = layer[:, :-1] @ values + layer[:, -1:]
        values = np.maximum(sums, 0)
    assert network.evidence(features) == pytest.approx(sums[0], abs=1e-4)
