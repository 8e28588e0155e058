import subprocess
import sys
from urllib.parse import quote

import numpy as np
import pytest

import gemdb
from gemdb import starter
from gemdb.audio.simulate import simulate_audio
from tests.audio.sounds import encode

ODE = "ode-to-joy"
TYPED_ODE = "E4 E4 F4 G4 G4 F4 E4 D4 C4 C4 D4 E4"
NOTES = {"pitches": [60, 67, 61, 70, 58, 66, 72, 63, 59, 69, 62, 71], "durations": [0.4] * 12}
BOOK = b"X:1\nT:One\nK:C\nCEGc BGEC|DFAd cAFD|\n\nX:2\nT:Two\nK:G\nGBdg fdBG|AceA gecA|\n"


def ids(response):
    return [match["id"] for match in response.json()["matches"]]


def test_a_search_answers_as_the_library_does(client, db, hum):
    answer = client.post("/api/search", files={"file": ("C:\\hums\\mine.wav", hum)}).json()
    direct = db.search(hum).to_json()
    assert list(answer) == ["query", "matches", "stats", "good"] and answer["query"] == "mine.wav"
    assert answer["matches"] == direct["matches"] and answer["matches"][0]["id"] == ODE
    assert [stage["name"] for stage in answer["stats"]] == [s["name"] for s in direct["stats"]]


@pytest.mark.parametrize("where", ["data", "params"])
def test_options_go_in_the_form_or_the_address(client, hum, where):
    found = client.post("/api/search", files={"file": hum}, **{where: {"k": 2}})
    assert len(ids(found)) == 2
    found = client.post("/api/search", files={"file": hum}, **{where: {"keyword": "joy"}})
    assert ids(found)[0] == ODE and "happy-birthday" not in ids(found)


def test_detail_lays_the_hum_on_the_matched_notes(client, hum):
    answer = client.post("/api/search?detail=true", files={"file": hum}).json()
    best = answer["matches"][0]
    notes, (time, pitch) = best["passage"]["notes"], np.transpose(best["passage"]["hum"])
    assert answer["good"] and notes["onsets"][0] == pytest.approx(best["start"], abs=1e-3)
    assert notes["onsets"][-1] + notes["durations"][-1] == pytest.approx(best["end"], abs=1e-3)
    under = np.array(notes["pitches"])[np.searchsorted(notes["onsets"], time, side="right") - 1]
    assert np.median(np.abs(pitch - under)[pitch > 0]) < 0.6


@pytest.mark.parametrize("text", [TYPED_ODE, "*RUURDDDDRUURDR"])
def test_typed_melodies(client, text):
    assert ODE in ids(client.post("/api/search?detail=true", data={"text": text, "k": 2}))


def test_text_is_never_a_path(client, hum, tmp_path):
    (tmp_path / "hum.wav").write_bytes(hum)
    answer = client.post("/api/search", data={"text": str(tmp_path / "hum.wav")})
    assert answer.status_code == 422 and "not a note" in answer.json()["error"]
    assert client.post("/api/search", data={"file": str(tmp_path / "hum.wav")}).status_code == 422


