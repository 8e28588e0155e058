"""A rough alignment of the whole hum at thousands of places, with the places in vector lanes.

It is DTW at about ten frames a second, with free ends. Each path carries its own key, which follows
the singer's drift. It runs from the hum's end to its start, so that it finds where the hum begins.
"""

from typing import NamedTuple

import numpy as np

from gemdb.audio.pitch import FRAME_RATE
from gemdb.dtw.jit import helper, lean_kernel
from gemdb.dtw.ldtw import aligned
from gemdb.matching.verifier.values import NEVER, Anchors, F, Floats32, Heard, Rough
from gemdb.music.windows import Timeline, note_at

STRIDE = 6  # Frames of the hum in one rough frame.
FRAME = STRIDE / FRAME_RATE  # Seconds.
LANES = 16  # Places that are aligned side by side.
BAND = 0.15  # The radius, as a share of the hum: about how far off a vote's tempo can be.
OFF_SONG = F(1000)  # The pitch before a song's start and after its end.

# Costs in semitones, fitted by coordinate descent on real hums to put the right place first.
WORST_PITCH = F(2.5)
KEY_GAIN = F(0.22)  # The share of each frame's error that moves the key.
WARP = 1.6  # For a step off the diagonal.
WARP_IN_GAP, WARP_IN_LONG_NOTE = 0.4, F(0.65)  # Factors of `WARP`, where singers take liberties.
WARP_WITHOUT_RHYTHM = 0.15  # A factor of `WARP`, for notes that were typed with no lengths.
LONG_NOTE = 9  # Rough frames after which a note counts as long.
BREATH_STEPS, BREATH_WARP = 2, F(0.65)  # In a breath, a path may take more steps, at this charge.
ONSET = 0.1  # For each start of a note.
ATTACK = 2.2  # A reward for a note that begins where the hum has an attack.
ATTACK_REACH = 0.09  # Seconds within which an attack counts for a frame.
GAP_WEIGHT = 0.3  # The weight of a silent frame, whose pitch is carried over from before.
SLIDE = 1.3  # A frame that moves by a semitone weighs 1 / (1 + this).


class HumFrames(NamedTuple):
    """The hum in rough frames, with the charges for warping and for a note's start in each."""

    pitch: Floats32
    weight: Floats32
    warp: Floats32
    onset: Floats32
    breath: Floats32


class SongFrames(NamedTuple):
    """The songs at a block of places, at the hum's tempo. Each array is (frames, lanes), flat.

    `onset` is 1 where a note begins. `stiffness` scales the charge for warping, and falls from 1 as
    a note is held.
    """

    pitch: Floats32
    onset: Floats32
    stiffness: Floats32


def align_roughly(heard: Heard, songs: Timeline, anchors: Anchors) -> Rough:
    """The cost, start and key of the query `heard` at each of the `anchors` in `songs`."""
    hum = _frames(heard)
    radius = int(BAND * len(hum.pitch)) + 4
    song = SongFrames(*aligned((3, (len(hum.pitch) + 2 * radius + 1) * LANES), F))
    # This frame's and the last one's cost and key, with an unreachable diagonal on each side.
    paths = aligned((2, 2, (2 * radius + 3) * LANES), F)
    paths[:] = NEVER
    rough = Rough(*np.empty((3, len(anchors.line)), F))
    _align(hum, songs, anchors, radius, song, paths, rough)
    return rough


def _frames(heard: Heard) -> HumFrames:
    hum, spans = heard.hum, heard.spans
    count = len(hum.pitch) // STRIDE
    pitch, weight = (c[: count * STRIDE].reshape(count, STRIDE) for c in (hum.pitch, hum.weight))
    pitch, silent = np.sort(pitch), (weight == 0).mean(axis=1)
    weight = GAP_WEIGHT + (1 - GAP_WEIGHT) * weight.mean(axis=1)
    weight /= 1 + SLIDE * (pitch[:, -2] - pitch[:, 1]) ** 2
    nearness = 1 - np.abs(np.arange(count)[:, None] * FRAME - spans.time) / ATTACK_REACH
    columns = (
        pitch[:, 2:4].mean(axis=1),
        weight / weight.mean(),
        WARP * WARP_IN_GAP**silent * (1 if heard.has_rhythm else WARP_WITHOUT_RHYTHM),
        ONSET - ATTACK * (np.minimum(1.5 * nearness, 1) * spans.attack).max(axis=1),
        (silent > 0.8) & (np.roll(silent, 1) > 0.5),
    )
    return HumFrames(*np.array(columns, F))


