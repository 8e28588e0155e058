import pytest

import gemdb


@pytest.fixture
def db(tmp_path):
    with gemdb.open(tmp_path / "songs.gem") as db:
        yield db


@pytest.fixture
def tunes(tmp_path):
    folder = tmp_path / "tunes"
    folder.mkdir()
    return folder
