"""From the network's chances to lines, with chances that are made by hand."""

import itertools

import numpy as np
import pytest

import gemdb
from gemdb.audio import notes
from gemdb.audio.lines import lines_of
from gemdb.audio.salience import Salience
from gemdb.audio.spectrogram import PITCHES, SEMITONES, STEP_RATE, bin_of_pitch
from tests.audio.sounds import TUNE

NOTE_FRAMES = 10


def chances(*shares):
    """From pairs of a chance and the pitches that have it. The rest is the chance of no pitch."""
    found = np.zeros((len(shares[0][1]) * NOTE_FRAMES, PITCHES + 1), np.float32)
    for share, pitches in shares:
        bins = np.repeat(bin_of_pitch(pitches), NOTE_FRAMES)
        found[np.arange(len(found)), bins] += share
    found[:, -1] = 1 - found.sum(axis=1)
    return found


def heard(lead, *, sung=True, speech=0.0):
    voice = lead if sung else np.eye(PITCHES + 1, dtype=np.float32)[[-1] * len(lead)]
    frames = np.zeros(len(lead), np.float32)
    return Salience(
        voice, lead, np.full((len(lead), SEMITONES), 0.1, np.float32), frames + speech, frames
    )


@pytest.mark.parametrize("speech", [0.9, 0.6])
def test_talk_is_refused_with_its_reason(speech):
    talk = heard(chances((0.9, np.tile(TUNE, 8))), speech=speech)
    pause = heard(chances((0.0, TUNE)), speech=speech)
    one_note = heard(chances((0.9, np.full(15, 60))))
    with pytest.raises(gemdb.InputError, match="speech or rap"):
        lines_of([talk, pause, pause, one_note])


def test_only_the_sung_chorus_of_a_rap_is_kept():
    part = chances((0.9, np.tile(TUNE, 8)))
    seconds = len(part) / STEP_RATE
    lines = lines_of([heard(part, speech=0.9), heard(part)])
    assert lines["voice"].onsets[0] == pytest.approx(seconds, abs=1)
    assert min(line.onsets[0] for line in lines.values()) > seconds / 2
    assert lines["voice"].pitches[-len(TUNE) :] == pytest.approx(TUNE, abs=0.01)


def test_a_phrase_that_only_sounds_spoken_stays_in_one_line():
    part = chances((0.9, np.tile(TUNE, 2)))
    lines = lines_of([heard(part, speech=0.95), heard(part)])
    assert len(lines["voice"]) < len(lines["voice in fine notes"]) == 4 * len(TUNE)


def test_guesswork_is_not_a_melody():
    guesses = np.random.default_rng(0).integers(40, 90, (19, 40))
    with pytest.raises(gemdb.InputError, match="no melody"):
        lines_of([heard(chances(*((0.02, pitches) for pitches in guesses)))])


def test_a_note_that_is_likelier_an_octave_up_stays_with_its_neighbours():
    slip = TUNE + 12 * (np.arange(len(TUNE)) == 3)
    lines = lines_of([heard(chances((0.6, slip), (0.35, TUNE)))])
    assert lines["voice"].pitches == pytest.approx(TUNE, abs=0.01)


def test_a_clear_leap_of_an_octave_is_kept():
    tune = TUNE + 12 * (np.arange(len(TUNE)) == 3)
    assert lines_of([heard(chances((0.95, tune)))])["voice"].pitches == pytest.approx(
        tune, abs=0.01
    )


def test_where_nobody_sings_the_two_likeliest_instruments_are_lines():
    lines = lines_of([heard(chances((0.6, TUNE + 7), (0.3, TUNE)), sung=False)])
    assert next(iter(lines)) == "lead instrument" and "voice" not in lines
    assert lines["lead instrument"].pitches == pytest.approx(TUNE + 7, abs=0.01)
    assert lines["second instrument"].pitches == pytest.approx(TUNE, abs=0.01)


@pytest.mark.parametrize("seed", range(8))
def test_viterbi_finds_the_cheapest_of_all_paths(seed):
    random, frames, bins, leap_cost = np.random.default_rng(seed), 6, [30, 34, 41], 0.05
    costs = np.full((frames, PITCHES), 1e4, np.float32)
    costs[:, bins] = random.uniform(0, 3, (frames, len(bins)))
    rests = random.uniform(0, 3, frames).astype(np.float32)
    entries = random.uniform(0.1, 1, (frames, SEMITONES)).astype(np.float32)

    def cost(path):
        total, last = 0.0, None
        for frame, state in enumerate(path):
            total += rests[frame] if state < 0 else costs[frame, state]
            if state >= 0 and (frame == 0 or state != path[frame - 1]):
                total += entries[frame, state // 3] + leap_cost * abs(state - (last or state))
                last = state
        return total

    states, _ = notes._likeliest(costs, rests, entries, leap_cost)
    assert cost(states) == pytest.approx(min(map(cost, itertools.product([-1, *bins], repeat=6))))
