import json
import tracemalloc
from datetime import date

import numpy as np
import pytest

import gemdb
from gemdb.web.access import Access
from tests.dtw import naive

SERIES = 1e9 + naive.channel_walks(40, 16, 2)
QUERY = SERIES[7].tolist()


@pytest.fixture
def db(tmp_path):
    options = {"length": 16, "channels": 2, "radius": 1, "normalize": "z"}
    with gemdb.open_series(tmp_path / "walks.gem", **options) as db:
        db.add(SERIES, metadata={"subject": np.arange(40) // 10, "day": date(2024, 3, 1)})
        yield db


def test_knn_takes_what_the_command_takes(client, db):
    def ask(**fields):
        return client.post("/api/knn", json={"query": QUERY, **fields}).json()

    client.app.state.warm_up()
    for band in ({}, {"radius": 5}, {"radius": None}):
        assert ask(**band)["distances"] == db.knn(QUERY, **band).distances.tolist()
    answer = ask(k=2, where=["subject>=2", "day=2024-03-01"], paths=True)
    near = db.knn(QUERY, 2, where={"subject": [2, 3]})
    assert answer["ids"] == near.ids.tolist()
    assert answer["metadata"][0] == {"subject": near.ids[0] // 10, "day": "2024-03-01"}
    assert answer["paths"][1] == db.warping_path(QUERY, near.ids[1]).tolist()
    twelfth = db.knn(QUERY, 12).distances[-1]
    assert len(ask(within=twelfth)["ids"]) == 12
    assert (ask(within=twelfth, k=1)["ids"], ask(within=twelfth, k=1)["total"]) == ([7], 12)


def test_ids_above_2_to_the_53_stay_exact(client):
    id = "9007199254740993"
    sent = {"series": [QUERY], "ids": [id], "metadata": [{"site": "north", "old": 1}]}
    assert client.post("/api/series", json=sent).json() == {"ids": [int(id)], "id_texts": [id]}
    assert client.patch(f"/api/series/{id}", json={"metadata": {"old": None}}).status_code == 204
    stored = {"id": int(id), "id_text": id, "values": QUERY, "metadata": {"site": "north"}}
    assert client.get(f"/api/series/{id}").json() == stored
    assert client.get("/api/series?where=site=north").json()["id_texts"] == [id]
    for exclude, nearest in [([7], id), ([id], "7")]:
        answer = client.post("/api/knn", json={"query": QUERY, "k": 1, "exclude": exclude})
        assert answer.json()["id_texts"] == [nearest]


def test_recordings(client, connect, db):
    samples = [*SERIES[6].tolist(), [None, None], *QUERY]
    for part, fields in [(samples[:20], {"hz": 50}), (samples[20:], None)]:
        sent = {"name": "a/b", "samples": part, "metadata": fields, "append": True}
        assert client.post("/api/recordings", json=sent).status_code == 201
    listed = {"name": "a/b", "size": 33, "metadata": {"hz": 50}}
    assert client.get("/api/recordings").json() == [listed]
    assert client.get("/api/recordings/a/b?start=15&count=3").json()["samples"] == samples[15:18]
    reader, asked = connect(db, access=Access(readonly=True)), {"query": QUERY, "paths": True}
    found = reader.post("/api/locate", json=asked | {"where": "hz=50"}).json()
    assert (found["recordings"], found["offsets"]) == (["a/b"] * 2, [17, 0])
    assert found["paths"][0] == [[i, i] for i in range(16)]
    found = reader.post("/api/locate", json=asked | {"exclude": [["a/b", 20, 21]]}).json()
    assert found["offsets"] == [0]
    assert reader.delete("/api/recordings/a/b").status_code == 403
    assert client.patch("/api/recordings/a/b", json={"metadata": {"hz": 60}}).status_code == 204
    assert db.recordings.metadata("a/b") == {"hz": 60}
    assert client.delete("/api/recordings/a/b").status_code == 204
    assert client.get("/api/recordings/a/b").status_code == 404


@pytest.mark.parametrize(
    ("path", "sent", "message"),
    [
        ("knn", {"query": QUERY, "subject": 1}, "no field 'subject'"),
        ("knn?subject=1", {"query": QUERY}, "no parameter 'subject'"),
        ("knn", {"query": QUERY, "where": "height=1"}, "height"),
        ("knn", {"query": [1, 2]}, "a list of 2 numbers"),
        ("knn", {"query": [[1, 2], [3]]}, "(length, 2)"),
        ("knn", {"query": [[1, 2], [3, "a"]]}, "query.samples.1.1"),
        ("locate", {"query": QUERY, "within": -1}, "distance"),
        ("series", {"series": [QUERY], "metadata": {"a": {}}}, "a value is text"),
        ("recordings", {"name": "a", "samples": [1, 2, 3]}, "2 channels"),
    ],
)
def test_refusals(client, path, sent, message):
    answer = client.post(f"/api/{path}", json=sent)
    assert answer.status_code == 422
    assert message in answer.json()["error"]


@pytest.mark.parametrize(
    "sent",
    [
        {"query": ["a"] * 50_000},
        {"query": [["a"]] * 30_000},
        {"query": [[]] * 60_000},
        {"query": QUERY, "exclude": ["a"] * 50_000},
        {"query": QUERY, "where": [1] * 100_000},
        {"query": QUERY, "where": {"subject": [None] * 40_000}},
        dict.fromkeys(map(str, range(20_000)), 0),
    ],
)
def test_a_long_bad_request_is_refused_in_little_memory(client, sent):
    body = json.dumps(sent, separators=(",", ":"))
    options = {"headers": {"content-type": "application/json"}}
    client.post("/api/knn", content="{}", **options)
    tracemalloc.start()
    status = client.post("/api/knn", content=body, **options).status_code
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert status == 422
    assert peak < 30 * len(body)
