"""`duplicates` on 14,000 real tunes: its time, and its precision and recall on planted versions.

Each planted song is made from a real tune, in another key and tempo. It is found if it lands in its
original's group. A pair of a planted and a real song is right if the real one is that original, or
was in the original's group before anything was planted.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

import gemdb
from bench import synthetic
from bench.common import corpora, heading, hum_files, parser, row, scratch
from bench.hum_scale import real_tunes
from gemdb import Melody, Song
from gemdb.audio.query import read_query
from gemdb.audio.simulate import simulate_track
from gemdb.audio.transcribe import transcribe
from gemdb.music.read import read_songs

Random = np.random.Generator
UNRELATED = "unrelated synthetic songs"


def moved(pitches: np.ndarray, seconds: np.ndarray, random: Random) -> Melody:
    return Melody(pitches + random.integers(-7, 8), seconds * 2 ** random.uniform(-1, 1))


def notes_of(melody: Melody) -> tuple[np.ndarray, np.ndarray]:
    """The pitches, and the seconds until each next note."""
    return melody.pitches, np.diff(melody.onsets, append=melody.onsets[-1] + melody.durations[-1])


def varied(share: float) -> Callable[[Melody, Random], Melody]:
    """Change this share of the notes: to another of the tune's pitches, into two, or into none."""

    def vary(melody: Melody, random: Random) -> Melody:
        scale, notes = np.unique(melody.pitches), []
        for pitch, seconds in zip(*notes_of(melody), strict=True):
            near = scale.take(
                scale.searchsorted(pitch) + random.choice([-2, -1, 1, 2]), mode="clip"
            )
            change = random.integers(3) if random.random() < share and notes else None
            if change == 0:
                notes.append([near, seconds])
            elif change == 1:
                notes += [[pitch, seconds / 2], [near, seconds / 2]]
            elif change == 2:
                notes[-1][1] += seconds
            else:
                notes.append([pitch, seconds])
        return moved(*np.transpose(notes), random)

    return vary


def rearranged(melody: Melody, random: Random) -> Melody:
    """The second half twice, and then the first."""
    first, second = np.array_split(np.arange(len(melody)), 2)
    return moved(*(column[np.r_[second, second, first]] for column in notes_of(melody)), random)


def first_half(melody: Melody, random: Random) -> Melody:
    return moved(*(column[: len(melody) // 2] for column in notes_of(melody)), random)


def sung(melody: Melody, random: Random) -> Melody:
    """Up to a minute from a simulated untrained singer, transcribed."""
    seed = int(random.integers(1 << 30))
    return transcribe(simulate_track(melody, seed=seed, seconds=60, start=0))


CHANGES = {
    "key and tempo alone": varied(0),
    "10% of the notes changed": varied(0.1),
    "25% of the notes changed": varied(0.25),
    "halves swapped, and one repeated": rearranged,
    "the first half alone": first_half,
    "sung through by a simulated singer": sung,
}


def planted(songs: list[Song], each: int) -> Iterator[Song]:
    """Songs whose metadata says which `kind` of version they are, and `of` which song."""
    random = np.random.default_rng(1)
    originals = iter(random.permutation(len(songs)))
    for kind, change in CHANGES.items():
        for song in (songs[at] for at in islice(originals, each)):
            with suppress(gemdb.InputError):
                fields = {"kind": kind, "of": song.id}
                yield Song(f"planted {song.id}", change(song.melody, random), metadata=fields)
    for song in synthetic.songs(each):
        yield Song(song.id, song.melody, metadata={"kind": UNRELATED, "of": None})


def real_versions(quick: bool) -> Iterator[Song]:
    """Real hums of songs in the catalogue, and arrangements with their authors' melody tracks."""
    for corpus, step in ("mir", 14), ("ioacas", 3):
        for path, song, _ in [] if quick else hum_files(corpus)[::step]:
            with suppress(gemdb.InputError):
                fields = {"kind": f"real hums of a few bars ({corpus})", "of": song}
                yield Song(str(path), transcribe(read_query(path)), metadata=fields)
    for path in sorted((corpora() / "arrangements" / "full").iterdir())[:: 20 if quick else 3]:
        [full] = read_songs(path.read_bytes(), path.name).songs
        [tune] = read_songs((path.parents[1] / "melody" / path.name).read_bytes(), path.name).songs
        yield Song(f"melody {full.id}", tune.melody)
        fields = {"kind": "real MIDI arrangements", "of": f"melody {full.id}"}
        yield Song(full.id, full.melody, metadata=fields, alternatives=full.alternatives)


def groups_of(db: gemdb.Database) -> dict[str, set[str]]:
    """Print a row about `duplicates`, and return the ids in the group of each song that has one."""
    began = time.process_time()
    groups = [{song.id for song in group} for group in db.duplicates()]
    seconds = time.process_time() - began
    row(len(db), seconds, len(groups), sum(map(len, groups)), len(groups[0]))
    return {id: group for group in groups for id in group}


def studio(db: gemdb.Database) -> None:
    """Released songs as full mixes, and charts of their sung notes, among the songs in `db`."""
    added = db.add(corpora() / "mixes" / "studio").added
    stems = {id: Path(db[id].source).stem for id in added}
    found = [(stems[id], stems.get(other.id)) for id in added for other in db.versions(id)]
    right = sum(own == other for own, other in found)
    heading("studio mixes and their charts", "whose partner `versions` finds", "wrong versions")
    row(len(added), right, len(found) - right)


def main() -> None:
    quick, data = parser(__doc__).parse_args().quick, corpora()
    with scratch() as folder, gemdb.open(folder / "real") as db:
        db.add([data / "songs" / "mir", data / "songs" / "ioacas", data / "formats" / "abc"])
        db.add([] if quick else real_tunes())
        versions = [*planted(list(db), 20 if quick else 200), *real_versions(quick)]
        db.add(song for song in versions if not song.metadata)
        db.versions(next(iter(db)).id)  # Compiles the kernels.
        heading("songs", "CPU seconds", "groups", "songs in groups", "largest group")
        before = groups_of(db)
        versions = [song for song in versions if song.metadata]
        db.add(versions)
        after = groups_of(db)
        report(versions, before, after)
        studio(db)


def report(versions: list[Song], before: dict[str, set[str]], after: dict[str, set[str]]) -> None:
    heading("planted", "songs", "recall", "pairs", "precision")
    added = {song.id for song in versions}
    for kind in dict.fromkeys(song.metadata["kind"] for song in versions):
        some = [song for song in versions if song.metadata["kind"] == kind]
        found = pairs = right = 0
        for song in some:
            original, group = song.metadata["of"], after.get(song.id, set()) - added
            found += original in group
            pairs += len(group)
            right += len(group & before.get(original, {original}))
        recall = "" if kind == UNRELATED else found / len(some)
        row(kind, len(some), recall, pairs, right / pairs if pairs else "")


if __name__ == "__main__":
    main()
