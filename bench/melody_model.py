"""Fit the model that finds an arrangement's melody.

`bench.arrangements` cross-validates this, and `tools.train_melody` writes the model that ships.
"""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from gemdb.music.finding.choice import is_plain
from gemdb.music.finding.model import MelodyModel, Perceptron, note_features, part_features
from gemdb.music.finding.skyline import CHORD_SECONDS, Notes, skyline_of
from gemdb.music.formats.midi import read_midi
from gemdb.music.score import Part, Score

MELODY_SHARE = 0.6  # A part holds the melody if this share of its skyline is the melody's.
TURN_SECONDS = 16.0
NOTES_A_PART = 250  # Sampled for training, which keeps it to seconds.

Examples = tuple[NDArray[np.float32], NDArray[np.bool_]]


class Arrangement(NamedTuple):
    """A score without its names and lyrics, and the score of its melody alone."""

    name: str
    full: Score
    melody: Score


def arrangements(folder: Path) -> list[Arrangement]:
    def bare(path: Path) -> Score:
        score = read_midi(path.read_bytes())
        return Score(score.notes, [part._replace(name="") for part in score.parts])

    return [
        Arrangement(path.stem, bare(path), bare(folder / "melody" / path.name))
        for path in sorted((folder / "full").iterdir())
    ]


def is_melody(notes: Notes, melody: Notes, *, octaves: bool = True) -> NDArray[np.bool_]:
    """Which notes begin with a note of the melody that has their pitch."""

    def keys(some: Notes) -> NDArray[np.float64]:
        pitches = np.rint(some["pitch"]).astype(np.float64)
        return (pitches % 12 if octaves else pitches) * 1e6 + some["onset"]

    known, asked = np.sort(keys(melody)), keys(notes)
    return known.searchsorted(asked + CHORD_SECONDS) > known.searchsorted(asked - CHORD_SECONDS)


def on_one_piano(piece: Arrangement, *, even_touch: bool = False) -> Score:
    """All in one part: the melody, and whatever the other parts play no higher than it."""
    notes, melody = piece.full.notes.copy(), piece.melody.notes
    nearest = np.maximum(melody["onset"].searchsorted(notes["onset"] + CHORD_SECONDS) - 1, 0)
    own = is_melody(notes, melody, octaves=False)
    if own.any() and (rise := np.median(notes["pitch"][own])) < 66:  # Up into the right hand.
        rise = 12 * np.ceil((66 - rise) / 12)
        notes["pitch"][own] += rise
    else:
        rise = 0
    notes = notes[own | (notes["pitch"] <= melody["pitch"][nearest] + rise)]
    notes["part"] = 0
    if even_touch:
        notes["velocity"] = 80
    return Score(notes, [Part()])


def taking_turns(piece: Arrangement) -> Score:
    """The melody handed back and forth between its own instrument and a flute."""
    notes = piece.full.notes.copy()
    own = is_melody(notes, piece.melody.notes, octaves=False)
    own &= notes["part"] == np.bincount(notes["part"], own).argmax()
    notes["part"][own & (notes["onset"] // TURN_SECONDS % 2 == 1)] = len(piece.full.parts)
    used, notes["part"] = np.unique(notes["part"], return_inverse=True)
    parts = [*piece.full.parts, Part(program=73)]
    return Score(notes, [parts[part] for part in used])


def unmarked(score: Score) -> Score:
    """As notation gives it: with no instruments and no dynamics."""
    notes = score.notes.copy()
    notes["velocity"] = 80
    return Score(notes, [Part()] * len(score.parts))


def part_examples(piece: Arrangement) -> Iterator[Examples]:
    for score in piece.full, unmarked(piece.full), taking_turns(piece):
        skyline = skyline_of(score.notes, parts=len(score.parts))
        hits = np.bincount(skyline["part"], is_melody(skyline, piece.melody.notes))
        shares = hits / np.bincount(skyline["part"])
        holds = (shares > MELODY_SHARE) & (hits > hits.max() / 3)
        clear = holds | (shares < MELODY_SHARE / 2)  # Parts that double it in places teach nothing.
        yield part_features(skyline, score.parts)[clear], holds[clear]


def note_examples(piece: Arrangement, random: np.random.Generator) -> Iterator[Examples]:
    for score in on_one_piano(piece), on_one_piano(piece, even_touch=True), piece.melody:
        skyline = skyline_of(score.notes, parts=1)
        if not is_plain(skyline):
            sample = random.permutation(len(skyline))[:NOTES_A_PART]
            yield note_features(skyline)[sample], is_melody(skyline, piece.melody.notes)[sample]


def fit(examples: Sequence[Examples], *, units: int, members: int, **options: float) -> Perceptron:
    """Average `members` networks into one, and fold the scaling of the features into it."""
    features, labels = (np.concatenate(column) for column in zip(*examples, strict=True))
    centre, spread = features.mean(axis=0), features.std(axis=0) + 1e-3
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = [
            MLPClassifier((units,), random_state=seed, learning_rate_init=4e-3, **options).fit(
                (features - centre) / spread, labels
            )
            for seed in range(members)
        ]
    weights = np.hstack([member.coefs_[0] for member in fitted]) / spread[:, None]
    layers = (
        weights,
        np.hstack([member.intercepts_[0] for member in fitted]) - centre @ weights,
        np.hstack([member.coefs_[1][:, 0] for member in fitted]) / members,
        np.mean([member.intercepts_[1] for member in fitted]),
    )
    return Perceptron(*(np.asarray(layer, np.float32) for layer in layers))


def train(pieces: Sequence[Arrangement]) -> MelodyModel:
    random = np.random.default_rng(0)
    parts = [examples for piece in pieces for examples in part_examples(piece)]
    notes = [examples for piece in pieces for examples in note_examples(piece, random)]
    return MelodyModel(
        fit(parts, units=12, members=4, alpha=0.8, max_iter=20, batch_size=128),
        fit(notes, units=48, members=1, alpha=0.01, max_iter=10, batch_size=512),
    )