def test_silence_is_refused_as_the_command_does(client):
    answer = client.post("/api/search", files={"file": ("a.wav", encode(np.zeros(32_000)))})
    assert answer.status_code == 422 and list(answer.json()) == ["query", "error"]
    assert answer.json()["error"].startswith("the recording is silent")


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "words"),
    [
        ("POST", "search", {}, 422, "'file'"),
        ("POST", "search", {"files": {"file": ("a.wav", b"")}}, 422, "empty"),
        ("POST", "search", {"files": {"file": b"\1\2 no sound"}}, 422, "not a recording"),
        ("POST", "search", {"data": {"text": TYPED_ODE, "k": 0}}, 422, "k: "),
        ("POST", "search?k=101", {"data": {"text": TYPED_ODE}}, 422, "k: "),
        ("POST", "search", {"headers": {"content-type": "multipart/form-data"}}, 400, "boundary"),
        (
            "POST",
            "knn",
            {"content": "{", "headers": {"content-type": "application/json"}},
            422,
            "JSON",
        ),
        ("POST", "knn", {"json": {"query": []}}, 422, "MIDI"),
        ("POST", "knn", {"json": {"query": [60], "kk": 1}}, 422, "kk"),
        ("POST", "songs", {"files": {"file": ("a.mid", b"junk")}}, 422, "a.mid"),
        ("POST", "songs", {"files": {"file": ("a.pdf", b"junk")}}, 422, "not a MIDI"),
        (
            "POST",
            "songs",
            {"files": {"file": ("b.abc", BOOK)}, "data": {"id": "x"}},
            422,
            "2 tunes",
        ),
        ("PUT", "songs/x", {"json": {"melody": NOTES | {"pitches": [440] * 12}}}, 422, "not Hz"),
        ("PUT", "songs/x", {"json": {"melody": NOTES, "metadata": {"n": 2**70}}}, 422, "'x'"),
        ("GET", "songs/missing", {}, 404, "'missing'"),
        ("DELETE", "songs/missing", {}, 404, "'missing'"),
        ("GET", "songs?start=-1", {}, 422, "start"),
        ("GET", "nothing", {}, 404, "Not Found"),
        ("GET", "search", {}, 405, "Not Allowed"),
    ],
)
def test_errors_are_json(connect, tunes, method, path, body, status, words):
    answer = connect(tunes).request(method, f"/api/{path}", **body)
    assert (answer.status_code, len(tunes)) == (status, len(starter.songs()))
    assert words in answer.json()["error"]


def test_a_storage_error_shows_no_path(client, db, caplog):
    db.close()
    answer = client.get("/api/health")
    assert answer.status_code == 500 and db.path.name not in answer.text
    assert db.path.name in caplog.text


def test_knn_on_phrases(client, db):
    pitches = np.repeat(db[ODE].melody.pitches[:15], 4).tolist()
    answer = client.post("/api/knn", json={"query": pitches, "k": 3}).json()
    direct = [(near.song.id, near.distance) for near in db.knn(pitches, 3)]
    assert [(near["id"], near["distance"]) for near in answer["phrases"]] == direct
    assert len(client.post("/api/knn", json={"query": NOTES}).json()["phrases"]) == 10


@pytest.mark.parametrize("id", ["plain", "book#2", "a/b c?", "茉莉花 100%"])
def test_a_song_is_put_read_replaced_and_removed(client, db, id):
    address = f"/api/songs/{quote(id, safe='')}"
    song = {"title": "<b>Zigzag</b>", "melody": NOTES, "lyrics": "=1+1", "metadata": {"year": 1999}}
    assert client.put(address, json=song).status_code == 201
    read = client.get(address).json()
    assert (read["id"], read["title"], read["lyrics"]) == (id, song["title"], "=1+1")
    assert read["melody"]["durations"] == NOTES["durations"] and read["metadata"] == {"year": 1999}
    assert client.put(address, json=read | {"title": "New"}).status_code == 200
    assert db[id].title == "New"
    assert client.delete(address).status_code == 204 and id not in db


def test_what_json_lacks_spoils_no_answer(client, db, hum):
    title, metadata = "caf\udce9", {"year": float("nan"), "cover": b"\xff", "by": "\udce9"}
    db.add(gemdb.Song(ODE, db[ODE].melody, title, metadata), replace=True)
    assert client.post("/api/search", files={"file": hum}).json()["matches"][0]["title"] == title
    [listed] = client.get("/api/songs?keyword=ode-to-joy").json()["songs"]
    assert listed["metadata"] == {"year": None, "cover": repr(b"\xff"), "by": "\udce9"}
    assert client.get(f"/api/songs/{ODE}").json()["title"] == title


def test_files_are_added_once_and_by_name_alone(client, db):
    book = {"file": ("../../book.abc", BOOK)}
    assert client.post("/api/songs", files=book).json()["added"] == ["book#1", "book#2"]
    assert client.post("/api/songs", files=book).json()["added"] == []
    longer = {"file": ("book.abc", BOOK + b"\nX:3\nT:Three\nK:D\nDEFG ABcd|fdAF D4|\n")}
    assert client.post("/api/songs", files=longer).json()["added"] == ["book#3"]
    single = {"file": ("one.abc", BOOK.partition(b"X:2")[0])}
    assert client.post("/api/songs", files=single, data={"id": "book#1"}).status_code == 409
    edited = {"file": ("book.abc", BOOK.replace(b"Two", b"Deux"))}
    assert (
        "book#2"
        in client.post("/api/songs", files=edited, data={"replace": True}).json()["updated"]
    )
    assert db["book#2"].title == "Deux"


