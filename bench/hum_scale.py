"""Hum search as the catalogue grows: its time and accuracy, and what each part of it saves.

Time is the median for all that follows pitch tracking, on one thread, in yardsticks: the time that
swift-f0 takes on the same recordings in the same run.
"""

import importlib.util
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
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
from gemdb.matching.pipeline import BOOSTED, STATISTICAL
from gemdb.music.read import read_songs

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


def page_budget(db: gemdb.Database, hums: Sequence[CorpusHum]) -> None:
    def every_page(visits: np.ndarray, *_: Any) -> np.ndarray:
        return visits.copy()

    variants = {
        "page budget": search_all(db, hums),
        "no budget": search_all(db, hums, page_budget=None),
    }
    with patch.object(route, "within_reach", every_page):
        variants["no budget, no R-tree"] = search_all(db, hums, page_budget=None)
    heading(f"{len(db):,} songs, {len(hums)} hums", "pages read", "ms", "MRR", "top 1", "top 10")
    for name, found in variants.items():
        tree, boxes = Stats.total(s for stats in found.stats for s in stats if s.unit == "pages")
        read = f"{boxes.candidates_out / tree.candidates_in:.1%}"
        row(name, read, 1e3 * found.seconds, *found.shares)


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
        page_budget(dbs[:2][-1], hums[::27])
        filters(dbs[0], hums[::17])
    if not args.quick:
        real_against_synthetic(hums[::5])


if __name__ == "__main__":
    main()
