"""Accuracy for each kind of query, the starter tunes, and recordings as songs."""

import random
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import symusic

import gemdb
from bench.common import corpora, heading, hum_files, parser, row, scratch
from bench.hum_data import catalogue, rank_of
from gemdb import starter
from gemdb.audio.simulate import simulate_audio
from gemdb.audio.transcribe import melody_of_recording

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
# General MIDI: pianos, accordion, harmonica, guitars, strings, voices, brass, reeds and flutes.
SOLO_PROGRAMS = (0, 4, 21, 22, 24, 25, 40, 42, 52, 56, 57, 65, 68, 71, 73, 74)
NOTE_NAMES = ("C", "C#", "D", "Eb", "E", "F", "F#", "G", "Ab", "A", "Bb", "B")
TYPED_NOTES = 14
EXCERPT_SECONDS = 20

Hums = dict[str, list[Path]]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", choices=["queries", "songs", "refusals"])
    options.add_argument("--soundfont", default="/usr/share/sounds/sf2/TimGM6mb.sf2")
    args = options.parse_args()
    each = 2 if args.quick else 1000 if args.full else 25
    hums: Hums = {}
    for path, song, _ in hum_files("mir"):
        hums.setdefault(song, []).append(path)
    shuffle = random.Random(0).shuffle
    for paths in hums.values():
        shuffle(paths)  # Or one singer would come first for every song.

    with scratch() as folder:
        if args.only in (None, "queries"):
            kinds_of_query(folder, hums, each)
        if args.only in (None, "songs"):
            hums_as_songs(hums, each)
        if args.only in (None, "refusals"):
            heading("recordings added as songs", "files", "refused")
            refusals(
                "real hums", [hum for paths in hums.values() for hum in paths[: 1 + each // 8]]
            )
            if shutil.which("fluidsynth") and Path(args.soundfont).exists():
                rendered_refusals(folder, args.soundfont, min(2 * each, 300))
            else:
                print("\nFull mixes need fluidsynth and --soundfont.")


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


def hums_as_songs(hums: Hums, each: int) -> None:
    with catalogue([]) as db:
        db.add(gemdb.Song(song, notes) for song in hums if (notes := transcription(hums[song][0])))
        heading(f"among {len(db):,} songs", "queries", "top 1", "top 10")
        others = [(hum, song) for song in hums for hum in hums[song][1 : 2 + each // 10]]
        report(db, "real hums, for a song added from one other hum", others)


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


def transcription(path: Path) -> gemdb.Melody | None:
    try:
        return melody_of_recording(path)
    except gemdb.InputError:
        return None


def refusals(name: str, paths: Iterable[Path]) -> None:
    refused = [transcription(path) is None for path in paths]
    row(name, len(refused), sum(refused))


def rendered_refusals(folder: Path, soundfont: str, mixes: int) -> None:
    def render(path: Path, program: int | None = None) -> Path:
        score = symusic.Score(path).to("second")
        start = max(track.notes[0].time for track in score.tracks if len(track.notes))
        start = min(start, max(score.end() - EXCERPT_SECONDS, 0))  # Every part is in by then.
        score = score.clip(start, start + EXCERPT_SECONDS).shift_time(-start)
        for track in score.tracks:
            track.pedals.clear()
            track.program = track.program if program is None else program
        midi, sound = folder / "excerpt.mid", folder / "excerpt.wav"
        score.to("tick").dump_midi(midi)
        command = ["fluidsynth", "-niq", "-r", "16000", "-F", sound, soundfont, midi]
        subprocess.run(command, capture_output=True, check=True)
        return sound

    choose = random.Random(1).sample  # The thresholds were set on the files of seed 0.
    melodies = choose(sorted((corpora() / "songs" / "ioacas").iterdir()), len(SOLO_PROGRAMS))
    refusals("one instrument, synthesised", map(render, melodies, SOLO_PROGRAMS))
    arrangements = choose(sorted((corpora() / "arrangements" / "full").iterdir()), mixes)
    refusals("full arrangements, synthesised", map(render, arrangements))


if __name__ == "__main__":
    main()
