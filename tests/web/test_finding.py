import re
import tracemalloc

import numpy as np
import pytest

import gemdb
from gemdb import starter
from tests.web.test_api import ODE, TYPED_ODE, ids

FIELDS = {"Artist": "Miguel Ríos", "year": "1969"}


@pytest.fixture
def client(client, db):
    melody = starter.song(ODE).melody
    db.add(gemdb.Song("himno", gemdb.Melody(melody.pitches + 3, melody.durations), "Himno", FIELDS))
    return client


@pytest.mark.parametrize("kind", ["audio/wav", "application/x-www-form-urlencoded", None])
def test_a_recording_can_be_the_whole_body(client, hum, kind):
    headers = {"content-type": kind} if kind else {}
    answer = client.post("/api/search?k=2", content=hum, headers=headers)
    assert set(ids(answer)) == {ODE, "himno"} and answer.json()["good"] is True


def test_a_search_can_be_json(client):
    melody = starter.song(ODE).melody
    notes = {"pitches": melody.pitches.tolist(), "durations": melody.durations.tolist()}
    for query in {"text": TYPED_ODE}, {"melody": notes}:
        assert set(ids(client.post("/api/search", json={**query, "k": 2}))) == {ODE, "himno"}


@pytest.mark.parametrize(
    "sent",
    [
        {"data": {"text": TYPED_ODE, "where": ["year>=1960", "artist=miguel rios"]}},
        {"data": {"text": TYPED_ODE, "where": "year<1970"}, "params": {"where": "year>1968"}},
        {"json": {"text": TYPED_ODE, "where": "year=1960..1969"}},
        {"json": {"text": TYPED_ODE, "where": {"year": [1969, 1970]}}},
    ],
)
def test_where_narrows_a_search_and_matches_carry_their_fields(client, sent):
    [match] = client.post("/api/search", **sent).json()["matches"]
    assert (match["id"], match["artist"], match["metadata"]) == ("himno", "Miguel Ríos", FIELDS)


def test_grouped_matches_have_their_versions(client, hum):
    answer = client.post("/api/search?group=true&detail=true&k=2", content=hum).json()
    first, second = answer["matches"]
    [version] = first["versions"]
    assert {first["id"], version["id"]} == {ODE, "himno"} and version["passage"]["hum"]
    assert second["versions"] == []


@pytest.mark.parametrize(
    ("sent", "words"),
    [
        ({"data": {"text": TYPED_ODE, "year": 1985}}, "no field 'year'"),
        ({"json": {"text": TYPED_ODE, "year": 1985}}, "year"),
        ({"json": {"text": TYPED_ODE, "where": "yaer=1985"}}, "nothing has the field 'yaer'"),
        ({"json": {"text": TYPED_ODE, "where": {"yaer": 1985}}}, "nothing has the field 'yaer'"),
        ({"json": {"text": TYPED_ODE, "where": 1985}}, "where"),
        ({"json": {"text": TYPED_ODE, "melody": {"pitches": [], "durations": []}}}, "only one"),
        ({"json": [TYPED_ODE]}, "JSON object"),
        ({"json": {}}, "send either"),
    ],
)
def test_a_search_ignores_nothing(client, sent, words):
    answer = client.post("/api/search", **sent)
    assert answer.status_code == 422 and words in answer.json()["error"]


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "knn", {"query": ["a"] * 50_000}),
        ("POST", "knn", {"query": {"pitches": ["a"] * 50_000, "durations": []}}),
        ("POST", "search", dict.fromkeys(range(25_000), 0)),
        ("PUT", "songs/new", {"alternatives": [0] * 100_000}),
        ("PATCH", f"songs/{ODE}", dict.fromkeys(range(25_000), 0)),
    ],
)
def test_a_body_of_many_faults_is_refused_at_the_first(connect, tunes, method, path, body):
    client = connect(tunes)
    client.request(method, f"/api/{path}", json={})  # The route is built at its first request.
    tracemalloc.start()
    answer = client.request(method, f"/api/{path}", json=body)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert answer.status_code == 422 and peak < 10_000_000


def test_every_route_refuses_an_unknown_parameter(client, connect, tmp_path):
    with gemdb.open_series(tmp_path / "s", length=8, radius=1, normalize=None) as series:
        for each in client, connect(series):
            for path, methods in each.get("/openapi.json").json()["paths"].items():
                for method in methods:
                    answer = each.request(method, re.sub("{.*}", "1", path), params={"year": 1985})
                    assert answer.status_code == 422, (method, path)
                    assert "no parameter 'year'" in answer.json()["error"]


def test_a_form_with_an_unknown_field_changes_nothing(client):
    answer = client.post("/api/labels", data={"song": ODE, "text": TYPED_ODE, "signer": "Ann"})
    assert answer.status_code == 422 and "no field 'signer'" in answer.json()["error"]
    assert client.get("/api/labels").json()["total"] == 0


def test_series_take_the_same_where(connect, tmp_path):
    with gemdb.open_series(tmp_path / "s", length=8, radius=1, normalize=None) as series:
        series.add(np.arange(40.0).reshape(5, 8), metadata={"age": [20, 30, 40, 50, 60]})
        body = {"query": [0] * 8, "where": ["age>30", "age<=50"]}
        assert connect(series).post("/api/knn", json=body).json()["ids"] == [2, 3]


def test_the_list_of_songs_takes_where(client):
    answer = client.get("/api/songs", params={"where": ["year>=1969", "title=himno"]}).json()
    assert (answer["total"], answer["songs"][0]["id"]) == (1, "himno")


def test_versions_and_duplicates(client):
    assert [song["id"] for song in client.get("/api/versions/himno").json()["songs"]] == [ODE]
    assert client.get("/api/versions/no/such").status_code == 404
    for expected in True, False:
        groups = client.get("/api/duplicates").json()["groups"]
        assert ([ODE, "himno"] in [[song["id"] for song in group] for group in groups]) == expected
        client.delete("/api/songs/himno")
