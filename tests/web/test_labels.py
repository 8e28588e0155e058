import io
import zipfile

import numpy as np
import pytest

import gemdb
from gemdb.common.tables import read_records
from gemdb.songs.hums import MISSING_SONGS_TABLE, TABLE
from tests.audio.sounds import encode

ODE, BIRTHDAY = "ode-to-joy", "happy-birthday"
TYPED_BIRTHDAY = "G4 G4 A4 G4 C5 B4 G4 G4 A4 G4 D5 C5"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "songs.gem.hums"


@pytest.fixture
def keep(client, hum):
    return lambda song=ODE, name="hum.wav", **fields: client.post(
        "/api/labels", files={"file": (name, hum)}, data={"song": song, **fields}
    )


def exported(client):
    return zipfile.ZipFile(io.BytesIO(client.get("/api/labels/export").content))


def test_nothing_is_kept_unasked(client, hum, folder):
    client.post("/api/search", files={"file": hum})
    assert client.get("/api/labels").json() == {"total": 0, "labels": []}
    assert exported(client).namelist() == [TABLE]
    assert client.delete("/api/labels?all=true").status_code == 204
    assert not folder.exists()


def test_a_label_outlives_the_server(keep, connect, db, hum):
    label = keep(singer="Åsa").json()
    again = connect(db)
    assert again.get("/api/labels").json()["labels"] == [label]
    assert (label["song"], label["title"], label["singer"]) == (ODE, "Ode to Joy", "Åsa")
    assert again.get(f"/api/labels/{label['id']}/recording").content == hum


def test_evaluate_reads_the_folder_and_the_export(keep, client, db, folder, tmp_path):
    keep()
    client.post("/api/labels", data={"text": TYPED_BIRTHDAY, "song": BIRTHDAY})
    exported(client).extractall(tmp_path / "export")
    (archive := tmp_path / "hums.zip").write_bytes(client.get("/api/labels/export").content)
    for table in (folder / TABLE, tmp_path / "export" / TABLE, archive):
        evaluation = gemdb.evaluate(db, table)
        assert (len(evaluation.results), evaluation.mrr) == (2, 1.0)
    assert exported(client).namelist()[0] in str(evaluation.to_json())
    archive.write_bytes(archive.read_bytes()[:-100])
    with pytest.raises(gemdb.InputError, match="not a whole export"):
        gemdb.evaluate(db, archive)


@pytest.mark.parametrize(
    "text", ["EFG2", "CDE", "ab/c", "UDU", "E2FG", "C#D#F#", "C4D4E4", "do re mi"]
)
def test_whatever_can_be_searched_can_be_labelled(client, db, folder, text):
    found = client.post("/api/search", data={"text": text}).json()["matches"]
    kept = client.post("/api/labels", data={"text": text, "song": ODE}).json()
    assert db.search(folder / kept["query"]).to_json()["matches"] == found


def test_a_slip_in_typing_is_named_when_labelling(client):
    refused = client.post("/api/labels", data={"text": "hello", "song": ODE})
    assert "'hello' is not a note" in refused.json()["error"]


def test_kept_hums_are_not_added_as_songs(keep, db, tmp_path):
    keep()
    report = db.add(tmp_path)
    assert not report.added and "labelled hums" in report.skipped[0].reason


def test_the_same_hum_again_corrects_its_label(keep, client, folder):
    keep(BIRTHDAY)
    keep(ODE, name="renamed.mp3")
    assert [label["song"] for label in client.get("/api/labels").json()["labels"]] == [ODE]
    assert len(list(folder.iterdir())) == 2


def test_deleting_takes_the_recording_too(keep, client, folder):
    id = keep().json()["id"]
    client.post("/api/labels", data={"text": TYPED_BIRTHDAY, "song": BIRTHDAY})
    assert client.delete(f"/api/labels/{id}").status_code == 204
    assert sorted(file.suffix for file in folder.iterdir()) == [".csv", ".txt"]
    assert client.delete(f"/api/labels/{id}").status_code == 404
    assert (
        client.delete("/api/labels/").status_code == client.delete("/api/labels").status_code == 422
    )
    assert client.delete("/api/labels?all=true").status_code == 204
    assert [file.name for file in folder.iterdir()] == [TABLE]


def test_useless_labels_are_refused(keep, client, folder):
    assert keep("no-such-song").status_code == 404
    silence = {"file": encode(np.zeros(32_000))}
    assert client.post("/api/labels", files=silence, data={"song": ODE}).status_code == 422
    assert not folder.exists()


def test_a_sender_names_no_file(keep, client, folder):
    label = keep(name="../page.html").json()
    assert (folder / f"{label['id']}.dat").is_file()
    assert client.get("/api/labels/hums/recording").status_code == 404


def test_text_stays_text_in_the_table(keep, client, db):
    db.add(gemdb.Song("=1+1", db[ODE].melody))
    keep("=1+1", singer='@me, "the\nsecond"')
    table = exported(client).read(TABLE)
    assert b",'=1+1,\"'@me" in table
    [record] = read_records(table, required=["song"])
    assert (record.fields["song"], record.fields["singer"]) == ("=1+1", '@me, "the\nsecond"')


def test_hums_of_a_removed_song_are_exported_apart(keep, client, db):
    name = keep().json()["query"]
    db.remove(ODE)
    archive = exported(client)
    assert name in archive.namelist() and name.encode() in archive.read(MISSING_SONGS_TABLE)
    assert name.encode() not in archive.read(TABLE)
    assert client.get("/api/labels").json()["labels"][0]["title"] is None


def undo(client, label, key):
    return client.post(f"/api/labels/{label['id']}/undo", data={"key": key})


def test_a_hum_keeps_its_singer_unless_that_is_edited(keep, client):
    assert [keep(singer=name).json()["singer"] for name in ("", "Åsa", "", "Bo")] == [
        "",
        *["Åsa"] * 3,
    ]
    address = f"/api/labels/{keep().json()['id']}"
    label = client.patch(address, json={"song": BIRTHDAY}).json()
    assert (label["song"], label["singer"]) == (BIRTHDAY, "Åsa")
    assert client.patch(address, json={"singer": ""}).json() == label | {"singer": ""}
    assert client.patch(address, json={"song": "no-such-song"}).status_code == 404


def test_undo_goes_back_a_label_at_a_time(keep, client, folder):
    first = keep(BIRTHDAY, key="1").json()
    keep(ODE, key="2", singer="Åsa")
    assert undo(client, first, "2").json() == {"label": first}
    assert undo(client, first, "2").status_code == 409
    assert undo(client, first, "1").json() == {"label": None}
    assert [file.name for file in folder.iterdir()] == [TABLE]


def test_undo_leaves_what_somebody_else_has_kept_since(keep, client, folder):
    mine = keep(key="mine").json()
    keep(key="theirs")
    assert undo(client, mine, "mine").status_code == 409
    gemdb.KeptHums(folder).relabel(mine["id"], song=BIRTHDAY)  # As another process would.
    assert undo(client, mine, "theirs").status_code == 409
    assert client.get("/api/labels").json()["labels"][0]["song"] == BIRTHDAY


@pytest.mark.parametrize(("text", "steps"), [("C4 E4 G4 G4", [4, 3, 0]), ("*UDR", [2, -2, 0])])
def test_a_typed_hum_can_be_read_and_played(client, text, steps):
    label = client.post("/api/labels", data={"text": text, "song": ODE}).json()
    notes = client.get(f"/api/labels/{label['id']}/notes").json()
    assert (label["text"], np.diff(notes["pitches"]).tolist()) == (text, steps)
