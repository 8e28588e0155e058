import pytest

import gemdb
from gemdb import starter
from gemdb.common.display import TextTable
from tests.dtw.naive import walks


def opening(report):
    """The paragraph below a report's title, on one line."""
    return " ".join(report.paragraphs()[1][0].split())


def table_of(report, corner):
    """The rows of the first table whose first column is `corner`, by their first cells."""
    tables = (block for block in report.blocks() if isinstance(block, TextTable))
    return {name: cells for name, *cells in next(t for t in tables if t.columns[0] == corner).rows}


@pytest.fixture(scope="session")
def songs(tmp_path_factory):
    """The starter tunes, for tests that only read."""
    with gemdb.open(tmp_path_factory.mktemp("reports") / "songs.gem") as database:
        database.add(starter.songs())
        yield database


@pytest.fixture
def series(tmp_path):
    settings = {"length": 32, "radius": 2, "normalize": "z", "frames": 8, "page_size": 64}
    with gemdb.open_series(tmp_path / "walks.gem", **settings) as database:
        database.add(walks(1500, 32))
        yield database
