import pytest

import gemdb
from gemdb.series.recordings import search, tables


@pytest.fixture(autouse=True, scope="module")
def small_pieces():
    """Chunks and tiles whose ends a short recording crosses."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "CHUNK_SAMPLES", 100)
        patch.setattr(search, "TILE_WINDOWS", 64)
        yield


@pytest.fixture
def db(tmp_path):
    with gemdb.open_series(tmp_path / "db", length=16, radius=2, normalize="z") as db:
        yield db
