"""The user's own files: playing their recordings, and syncing their folder."""

import io
import wave
from dataclasses import replace

import numpy as np
import pytest
from fastapi.testclient import TestClient

import gemdb
from gemdb.web.access import Access
from gemdb.web.app import create_app

TOKEN = "a-token-for-tests"
SOUND = "/api/sound/mine"
TUNE = b"X:1\nT:One\nK:C\nCEGc BGEC|DFAd cAFD|\n"


def samples_of(answer):
    with wave.open(io.BytesIO(answer.content)) as file:
        assert (file.getnchannels(), file.getframerate()) == (2, 44_100)
        return np.frombuffer(file.readframes(file.getnframes()), np.int16).reshape(-1, 2)


def test_a_part_of_the_recording_is_served_while_its_file_is_there(client, music):
    silent, sung = (client.get(SOUND, params={"start": at, "seconds": 2}) for at in (0.5, 4))
    assert samples_of(sung).shape == (88_200, 2) and samples_of(sung).std() > 100
    assert not samples_of(silent).any() and not len(samples_of(client.get(f"{SOUND}?start=999")))
    for wrong in ("seconds=31", "start=nan", "start=-1", "path=x"):
        assert client.get(f"{SOUND}?{wrong}").status_code == 422
    (music / "mine.wv").write_bytes(b"no longer sound")
    damaged = client.get(SOUND)
    (music / "mine.wv").unlink()
    gone = client.get(SOUND)
    assert (damaged.status_code, gone.status_code) == (422, 404)
    assert "mine.wv" not in damaged.text + gone.text


def test_no_other_file_is_served(client, db, music, lossless):
    (music / "score.abc").write_bytes(TUNE)
    db.add(music)
    (music / "score.abc").write_bytes(lossless)
    assert client.get("/api/sound/score").status_code == 404


def test_strangers_get_neither_the_music_nor_its_path(connect, db, music, lossless):
    client = connect(db, access=Access(token=TOKEN), sync=music)
    for method, path in [("GET", SOUND), ("GET", "/api/sync"), ("POST", "/api/sync")]:
        assert client.request(method, path).status_code == 401
    assert client.get(SOUND, headers={"authorization": f"Bearer {TOKEN}"}).status_code == 200
    db.add(gemdb.Song("again", db["mine"].melody))
    reads = ("songs?keyword=mine", "songs/mine", "versions/again", "statistics")
    answers = [client.get(f"/api/{path}") for path in reads]
    answers.append(client.post("/api/search?detail=true", files={"file": lossless}))
    answers.append(client.get("/api/duplicates", headers={"authorization": f"Bearer {TOKEN}"}))
    assert all(answer.is_success and "mine.wv" not in answer.text for answer in answers)
    assert all(music.parent.name not in answer.text for answer in answers)
    for name in ("where=source=x", "sort=source"):
        assert client.get(f"/api/songs?{name}").status_code == 422


@pytest.mark.parametrize(("peer", "status"), [("192.0.2.7", 403), ("::ffff:127.0.0.1", 200)])
def test_with_no_token_other_machines_only_search_and_browse(db, music, peer, status):
    """The peer is only a name in the request's scope: no socket is opened."""
    client = TestClient(create_app(db, sync=music), "http://localhost", client=(peer, 5000))
    for path in (SOUND, "/api/labels/export", "/api/sync"):
        assert client.get(path).status_code == status
    assert client.patch("/api/songs/mine", json={"title": "Theirs"}).status_code == status
    assert client.get("/api/songs").status_code == 200


@pytest.mark.parametrize("name", ["mine.wv", "copy.wv"])
def test_uploading_a_known_recording_neither_unlinks_nor_names_its_file(
    client, music, lossless, name
):
    answer = client.post("/api/songs", files={"file": (name, lossless)})
    assert answer.is_success and music.parent.name not in answer.text
    assert client.get(SOUND).status_code == 200


@pytest.mark.parametrize("fields", [{}, {"id": "mine"}])
def test_an_uploaded_recording_is_kept_if_asked_and_goes_with_its_song(
    client, db, lossless, fields
):
    for keep, status in (False, 404), (True, 200):
        client.post(
            "/api/songs", files={"file": ("mine.wv", lossless)}, data=fields | {"keep": keep}
        )
        assert client.get(SOUND).status_code == status
        assert [file.read_bytes() for file in db.path.glob("uploads/*")] == [lossless] * keep
        assert client.delete("/api/songs/mine").status_code == 204
        assert not list(db.path.glob("uploads/*"))


def test_a_backup_has_the_uploaded_recordings(client, db, lossless, tmp_path):
    client.post("/api/songs", files={"file": ("mine.wv", lossless)}, data={"keep": True})
    db.backup(tmp_path / "copy")
    assert [file.read_bytes() for file in tmp_path.glob("copy/uploads/*")] == [lossless]


def test_a_later_song_with_the_same_id_does_not_play_an_upload(client, db, lossless):
    client.post("/api/songs", files={"file": ("mine.wv", lossless)}, data={"keep": True})
    db.add(replace(db["mine"], melody=db["ode-to-joy"].melody), replace=True)
    assert client.get(SOUND).status_code == 404


def test_only_the_folder_that_the_server_was_given_is_synced(connect, client, db, music, tmp_path):
    assert client.post("/api/sync").status_code == 404
    client = connect(db, sync=music)
    (music / "new.abc").write_bytes(TUNE)
    (tmp_path / "other.abc").write_bytes(TUNE)
    assert client.post("/api/sync", params={"folder": str(tmp_path)}).status_code == 422
    preview = client.post("/api/sync?dry_run=true").json()
    assert preview["added"] == ["new"] and "new" not in db
    assert preview["skipped"] == [{"source": "mine.wv", "reason": "unchanged"}]
    assert client.post("/api/sync").json() == preview and "new" in db
    assert client.get("/api/sync").json() == {"running": False, "done": 2, "total": 2}


@pytest.mark.parametrize("body", ["json", "data"])
def test_a_dry_run_in_the_body_is_not_taken_for_a_sync(connect, db, music, body):
    (music / "new.abc").write_bytes(TUNE)
    answer = connect(db, sync=music).post("/api/sync", **{body: {"dry_run": True}})
    assert answer.status_code == 422 and "new" not in db
