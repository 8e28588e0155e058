"""Accuracy for each kind of query, on the starter tunes."""

import random
from pathlib import Path
from typing import Any

import numpy as np

import gemdb
from bench.common import corpora, heading, hum_files, parser, row, scratch
from bench.hum_data import rank_of
from gemdb import starter
from gemdb.audio.simulate import simulate_audio

STARTER_IDS = {
    "mir-00014": "twinkle-twinkle-little-star",
    "mir-00020": "happy-birthday",
    "mir-00017": "old-macdonald-had-a-farm",
    "mir-00022": "brother-john",
    "mir-00030": "london-bridge-is-falling-down",
    "mir-00011": "ten-little-indians",
    "mir-00041": "this-old-man",
    "mir-00036": "oh-susanna",
}
NOTE_NAMES = ("C", "C#", "D", "Eb", "E", "F", "F#", "G", "Ab", "A", "Bb", "B")
TYPED_NOTES = 14

Hums = dict[str, list[Path]]


def main() -> None:
    args = parser(__doc__).parse_args()
    each = 2 if args.quick else 1000 if args.full else 25
    hums: Hums = {}
    for path, song, _ in hum_files("mir"):
        hums.setdefault(song, []).append(path)
    shuffle = random.Random(0).shuffle
    for paths in hums.values():
        shuffle(paths)  # Or one singer would come first for every song.

    with scratch() as folder:
        kinds_of_query(folder, hums, each)


def kinds_of_query(folder: Path, hums: Hums, each: int) -> None:
    with gemdb.open(folder / "starter.gem") as db:
        db.add(starter.songs())
        heading("real hums, among the starter tunes", "queries", "top 1", "top 10")
        for song, id in STARTER_IDS.items():
            report(db, db[id].title, [(hum, id) for hum in hums[song][:each]])

        db.add(corpora() / "songs" / "essen")
        heading(f"the starter tunes, among {len(db):,} songs", "queries", "top 1", "top 10")
        songs = starter.songs()[: 4 * each]
        forms = {song.id: queries_for(song, seed) for seed, song in enumerate(songs)}
        for kind in forms[songs[0].id]:
            report(db, kind, [(queries[kind], id) for id, queries in forms.items()])


def report(db: gemdb.Database, name: str, queries: list[tuple[Any, str]]) -> None:
    ranks = np.array([rank_of(db, query, id, 10) for query, id in queries])
    row(name, len(ranks), f"{np.mean(ranks == 1):.0%}", f"{np.mean(ranks <= 10):.0%}")


def queries_for(song: gemdb.Song, seed: int) -> dict[str, Any]:
    """Sound from anywhere in the song, and its opening typed in each notation."""
    pitches = song.melody.pitches[:TYPED_NOTES].astype(int)
    beats = 2 * np.diff(song.melody.onsets)
    names = [NOTE_NAMES[pitch % 12] for pitch in pitches]
    full = [f"{name}{pitch // 12 - 1}" for name, pitch in zip(names, pitches, strict=True)]
    return {
        "synthetic hum": simulate_audio(song.melody, seed=seed),
        "synthetic whistle": simulate_audio(song.melody, seed=seed, whistle=True),
        "names, octaves and rhythm": " ".join(map("{}:{:.2f}".format, full, beats)),
        "names and octaves": " ".join(full),
        "names alone": " ".join(names),
        "Parsons code": "*" + "".join("RUD"[step] for step in np.sign(np.diff(pitches))),
    }


if __name__ == "__main__":
    main()
