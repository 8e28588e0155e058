"""How often each notation for a typed melody finds its tune, for the starter tunes."""

import numpy as np

import gemdb
from bench.common import corpora, heading, parser, row, scratch
from bench.hum_data import rank_of
from gemdb import starter
from gemdb.lab.reports.rolls import note_name

TYPED_NOTES = 14


def typed(melody: gemdb.Melody) -> dict[str, str]:
    """The opening of a melody in each notation."""
    pitches, beats = melody.pitches[:TYPED_NOTES].astype(int), 2 * np.diff(melody.onsets)
    names = list(map(note_name, pitches.tolist()))
    return {
        "names, octaves and rhythm": " ".join(map("{}:{:.2f}".format, names, beats)),
        "names and octaves": " ".join(names),
        "names alone": " ".join(name[:-1] for name in names),
        "Parsons code": "*" + "".join("RUD"[step] for step in np.sign(np.diff(pitches))),
    }


def main() -> None:
    songs = starter.songs()[: 8 if parser(__doc__).parse_args().quick else None]
    queries = {song.id: typed(song.melody) for song in songs}
    with scratch() as folder, gemdb.open(folder / "songs.gem") as db:
        db.add([*starter.songs(), corpora() / "songs" / "essen"])
        heading(f"{len(songs)} tunes, among {len(db):,} songs", "top 1", "top 10")
        for notation in queries[songs[0].id]:
            ranks = np.array([rank_of(db, each[notation], id, 10) for id, each in queries.items()])
            row(notation, f"{np.mean(ranks == 1):.0%}", f"{np.mean(ranks <= 10):.0%}")


if __name__ == "__main__":
    main()
