"""How often a hum finds a song whose melody had to be found in an arrangement.

Cross-validated: each arrangement is read by a model that was trained without it.
"""

from collections.abc import Callable, Sequence

import numpy as np

import gemdb
from bench import common
from bench.hum_data import rank_of
from bench.melody_model import Arrangement, arrangements, on_one_piano, taking_turns, train
from gemdb.audio.simulate import simulate_track
from gemdb.music.arrangement import song_of
from gemdb.music.finding.model import MelodyModel
from gemdb.music.finding.skyline import melody_of, skyline_of

FOLDS = 4
KINDS = ("pop", "web")

Reader = Callable[[Arrangement, MelodyModel], gemdb.Song]


def true_melody(piece: Arrangement) -> gemdb.Melody:
    """The top notes of the track that the author named, with no model involved."""
    return melody_of(skyline_of(piece.melody.notes, parts=1))


READERS: dict[str, Reader] = {
    "the melody alone": lambda piece, model: song_of(piece.melody, piece.name, model=model),
    "the full arrangement": lambda piece, model: song_of(piece.full, piece.name, model=model),
}
MORE_READERS: dict[str, Reader] = {
    "melody passed between two instruments": lambda piece, model: song_of(
        taking_turns(piece), piece.name, model=model
    ),
    "everything on one piano": lambda piece, model: song_of(
        on_one_piano(piece), piece.name, model=model
    ),
    "top notes of the full arrangement, no model": lambda piece, _: gemdb.Song(
        piece.name, melody_of(skyline_of(piece.full.notes, parts=1))
    ),
}


def held_out_models(pieces: Sequence[Arrangement]) -> list[MelodyModel]:
    """For each piece, a model that has not seen it."""
    models = [
        train([piece for index, piece in enumerate(pieces) if index % FOLDS != fold])
        for fold in range(FOLDS)
    ]
    return [models[index % FOLDS] for index in range(len(pieces))]


def found_first(
    songs: Sequence[gemdb.Song], pieces: Sequence[Arrangement], hums: int
) -> dict[str, float]:
    """The percentage of hums of each kind of piece whose song comes first."""
    hits: dict[str, list[bool]] = {kind: [] for kind in KINDS}
    with common.scratch() as folder, gemdb.open(folder / "songs.gem") as db:
        db.add([common.corpora() / "songs" / "essen", *songs])
        for index, piece in enumerate(pieces):
            for repeat in range(hums):
                hum = simulate_track(true_melody(piece), seed=1000 * repeat + index)
                hits[piece.name[:3]].append(rank_of(db, hum, piece.name, 1) == 1)
    return {kind: 100 * float(np.mean(found)) for kind, found in hits.items()}


def main() -> None:
    options = common.parser(__doc__).parse_args()
    pieces = arrangements(common.corpora() / "arrangements")[:: 10 if options.quick else 1]
    models = held_out_models(pieces)
    print(f"{len(pieces)} arrangements among 2,000 folk songs")
    common.heading(
        "stored", "hums a song", *(f"{kind}: first, %" for kind in KINDS), "lines a song"
    )
    for name, read in (READERS | MORE_READERS if options.full else READERS).items():
        songs = list(map(read, pieces, models))
        hums = 4 if options.full and name in READERS else 1
        lines = float(np.mean([len(song.lines) for song in songs]))
        common.row(name, hums, *found_first(songs, pieces, hums).values(), lines)


if __name__ == "__main__":
    main()