def test_a_song_is_edited_in_part(client, db):
    before = db[ODE]
    answer = client.patch(f"/api/songs/{ODE}", json={"title": "Freude", "metadata": {"year": 1824}})
    assert (answer.status_code, answer.json()["title"]) == (200, "Freude")
    assert (db[ODE].melody, db[ODE].metadata) == (before.melody, {**before.metadata, "year": 1824})
    assert client.patch(f"/api/songs/{ODE}", json={"name": "x"}).status_code == 422
    assert client.patch("/api/songs/none", json={"title": "x"}).status_code == 404


def test_a_recording_becomes_a_song(client, db):
    audio = simulate_audio(gemdb.Melody(**NOTES), start=0.0)
    file = {"file": ("take 1.wav", encode(audio.samples, audio.rate))}
    assert client.post("/api/songs", files=file, data={"title": "Mine"}).status_code == 201
    assert db.search(audio)[0].song.title == db["take 1"].title == "Mine"


def test_listing_and_statistics(client, db, hum):
    page = client.get("/api/songs", params={"start": 2, "count": 3}).json()
    assert page["total"] == len(db)
    assert [song["id"] for song in page["songs"]] == [song.id for song in db][2:5]
    assert client.get("/api/songs?keyword=ODE+joy").json()["songs"][0]["id"] == ODE
    once = client.post("/api/search", files={"file": hum}).json()["stats"][-1]
    client.post("/api/search", files={"file": hum})
    statistics = client.get("/api/statistics").json()
    assert (statistics["kind"], statistics["count"], statistics["queries"]) == ("songs", len(db), 2)
    assert statistics["stats"][-1]["candidates_in"] == 2 * once["candidates_in"]


def test_an_empty_catalogue_has_no_matches(connect, tmp_path, hum):
    with gemdb.open(tmp_path / "empty.gem") as db:
        answer = connect(db).post("/api/search?detail=true", files={"file": hum}).json()
    assert (answer["matches"], answer["good"]) == ([], False)


def test_songs_from_another_process_appear(client, db):
    query = {"text": "C4 G4 C#4 A#4 A#3 F#4 C5 D#4 B3 A4 D4 B4"}
    assert "new" not in ids(client.post("/api/search", data=query))
    song = f"gemdb.Song('new', gemdb.Melody(**{NOTES}))"
    program = f"import gemdb; gemdb.open({str(db.path)!r}).add({song})"
    subprocess.run([sys.executable, "-c", program], check=True)
    assert ids(client.post("/api/search", data=query))[0] == "new"


def test_openapi_describes_every_route(client):
    paths = client.get("/openapi.json").json()["paths"]
    assert {path.split("/")[2] for path in paths} == {
        *("search", "knn", "songs", "fields", "sound", "versions", "duplicates"),
        *("labels", "statistics", "health"),
    }
    assert all(route["description"] for methods in paths.values() for route in methods.values())


def test_a_database_of_series(connect, tmp_path):
    rows = np.random.default_rng(0).normal(size=(50, 16)).astype(np.float32)
    with gemdb.open_series(tmp_path / "s.gem", length=16, radius=2, normalize="z") as db:
        client = connect(db)
        assert client.post("/api/series", json={"series": rows.tolist()}).json()["ids"] == list(
            range(50)
        )
        query = {"query": rows[7].tolist(), "k": 3, "radius": 1, "exclude": [7]}
        answer, direct = client.post("/api/knn", json=query).json(), db.knn(**query)
        assert (answer["ids"], answer["distances"]) == (
            direct.ids.tolist(),
            direct.distances.tolist(),
        )
        assert client.get("/api/series/7").json()["values"] == rows[7].tolist()
        assert client.delete("/api/series/7").status_code == 204
        assert client.get("/api/series/7").status_code == 404
        assert client.post("/api/knn", json={"query": [1, 2]}).status_code == 422
        assert client.post("/api/series", json={"series": [[1], [2, 3]]}).status_code == 422
        assert client.get("/api/statistics").json()["settings"]["length"] == 16
