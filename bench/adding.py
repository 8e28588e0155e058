"""Adding songs: MIDI files against symusic's parse, and a stream of synthetic songs."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import symusic

import gemdb
from bench import synthetic
from bench.common import corpora, heading, parser, row, scratch, timed
from gemdb.music.read import read_songs

FOLDERS = ("songs/essen", "arrangements/full")
REPEATS = 3


def midi(folder: Path) -> None:
    paths = sorted(folder.iterdir())

    def parse() -> None:
        for path in paths:
            symusic.Score.from_midi(path.read_bytes(), sanitize_data=True)

    def read() -> None:
        for path in paths:
            read_songs(path.read_bytes(), path.name)

    def add() -> tuple[float, float]:
        with scratch() as empty, gemdb.open(empty) as db:
            return timed(db.add, folder)[0], timed(db.add, folder)[0]

    parsing, reading = (min(timed(each)[0] for _ in range(REPEATS)) for each in (parse, read))
    adding, again = min(add() for _ in range(REPEATS))
    times = (1e3 * seconds / len(paths) for seconds in (parsing, reading, adding, again))
    row(folder.relative_to(corpora()), len(paths), *times, adding / parsing)


@contextmanager
def peak_memory() -> Iterator[list[int]]:
    """Sample the memory that is not mapped from files. The list holds its peak."""
    peak, done = [0], threading.Event()

    def sample() -> None:
        while not done.wait(0.05):
            memory = psutil.Process().memory_info()
            peak[0] = max(peak[0], memory.rss - getattr(memory, "shared", 0))

    threading.Thread(target=sample, daemon=True).start()
    yield peak
    done.set()


def stream(count: int) -> None:
    with scratch() as path:
        with gemdb.open(path) as db, peak_memory() as peak:
            cpu = time.process_time()
            seconds, _ = timed(db.add, synthetic.songs(count))
            cores = (time.process_time() - cpu) / seconds
            with db.snapshot() as snapshot:
                bytes_a_note = db.size() / snapshot.note_count
        opening, db = timed(gemdb.open, path)
        db.close()
    row(count, seconds, 1e3 * seconds / count, cores, peak[0] / 2**30, bytes_a_note, opening)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--songs", type=int, nargs="+", help="stream these counts, and no files")
    args = options.parse_args()
    with scratch() as path, gemdb.open(path) as db:
        db.add(synthetic.songs(500))  # Loads the kernels.
    if not args.songs:
        heading("folder", "files", "symusic, ms", "read, ms", "add, ms", "again, ms", "add/symusic")
        for folder in FOLDERS[: 1 if args.quick else None]:
            midi(corpora() / folder)
    heading("synthetic songs", "seconds", "ms a song", "cores", "GiB", "bytes a note", "open, s")
    counts = [10_000, 100_000, 1_000_000][: 1 if args.quick else 3 if args.full else 2]
    for count in args.songs or counts:
        stream(count)


if __name__ == "__main__":
    main()
