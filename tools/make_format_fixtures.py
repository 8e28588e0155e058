"""Write small databases of each kind, for every later release to open.

    python -m tools.make_format_fixtures VERSION

Run it once for each format version, when that is released. It keeps the files that exist.
"""

import argparse
import lzma
import math
import tarfile
import tempfile
from dataclasses import replace
from pathlib import Path

import gemdb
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
        with tarfile.open(target, "w:xz") as archive:
            archive.add(folder, ".", filter=lambda each: None if "lock" in each.name else each)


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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version", type=int, help="the format that this checkout writes")
    version = parser.parse_args().version
    write_data_files(version)
    write_folders(version)
    write_kept_hums(version)
    write_corrections(version)
