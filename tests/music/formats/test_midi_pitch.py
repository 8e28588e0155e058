import numpy as np
import pytest
from mido import Message, MetaMessage

import gemdb
from gemdb.music.formats.midi import read_midi
from tests.music.scores import in_turn, midi, pitches, song, track

FOUR = in_turn([60] * 4)
XG_ON, GS_RESET, GM_ON = "43 10 4C 00 00 7E 00", "41 10 42 12 40 00 7F 00 41", "7E 7F 09 01"


def controls(beat, *pairs, channel=0):
    return [
        (beat, Message("control_change", channel=channel, control=control, value=value))
        for control, value in pairs
    ]


def parameter(beat, number, value):
    return controls(beat, (101, 0), (100, number), (6, value))


def sysex(beat, *messages):
    return [(beat, Message("sysex", data=bytes.fromhex(message))) for message in messages]


def bank(beat, number, channel=0):
    change = Message("program_change", channel=channel)
    return [*controls(beat, (0, number), channel=channel), (beat, change)]


def wheel(beats, semitones, reach=2):
    values = np.minimum(np.rint(np.asarray(semitones) / reach * 8192), 8191).astype(int).tolist()
    return [(at, Message("pitchwheel", pitch=to)) for at, to in zip(beats, values, strict=True)]


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        (parameter(2, 2, 66), [60, 60, 62, 62]),
        (parameter(0, 1, 80) + controls(2, (38, 64)), [60.25] * 2 + [60.25 + 1 / 128] * 2),
        (controls(0, (101, 61), (100, 2), (6, 70)), [60] * 4),
        (controls(0, (100, 2), (101, 0), (6, 65)), [61] * 4),
        (parameter(0, 2, 65) + controls(1, (99, 1), (98, 2), (6, 70)), [61] * 4),
        (parameter(0, 2, 65) + controls(1, (101, 127), (100, 127), (6, 70)), [61] * 4),
        (parameter(0, 2, 65) + controls(1, (96, 0)) + controls(3, (97, 0)), [61, 62, 62, 61]),
        (parameter(0, 2, 65) + sysex(2, GM_ON), [61, 61, 60, 60]),
        (sysex(1, "7F 7F 04 04 00 3E") + sysex(3, "7F 7F 04 03 00 60"), [60, 58, 58, 58.5]),
        (sysex(1, "41 10 42 12 40 00 05 43 78") + sysex(3, GS_RESET), [60, 63, 63, 60]),
        (sysex(1, "41 10 42 12 40 11 16 34 65"), [60, 48, 48, 48]),
        (sysex(1, "43 10 4C 08 00 08 45") + sysex(2, "43 10 4C 00 00 06 41"), [60, 65, 66, 66]),
        (sysex(2, "43 10 4C 08 00 41 0E"), [60, 60, 59.5, 59.5]),
        (sysex(2, "7F 7F 08 02 00 01 3C 3E 40 00"), [60, 60, 62.5, 62.5]),
        (sysex(2, "7E 7F 08 01 00" + "20" * 16 + "400000" * 128 + "00"), [60, 60, 64, 64]),
        (wheel([1, 2, 3], [2, -1, 0]), [60, 62, 59, 60]),
        (wheel([0, 2], [-0.5, 0.1]), [59.5, 59.5, 60, 60]),
        (wheel([0], [7], 12) + parameter(0, 0, 12), [67] * 4),
        (wheel([0], [-12], 12) + sysex(2, "43 10 4C 08 00 23 4C"), [58, 58, 48, 48]),
        (wheel([0], [2]) + controls(2, (121, 0)), [62, 62, 60, 60]),
    ],
)
def test_tuning_and_bends_hold_from_their_time_in_whichever_track(messages, expected):
    notes, alone = track(FOUR), track(extra=messages)
    for data in midi(track(FOUR, extra=messages)), midi(notes, alone), midi(alone, notes):
        assert pitches(data) == expected


@pytest.mark.parametrize(
    ("channel", "messages", "count"),
    [
        (3, sysex(0, "43 10 4C 08 03 07 02"), 0),
        (3, sysex(0, "43 10 4C 08 02 07 02"), 4),
        (9, sysex(1, XG_ON, "43 10 4C 08 09 07 00"), 3),
        (3, sysex(0, XG_ON) + bank(1, 127, 3) + bank(3, 0, 3), 2),
        (3, sysex(0, "43 10 4C 08 03 01 7F 00 00"), 0),
        (3, sysex(0, GS_RESET) + bank(0, 127, 3), 4),
        (10, sysex(0, "41 10 42 12 40 1A 15 02 0F") + bank(0, 0, 10), 0),
        (10, sysex(0, "41 10 42 12 40 1A 15 02 0F") + sysex(3, GS_RESET), 1),
        (15, sysex(0, "41 10 42 12 40 10 02 0F 1F"), 0),
        (3, bank(1, 120, 3) + bank(3, 121, 3), 2),
        (9, bank(0, 0, 9), 0),
        (9, bank(0, 121, 9), 4),
    ],
)
def test_a_channel_has_drums_from_the_time_that_it_is_told_to(channel, messages, count):
    notes, setup = track(FOUR, channel=channel), track(extra=messages)
    assert [len(read_midi(midi(*both)).notes) for both in [(notes, setup), (setup, notes)]] == [
        count
    ] * 2


def test_a_setting_stays_on_its_port_and_a_bend_in_its_track():
    def port(number):
        return [(0, MetaMessage("midi_port", port=number))]

    tuned = track(FOUR, extra=port(0) + parameter(0, 2, 65) + wheel([0], [2]))
    data = midi(tuned, track(FOUR, extra=port(1)), track(FOUR))
    assert [pitches(data, track=number)[0] for number in (1, 2, 3)] == [63, 60, 61]


BEATS = np.arange(0, 4, 0.02)


@pytest.mark.parametrize(
    ("curve", "expected", "onsets"),
    [
        (np.interp(BEATS, [1, 1.02, 3, 3.02], [0, 2, 2, 0]), [60, 62, 60], [0, 0.5, 1.5]),
        (np.interp(BEATS, [1, 2], [0, 2]), [60, 62], [0, 0.88]),
        (np.interp(BEATS, [0, 0.3], [-2, 0]), [60], [0]),
        (np.interp(BEATS, [0, 0.2], [0, 2]), [62], [0]),
        (np.interp(BEATS, [3.6, 4], [0, -2]), [60], [0]),
        (0.9 * np.sin(BEATS * 5.5 * np.pi), [60], [0]),
        ((BEATS >= 2) * (1 + 0.4 * np.sin(BEATS * 6 * np.pi)), [60, 61], [0, 1]),
        (np.minimum(BEATS // 0.5, 2), [60, 61, 62], [0, 0.25, 0.5]),
    ],
    ids=["there and back", "slide", "scoop", "bend", "fall", "vibrato", "bent vibrato", "steps"],
)
def test_each_pitch_that_the_wheel_holds_is_a_note(curve, expected, onsets):
    melody = song(midi(track([(0, 4, 60)], extra=wheel(BEATS, curve)))).melody
    assert melody.pitches.tolist() == expected
    assert melody.onsets == pytest.approx(onsets, abs=0.02)
    assert melody.durations.sum() == pytest.approx(2)


def test_too_many_bends_of_long_notes_are_refused():
    head = midi(track())[:18] + b"\1\0\0\0"
    data = head + b"\0\x90" + b"\x3c\x40\0" * 5000 + b"\xe0" + b"\0\x41\1\0\x42\1" * 2500
    with pytest.raises(gemdb.InputError, match="20,000,000 bends"):
        song(data)
