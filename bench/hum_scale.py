"""Hum search as the catalogue grows: its time and accuracy, and what each part of it saves.

Time is the median for all that follows pitch tracking, on one thread, in yardsticks: the time that
swift-f0 takes on the same recordings in the same run.
"""

import importlib.util
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

import gemdb
from bench.common import corpora, heading, parser, row, scratch, timed
from bench.hum_data import CorpusHum, catalogue, rank_in, recordings
from gemdb.audio.decode import decode
from gemdb.audio.pitch import swift_f0
from gemdb.index import route
from gemdb.index.results import Stats
from gemdb.index.views import IndexView
from gemdb.matching.pipeline import BOOSTED, STATISTICAL
from gemdb.music.read import read_songs
from gemdb.songs.search import windows
from gemdb.songs.search.queries import hear, hum_windows
from gemdb.songs.snapshot import WindowSearch

YARDSTICK_EVERY = 8  # Hums. Timing each would double the run.


class Searches(NamedTuple):
    ranks: np.ndarray
    seconds: float
    yardsticks: float
    stats: list[Stats]

    @property
    def shares(self) -> list[str]:
        """MRR, top 1 and top 10."""
        found = (1 / self.ranks, self.ranks <= 1, self.ranks <= 10)
        return [f"{values.mean():.3f}" for values in found]


def search_all(db: gemdb.Database, hums: Sequence[CorpusHum], **options: Any) -> Searches:
    ranks, seconds, yardsticks, stats = [], [], [], []
    detector = swift_f0().SwiftF0(threads=1, spin=False)
    for hum in hums[:5]:
        db.search(hum.track, **options)
    for at, hum in enumerate(hums):
        if at % YARDSTICK_EVERY == 0:
            audio = decode(hum.path)
            yardsticks.append(timed(detector.detect, audio.samples, audio.rate)[0])
        taken, matches = timed(db.search, hum.track, 20, **options)
        seconds.append(taken)
        ranks.append(rank_in(matches, hum.song))
        stats.append(matches.stats)
    median = float(np.median(seconds))
    return Searches(np.array(ranks), median, median / float(np.median(yardsticks)), stats)


