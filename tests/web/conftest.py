import numpy as np
import pytest
from fastapi.testclient import TestClient

import gemdb
from gemdb import starter
from gemdb.web.app import create_app
from tests.audio.sounds import encode


@pytest.fixture(scope="session")
def hum():
    """The bytes of a WAV file of Ode to Joy."""
    audio = starter.hum("ode-to-joy")
    return encode(audio.samples, audio.rate)


@pytest.fixture(scope="session")
def tunes(tmp_path_factory):
    with gemdb.open(tmp_path_factory.mktemp("web") / "tunes.gem") as db:
        db.add(starter.songs())
        yield db


@pytest.fixture
def db(tunes, tmp_path):
    """A copy of the starter catalogue."""
    tunes.backup(tmp_path / "songs.gem")
    with gemdb.open(tmp_path / "songs.gem") as db:
        yield db


@pytest.fixture(scope="session")
def lossless():
    """Greensleeves, sung after three seconds of silence, in a format that no browser plays."""
    audio = starter.hum("greensleeves")
    samples = np.concatenate([np.zeros(3 * audio.rate), audio.samples])
    return encode(samples, audio.rate, "wv", "wavpack", tags={"title": "Mine", "artist": "Åsa"})


@pytest.fixture
def music(db, lossless, tmp_path):
    """A folder with that recording. It is in `db` as "mine", in place of the score."""
    (folder := tmp_path / "music").mkdir()
    (folder / "mine.wv").write_bytes(lossless)
    db.remove("greensleeves")
    db.add(folder)
    return folder


@pytest.fixture
def connect():
    """A client of an application in this process."""
    return lambda db, **options: TestClient(create_app(db, **options), "http://localhost:8000")


@pytest.fixture
def client(connect, db):
    with connect(db) as client:
        yield client
