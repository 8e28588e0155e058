"""Songs and files for tests."""

import random

import mido
import numpy as np

import gemdb

LETTERS = ["G,", "A,", "B,", *"CDEFGABcdefg"]
PITCHES = [55, 57, 59, 60, 62, 64, 65, 67, 69, 71, 72, 74, 76, 77, 79]


def notes_of(seed):
    return random.Random(seed).choices(LETTERS, k=32)


def abc(*tunes):
    """A book of tunes, each a seed for its title and notes, or a title and its notes."""
    pairs = [(f"The {each}th", notes_of(each)) if isinstance(each, int) else each for each in tunes]
    return "".join(
        f"X:{number}\nT:{title}\nL:1/4\nK:C\n{' '.join(notes)}\n\n"
        for number, (title, notes) in enumerate(pairs, 1)
    )


def write(path, *tunes):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(abc(*tunes))
    return path


def melody(seed, notes=40):
    """With more `notes`, it begins with the same pitches, and so is an edit of the same tune."""
    dice = np.random.default_rng(seed)
    return gemdb.Melody(dice.integers(55, 80, notes), dice.choice([0.25, 0.5, 1.0], notes))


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
