"""One interface to both kinds of database, for scripts and tests that compare them with a dict.

An item is made from a seed, and has a number for its key. `contents` reads a database back as
`{key: seed}`, and fails if any item is not exactly what its seed makes.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import gemdb
from gemdb.music.melody import Lines
from gemdb.music.phrases import song_phrases


class SongKind:
    name = "songs"
    #: So many items overflow the tail of an index, which is then packed into pages.
    bulk = 150

    def open(self, path: Path, **options: Any) -> Any:
        return gemdb.open(path, **options)

    def item(self, seed: int) -> gemdb.Melody:
        random = np.random.default_rng(seed)
        return gemdb.Melody(random.integers(55, 80, 40), random.integers(1, 5, 40) / 4)

    def put(self, db: Any, seeds: Mapping[int, int]) -> None:
        songs = [
            gemdb.Song(str(key), self.item(seed), f"seed {seed}") for key, seed in seeds.items()
        ]
        db.add(songs, replace=True)

    def remove(self, db: Any, keys: Iterable[int]) -> None:
        db.remove(map(str, keys))

    def contents(self, db: Any) -> dict[int, int]:
        seeds = {}
        for song in db:
            seed = seeds[int(song.id)] = int(song.title.removeprefix("seed "))
            assert song.melody == self.item(seed)
        return seeds

    def nearest(self, db: Any, seed: int, k: int) -> list[tuple[int, float]]:
        first_phrase = song_phrases(Lines.of([self.item(seed)])).values[0] / 2
        return [(int(found.song.id), found.distance) for found in db.knn(first_phrase, k)]


class SeriesKind:
    name = "series"
    bulk = 4200
    length, radius = 16, 2

    def open(self, path: Path, **options: Any) -> Any:
        return gemdb.open_series(
            path, length=self.length, radius=self.radius, normalize=None, **options
        )

    def item(self, seed: Any) -> Any:
        """A series, or one for each of an array of seeds. Its first sample tells the seed."""
        seed = np.asarray(seed)[..., None]
        values = np.sin(seed * np.arange(self.length) ** 1.5)
        values[..., :1] = seed / 2**24
        return values.astype(np.float32)

    def put(self, db: Any, seeds: Mapping[int, int]) -> None:
        db.add(self.item(list(seeds.values())), ids=list(seeds), replace=True)

    def remove(self, db: Any, keys: Iterable[int]) -> None:
        db.remove(list(keys))

    def contents(self, db: Any) -> dict[int, int]:
        keys = list(db)
        rows = np.array([db[key] for key in keys]).reshape(-1, self.length)
        seeds = (rows[:, 0] * 2**24).astype(int)
        assert np.array_equal(rows, self.item(seeds))
        return dict(zip(keys, seeds.tolist(), strict=True))

    def nearest(self, db: Any, seed: int, k: int) -> list[tuple[int, float]]:
        found = db.knn(self.item(seed), k)
        return list(zip(found.ids.tolist(), found.distances.tolist(), strict=True))


KINDS = (SongKind(), SeriesKind())