@lean_kernel
def _align(
    hum: HumFrames,
    songs: Timeline,
    anchors: Anchors,
    radius: int,
    song: SongFrames,
    paths: Floats32,
    rough: Rough,
) -> None:
    frames, size = len(hum.pitch), paths.shape[2]
    for block in range(0, len(anchors.line), LANES):
        lanes = min(LANES, len(anchors.line) - block)
        _render(songs, anchors, block, lanes, radius, song)
        costs, keys = paths[0, 0], paths[0, 1]
        for lane in range(lanes):
            keys[lane] = _first_key(hum, anchors, block + lane, song.pitch[radius * LANES + lane :])
        for diagonal in range(LANES, size - LANES, LANES):
            for lane in range(LANES):
                costs[diagonal + lane], keys[diagonal + lane] = 0, keys[lane]
        old = 0
        for frame in range(frames - 1, -1, -1):
            for again in range(1 + int(BREATH_STEPS * hum.breath[frame])):
                _advance(paths[old], paths[1 - old], song, hum, frame, again > 0)
                old = 1 - old
        costs, keys = paths[old, 0], paths[old, 1]
        for lane in range(lanes):
            place, best, least = block + lane, lane, NEVER
            for at in range(lane, size, LANES):
                best, least = (at, costs[at]) if costs[at] < least else (best, least)
            ahead = (best // LANES - 1 - radius) * FRAME - anchors.hum_time[place]
            rough.cost[place], rough.key[place] = least / frames, keys[best]
            rough.start[place] = anchors.song_time[place] + ahead * anchors.tempo[place]


@helper
def _render(
    songs: Timeline, anchors: Anchors, block: int, lanes: int, radius: int, song: SongFrames
) -> None:
    """Mark where each note begins, a lane at a time; then hold the notes, all lanes at once."""
    pitch, onset, stiffness = song
    for at in range(len(pitch)):
        pitch[at], onset[at], stiffness[at] = OFF_SONG, 0, 1
    for lane in range(lanes):
        line, step = anchors.line[block + lane], anchors.tempo[block + lane] * FRAME
        origin = anchors.song_time[block + lane]
        origin -= (anchors.hum_time[block + lane] / FRAME + radius) * step
        last = songs.bounds[line + 1] - 1
        for note in range(note_at(songs, line, origin), last + 2):
            time = songs.start[note] if note <= last else songs.start[last] + songs.seconds[last]
            at = max(int((time - origin) / step + 0.5), 0) * LANES + lane
            if at >= len(pitch):
                break
            pitch[at], onset[at] = songs.pitch[note] if note <= last else OFF_SONG, 1
    for at in range(len(pitch) - LANES):
        begins, held, own = onset[at + LANES] > 0, pitch[at], pitch[at + LANES]
        looser = max(stiffness[at] - (F(1) - WARP_IN_LONG_NOTE) / F(LONG_NOTE), WARP_IN_LONG_NOTE)
        pitch[at + LANES] = own if begins else held
        stiffness[at + LANES] = F(1) if begins else looser


@helper
def _first_key(hum: HumFrames, anchors: Anchors, place: int, diagonal: Floats32) -> np.float32:
    """The mean interval from the song to the hum, under the window that found the place."""
    first = int((anchors.hum_time[place] - anchors.reach[place]) / FRAME)
    last = int((anchors.hum_time[place] + anchors.reach[place]) / FRAME)
    total = moment = F(1e-3)
    for frame in range(max(first, 0), min(last, len(hum.pitch)), 2):
        share = hum.weight[frame] * F(diagonal[frame * LANES] < OFF_SONG)
        total += share
        moment += share * (hum.pitch[frame] - diagonal[frame * LANES])
    return moment / total


@helper
def _advance(
    old: Floats32, new: Floats32, song: SongFrames, hum: HumFrames, frame: int, idle: bool
) -> None:
    """Extend every path by one frame of the hum, on every diagonal of every lane.

    An `idle` step is an extra one in a breath: it may warp, but compares no pitch.
    """
    sung, weight = hum.pitch[frame], F(0) if idle else hum.weight[frame]
    warp, attack = (BREATH_WARP, F(0)) if idle else (hum.warp[frame], hum.onset[frame])
    costs, keys, new_costs, new_keys = old[0], old[1], new[0], new[1]
    pitch, onset = song.pitch[frame * LANES :], song.onset[frame * LANES :]
    stiffness = song.stiffness[frame * LANES :]
    for at in range(len(costs) - 2 * LANES):
        below, level, above = costs[at], costs[at + LANES], costs[at + 2 * LANES]
        key_below, key_level, key_above = keys[at], keys[at + LANES], keys[at + 2 * LANES]
        aside = min(below, above) + warp * stiffness[at]
        key = key_level if level <= aside else key_below if below < above else key_above
        error = min(max(sung - pitch[at] - key, -WORST_PITCH), WORST_PITCH)
        new_costs[at + LANES] = min(level, aside) + weight * abs(error) + attack * onset[at]
        new_keys[at + LANES] = key + KEY_GAIN * weight * error
