"""Write small databases of each kind, for every later release to open.

    python -m tools.make_format_fixtures VERSION

Run it once for each format version, when that is released. It keeps the files that exist.
"""

import argparse
import json
import lzma
import math
import tarfile
import tempfile
import wave
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import gemdb
from gemdb import starter
from tools.kinds import KINDS

FOLDER = Path(__file__).parents[1] / "tests" / "storage" / "formats"

BOOK = "X:1\nT:Up\nC:Trad.\nK:C\nCDEF GABc|cBAG FEDC|\n\nX:2\nT:Down\nK:G\ngfed cBAG|GBdB G4|\n"
BOOK_METADATA = {"book#2": {"title": "Corrected", "shelf": "B"}}
#: Files whose songs are corrected, each in another way.
CORRECTED = {
    "replaced.abc": b"X:1\nT:Rise\nC:Anon\nK:C\nCDEF GABc|cBAG FEDC|EGEG FAFA|GBdB c4|\n",
    "twice.abc": b"X:1\nT:Fall\nK:G\ngfed cBAG|GBdB G4|DGDG AGFE|DEFA G4|\n",
    "latin.abc": b"X:1\nT:Valse \xe0 No\xebl\nK:D\nDFAd fdAF|EGBe geBG|AcBd ceaf|gecA d4|\n",
    "notes.abc": b"X:1\nT:Turn\nK:F\nFFcc ddcA|BBAA GGF2|ccBB AAG2|FAcf F4|\n",
    "untouched.abc": b"X:1\nT:Leap\nK:A\nAaAe cEcA|BbBf dFdB|ceac Bdfd|ecBE A4|\n",
}
SERIES = [[math.sin(row * sample / 5) for sample in range(16)] for row in range(1, 13)]
SERIES_METADATA = [{"row": row, "even": row % 2 == 0} for row in range(12)]
#: The settings of a database of series that every release has.
FIRST_SETTINGS = ("length", "radius", "normalize", "cost", "rescale", "frames", "page_size")
# Typed melodies, with the song and the singer of each. A spreadsheet would compute the last name.
KEPT_HUMS = [
    ("C4 D4 E4 F4 G4 A4 B4 C5 C5 B4 A4 G4 F4 E4 D4 C4", "book#1", "Zoë, alto"),
    ("G5 F#5 E5 D5 C5 B4 A4 G4 G4 B4 D5 B4 G4:4", "book#2", "=1+1"),
]


def songs() -> list[gemdb.Song]:
    """Songs with one to three lines, and with every kind of value in their metadata."""

    def line(seed: int) -> gemdb.Melody:
        return gemdb.Melody([60 + seed * note**2 % 13 for note in range(30)], [0.4] * 30)

    metadata = {"year": 1824, "tags": ["a", {"b": None}], "unknown": None, "größe": 1.5}
    return [
        gemdb.Song("plain", line(1)),
        gemdb.Song(
            "full", line(2), "Ünï 歌", metadata, "la la", (line(3), line(4)), ("a", "b", "c")
        ),
        gemdb.Song("two", line(5), metadata={"year": 1900}, alternatives=(line(6),)),
    ]


def write_data_files(version: int) -> None:
    """For each kind, the data file of a database that has had additions and removals."""
    for kind in KINDS:
        target = FOLDER / f"{kind.name}-{version}.mdb.xz"
        if target.exists():
            continue
        with tempfile.TemporaryDirectory() as folder:
            with kind.open(Path(folder)) as db:
                kind.put(db, {key: key + 100 for key in range(8)})
                kind.put(db, {2: 200})
                kind.remove(db, [5])
                if kind.name == "series":
                    db.set_metadata([1, 2], {"label": ["one", 2.5]})
                    db.recordings.add("take", [3, 1, 4, math.nan, 5], metadata={"hz": 360})
                db.backup(Path(folder, "copy"))
            target.write_bytes(lzma.compress(Path(folder, "copy", "data.mdb").read_bytes()))


def write_folders(version: int) -> None:
    """One archive of whole folders: a catalogue, and sharded databases of songs and of series."""
    target = FOLDER / f"folders-{version}.tar.xz"
    if target.exists():
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "book.abc").write_text(BOOK)
        with gemdb.open(folder / "songs.gem") as db:
            db.add(songs())
            db.add(folder / "book.abc", metadata=BOOK_METADATA)
        gemdb.cluster.split(folder / "songs.gem", folder / "song-shards", shards=2).close()
        settings = {"length": 16, "radius": 2, "normalize": "z"}
        with gemdb.cluster.open_series(folder / "series-shards", shards=2, **settings) as series:
            series.add(SERIES, metadata=SERIES_METADATA)
            series.recordings.add("take", SERIES[0] + SERIES[1], metadata={"hz": 360})
        _archive(folder, target)


def write_kept_hums(version: int) -> None:
    """The folder of kept hums that belongs beside the catalogue of `write_folders`."""
    target = FOLDER / f"hums-{version}.tar.xz"
    if target.exists():
        return
    with tempfile.TemporaryDirectory() as scratch:
        hums = gemdb.KeptHums.beside(Path(scratch, "songs.gem"))
        for melody, song, singer in KEPT_HUMS:
            hums.keep(melody.encode(), None, song=song, singer=singer)
        with tarfile.open(target, "w:xz") as archive:
            archive.add(hums.folder, hums.folder.name)


