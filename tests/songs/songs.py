"""Songs and files for tests."""

import mido
import numpy as np

import gemdb


def melody(seed, notes=40):
    """With more `notes`, it begins with the same pitches, and so is an edit of the same tune."""
    random = np.random.default_rng(seed)
    return gemdb.Melody(random.integers(55, 80, notes), random.choice([0.25, 0.5, 1.0], notes))


def song(id, seed, **fields):
    return gemdb.Song(id, melody(seed), **fields)


def write_midi(path, *seeds, notes=40):
    """Write a track for each seed, with the notes of `melody(seed)`."""
    file = mido.MidiFile(ticks_per_beat=480)
    for channel, seed in enumerate(seeds):
        track, tune = file.add_track(), melody(seed, notes)
        for pitch, seconds in zip(tune.pitches.astype(int), tune.durations, strict=True):
            track.append(mido.Message("note_on", note=pitch, channel=channel))
            ticks = int(seconds * 960)
            track.append(mido.Message("note_off", note=pitch, channel=channel, time=ticks))
    path.parent.mkdir(parents=True, exist_ok=True)
    file.save(path)
    return path