def efforts(db: gemdb.Database, hums: Sequence[CorpusHum]) -> None:
    """What accuracy costs: more or fewer lines read, and the skim or the votes alone."""
    with db.snapshot() as snapshot:
        usual = windows.Effort.of(snapshot.note_count)
    variants = {
        f"{lines:,} lines": usual._replace(lines=lines)
        for lines in (usual.lines // 4, 4 * usual.lines)
    }
    variants["the skim alone"] = usual._replace(hits=1, pages=1, voted=1)
    variants["the votes alone"] = usual._replace(voted=usual.lines - 1)
    heading(f"{len(db):,} songs, {len(hums)} hums", "ms", "yardsticks", "MRR", "top 1", "top 10")
    for name, effort in variants.items():
        with patch.object(windows.Effort, "for_scope", return_value=effort):
            found = search_all(db, hums)
        row(name, 1e3 * found.seconds, found.yardsticks, *found.shares)


def page_choices(db: gemdb.Database, hums: Sequence[CorpusHum]) -> None:
    """The share of a hum's true hits that each way of choosing pages finds, and its time."""

    def nearest_boxes(points: np.ndarray, view: IndexView, budget: int) -> np.ndarray:
        low, high = view.pages.boxes[:, 0].transpose(1, 0, 2)
        gaps = np.array([np.abs(point - np.clip(point, low, high)).sum(axis=1) for point in points])
        return gaps.argsort(axis=1)[:, :budget]

    def without_r_tree() -> Any:
        return patch.object(route, "within_reach", lambda pages, *_: pages.copy())

    asked = [hum_windows(hear(hum.track)[0].spans).values for hum in hums]
    heading(f"{len(db):,} songs, {len(hums)} hums", "pages read", "ms", "true hits found")
    with db.snapshot() as snapshot:
        hits, pages, *_ = windows.Effort.of(snapshot.note_count)
        true: list[set[tuple[int, int]]] = []
        for name, budget, way in (
            ("no budget", None, nullcontext()),
            ("no budget, no R-tree", None, without_r_tree()),
            ("nearest centres", pages, nullcontext()),
            ("nearest centres, no R-tree", pages, without_r_tree()),
            ("nearest boxes", pages, patch.object(route, "nearest_pages", nearest_boxes)),
        ):
            search = WindowSearch(asked[0], None, hits, windows.STEP_CHARGE, budget, None)
            with way:
                snapshot.nearest_windows(search)
                runs = [timed(snapshot.nearest_windows, search._replace(windows=w)) for w in asked]
            found = [set(zip(one.row.tolist(), one.id.tolist(), strict=True)) for _, one in runs]
            true = true or found
            tree, boxes = Stats.total(stage for _, one in runs for stage in one.stats[:2])
            share = sum(map(len, map(set.intersection, true, found))) / sum(map(len, true))
            milliseconds = 1e3 * float(np.median([seconds for seconds, _ in runs]))
            row(name, f"{boxes.candidates_out / tree.candidates_in:.2%}", milliseconds, share)


def filters(db: gemdb.Database, hums: Sequence[CorpusHum]) -> None:
    """Stages 4 to 6 with and without stages 4 and 5."""
    default = gemdb.load_pipeline("default")
    heading(f"filters, {len(hums)} hums", "stages 4 to 6, ms", "MRR", "top 1", "top 10")
    choices = {"both": (), "stage 5 only": (STATISTICAL,), "stage 4 only": (BOOSTED,)}
    for name, without in {**choices, "neither": (STATISTICAL, BOOSTED)}.items():
        sections = tuple(section for section in default.sections if section.name not in without)
        found = search_all(db, hums, pipeline=replace(default, sections=sections))
        seconds = [Stats(stats[-len(sections) :]).seconds for stats in found.stats]
        row(name, 1e3 * float(np.median(seconds)), *found.shares)


def real_tunes() -> Iterator[gemdb.Song]:
    """The tunebooks that music21 ships, which hold the whole Essen collection."""
    package = Path(importlib.util.find_spec("music21").origin).parent
    for number, path in enumerate(sorted((package / "corpus").rglob("*.abc"))):
        with suppress(gemdb.InputError):
            yield from read_songs(path.read_bytes(), f"{number}.abc").songs


def real_against_synthetic(hums: Sequence[CorpusHum]) -> None:
    heading(f"beside the hummed songs, {len(hums)} hums", "songs", "MRR", "top 1", "top 10")
    with scratch() as folder, gemdb.open(folder / "real") as db:
        data = corpora()
        db.add([data / "songs" / "mir", data / "songs" / "ioacas", data / "formats" / "abc"])
        db.add(real_tunes())
        row("real tunes", songs := len(db), *search_all(db, hums).shares)
    with catalogue(["mir"], songs=songs) as db:
        row("Essen's 2,000 and synthetic songs", len(db), *search_all(db, hums).shares)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the catalogues here")
    args = options.parse_args()
    sizes = [2048, *([] if args.quick else [100_000]), *([1_000_000] if args.full else [])]
    hums = recordings("mir")[:: 50 if args.quick else 1]
    with ExitStack() as stack:
        dbs = [
            stack.enter_context(
                catalogue(["mir"], songs=n, keep=args.keep and args.keep / f"{n}.gem")
            )
            for n in sizes
        ]
        heading("songs", "hums", "ms", "yardsticks", "MRR", "top 1", "top 10")
        for db, step in zip(dbs, (1, 3, 5), strict=False):
            found = search_all(db, hums[::step])
            row(len(db), len(found.ranks), 1e3 * found.seconds, found.yardsticks, *found.shares)
        efforts(dbs[-1], hums[::5])
        page_choices(dbs[-1], hums[::100])
        filters(dbs[0], hums[::17])
    if not args.quick:
        real_against_synthetic(hums[::5])


if __name__ == "__main__":
    main()