def write_corrections(version: int) -> None:
    """The data file of a catalogue whose songs came from files, and were then corrected."""
    target = FOLDER / f"corrected-{version}.mdb.xz"
    if target.exists():
        return
    with tempfile.TemporaryDirectory() as scratch, gemdb.open(Path(scratch, "songs.gem")) as db:
        for name, content in CORRECTED.items():
            Path(scratch, name).write_bytes(content)
        db.add(scratch, metadata={"twice.abc": {"title": "First try", "shelf": "A", "junk": "x"}})
        corrected = [
            replace(db["replaced"], title="Mine", metadata={"composer": "Me", "year": 1824}),
            gemdb.Song("twice", db["twice"].melody, "Second try", {"shelf": "B"}),
            replace(db["latin"], title="Valse de Noël", metadata={"composer": "Fauré"}),
            replace(db["notes"], melody=songs()[0].melody),
        ]
        db.add(corrected, replace=True)
        db.backup(Path(scratch, "copy"))
        target.write_bytes(lzma.compress(Path(scratch, "copy", "data.mdb").read_bytes()))


def write_varied(version: int) -> None:
    """Larger databases, embedded and sharded, with their `contents` as this version reads them."""
    target = FOLDER / f"varied-{version}.tar.xz"
    if target.exists():
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder, read = Path(scratch), {}
        for name, fill in ("songs", _songs), ("series", _series), ("rescaled", _rescaled):
            with fill(folder / name) as db:
                db.compact()  # For a small archive. The removal below leaves its traces.
                db.remove(next(iter(db)).id if name == "songs" else next(iter(db)))
                read[name] = contents(db)
            gemdb.cluster.split(folder / name, folder / f"{name}-shards", shards=2).close()
        (folder / "contents.json").write_text(json.dumps(read))
        _archive(folder, target)


def contents(db: Any) -> dict[str, Any]:
    """All that a database holds, as values that JSON holds, and for series some exact answers."""
    if not hasattr(db, "recordings"):
        return {
            song.id: [song.title, song.metadata, song.lyrics, list(song.chosen)]
            + [
                np.stack([line.pitches, line.onsets, line.durations]).tolist()
                for line in song.lines
            ]
            for song in db
        }
    ids, recordings = list(db), db.recordings
    return {
        "settings": {name: db.settings[name] for name in FIRST_SETTINGS},
        "series": [[id, db[id].tolist()] for id in ids],
        "metadata": db.metadata(ids),
        "nearest": db.knn(SERIES, 5).ids.tolist(),
        "recordings": [
            [name, np.ma.masked_invalid(recordings[name]).tolist(), recordings.metadata(name)]
            for name in recordings
        ],
    }


def _songs(path: Path) -> Any:
    """A catalogue whose songs were given in Python, as MIDI files and as a recording."""
    db, hum = gemdb.open(path), starter.hum("greensleeves")
    db.add([*starter.songs()[:8], *songs()])
    with tempfile.TemporaryDirectory() as scratch:
        db.export(scratch, ["full", "two"])
        db.remove(["full", "two"])
        with wave.open(str(Path(scratch, "sung.wav")), "wb") as file:
            file.setparams((1, 2, int(hum.rate), 0, "NONE", ""))
            file.writeframes((hum.samples * 20_000).astype("<i2").tobytes())
        db.add(scratch)
    return db


def _series(path: Path) -> Any:
    """Enough series and samples to fill several chunks and pages, some of them replaced."""
    db = gemdb.open_series(path, length=16, radius=2, normalize="z", page_size=64)
    rows, ids = np.random.default_rng(0).integers(0, 4, (600, 16)), 7 * np.arange(600) ** 2
    fields = {"label": ["größe", "b", None] * 200, "share": ids / 8, "odd": ids % 2 == 1, "n": ids}
    db.add(rows, ids, metadata=fields)
    db.add(-rows[5:9], ids[5:9], replace=True)
    db.add(rows[0], 2**53 + 1, metadata={"label": "last"})
    for name in "gone", "night/1", "empty":
        db.recordings.add(name, [], metadata={"name": name, "hz": 0.5})
    for part in np.arange(150_000) % 7, [math.nan, 2.5]:
        db.recordings.append("night/1", part)
    db.recordings.set_metadata("empty", {"hz": None, "seen": True})
    db.recordings.remove("gone")
    return db


def _rescaled(path: Path) -> Any:
    """Series of several lengths, under settings that are not the default ones."""
    settings = {"normalize": None, "cost": "absolute", "rescale": True, "frames": 4}
    db = gemdb.open_series(path, length=16, radius=0, **settings)
    db.add([row[:length] for length, row in enumerate(SERIES, 5)])
    return db


def _archive(folder: Path, target: Path) -> None:
    with tarfile.open(target, "w:xz") as archive:
        archive.add(folder, ".", filter=lambda each: None if "lock" in each.name else each)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version", type=int, help="the format that this checkout writes")
    version = parser.parse_args().version
    write_data_files(version)
    write_folders(version)
    write_kept_hums(version)
    write_corrections(version)
    write_varied(version)
