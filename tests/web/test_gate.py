"""Every request here goes to an application in this process."""

import asyncio
import re
import socket
import threading
from contextlib import ExitStack, suppress

import httpx
import pytest
from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi.testclient import TestClient

import gemdb
from gemdb.web import gate, server
from gemdb.web.access import Access
from gemdb.web.app import STATIC, create_app
from tests.web.running import running

TOKEN = "a-token-for-tests"
SONG = "/api/songs/ode-to-joy"
APP = {"origin": "https://app.example", "sec-fetch-site": "cross-site"}
FORM = {"content-type": "application/x-www-form-urlencoded"}
TYPED = {"text": "E4 E4 F4 G4 G4 F4 E4 D4"}


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "other.example:8000"},
        {"host": "localhost.other.example"},
        {"host": ""},
        {"origin": "https://other.example"},
        {"origin": "http://localhost:3000"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
    ],
)
def test_other_websites_can_neither_read_nor_change(connect, tunes, headers):
    client = connect(tunes)
    for method in ("GET", "DELETE", "OPTIONS"):
        answer = client.request(method, SONG, headers=headers)
        assert answer.status_code == 403 and "access-control-allow-origin" not in answer.headers
    assert "ode-to-joy" in tunes


@pytest.mark.parametrize(
    "host", ["localhost", "LOCALHOST:80", "127.0.0.1:9000", "[::1]:80", "[::1]"]
)
def test_the_page_itself_is_let_in(connect, tunes, host):
    headers = {"host": host, "origin": f"http://{host.lower()}", "sec-fetch-site": "same-origin"}
    assert connect(tunes).get(SONG, headers=headers).status_code == 200


def test_other_websites_may_link_to_the_page_but_not_frame_it(connect, tunes):
    page = connect(tunes).get("/", headers={"sec-fetch-site": "cross-site"})
    assert page.status_code == 200
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]


def test_the_page_loads_nothing_from_elsewhere():
    for file in STATIC.iterdir():
        assert set(re.findall(r"https?://[^\"/]+", file.read_text())) <= {"http://www.w3.org"}


def test_a_server_that_others_can_reach_has_a_token():
    assert {Access.on(host).token for host in ("127.0.0.1", "localhost", "::1")} == {None}
    assert all(Access.on(host).token for host in ("0.0.0.0", "::", "", "tunes.example"))
    assert Access.on("127.0.0.1", names=("tunes.example",)).token
    with pytest.raises(gemdb.InputError, match="token"):
        Access.on("0.0.0.0", token="")


def test_every_change_and_every_kept_hum_needs_the_token(connect, db):
    client = connect(db, access=Access.on("0.0.0.0", names=("Tunes.Example:443",), token=TOKEN))
    client.headers["host"] = "tunes.example"
    paths = client.get("/openapi.json").json()["paths"]
    unguarded = {
        (method, path)
        for path, methods in paths.items()
        for method in methods
        if client.request(method, path, headers={"authorization": "Bearer no"}).status_code != 401
    }
    public = "health", "statistics", "songs", "songs/{id}", "fields", "versions/{id}"
    reads = {("get", f"/api/{path}") for path in public}
    assert unguarded == reads | {("post", "/api/search"), ("post", "/api/knn")}
    assert client.delete(SONG).status_code == 401
    assert client.delete(SONG, headers={"authorization": f"Bearer {TOKEN}"}).status_code == 204


def test_readonly_refuses_changes_and_still_searches(connect, tunes):
    client = connect(tunes, access=Access(readonly=True))
    assert client.delete(SONG).status_code == client.post("/api/labels").status_code == 403
    assert client.post("/api/search", data=TYPED).status_code == 200


def in_process(app, scenario):
    async def run():
        transport = httpx.ASGITransport(app)
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            await scenario(client)

    asyncio.run(run())


@pytest.mark.parametrize(
    ("path", "content_type", "limit"),
    [
        ("search", "multipart/form-data; boundary=b", gate.MAX_UPLOAD_BYTES),
        ("knn", "application/json", gate.MAX_JSON_BYTES),
    ],
)
def test_too_large_a_body_is_refused_early(tunes, path, content_type, limit):
    kind = {"content-type": content_type}
    sent = []

    async def endless():
        yield b'--b\r\ncontent-disposition: form-data; name="file"; filename="a"\r\n\r\n'
        while True:
            sent.append(1_000_000)
            yield bytes(sent[-1])

    async def scenario(client):
        declared = kind | {"content-length": str(limit + 1)}
        answer = await client.post(f"/api/{path}", content=endless(), headers=declared)
        assert (answer.status_code, sent) == (413, []) and "too large" in answer.json()["error"]
        answer = await client.post(f"/api/{path}", content=endless(), headers=kind)
        assert (answer.status_code, sum(sent)) == (413, limit) and "error" in answer.json()

    in_process(create_app(tunes), scenario)


def test_slow_uploads_keep_no_search_waiting_and_are_dropped(tunes, monkeypatch):
    monkeypatch.setattr(gate, "STALL_SECONDS", 0.5)

    async def scenario(client):
        began = asyncio.Semaphore(0)

        async def trickle():
            began.release()
            while True:
                yield b"x"
                await asyncio.sleep(0.2)

        posts = (client.post("/api/search", content=trickle(), headers=FORM) for _ in range(64))
        slow = asyncio.gather(*posts)
        for _ in range(64):
            await began.acquire()
        assert (await client.post("/api/search", data=TYPED)).status_code == 200
        assert {answer.status_code for answer in await slow} == {408}

    in_process(create_app(tunes), scenario)


def test_large_uploads_share_a_budget_that_a_hum_does_not_need(tunes, hum, monkeypatch):
    monkeypatch.setattr(gate, "MAX_HELD_BYTES", 3_000_000)
    sound = {"content-type": "audio/wav"}

    async def scenario(client):
        sent, finish = asyncio.Event(), asyncio.Event()

        async def unfinished():
            yield bytes(2_900_000)
            sent.set()
            await finish.wait()

        async def status(content):
            return (await client.post("/api/search", content=content, headers=sound)).status_code

        first = asyncio.create_task(status(unfinished()))
        await sent.wait()
        assert (await status(bytes(2_000_000)), await status(hum)) == (503, 200)
        finish.set()
        assert (await first, await status(bytes(2_000_000))) == (422, 422)

    in_process(create_app(tunes), scenario)


def test_a_full_queue_of_changes_refuses_changes_alone(db, monkeypatch):
    began, finish = threading.Event(), threading.Event()
    monkeypatch.setattr(db, "remove", lambda id: (began.set(), finish.wait()))

    async def scenario(client):
        first = asyncio.create_task(client.delete(SONG))
        try:
            await asyncio.to_thread(began.wait)
            refused = await client.delete(SONG)
            assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
            assert (await client.post("/api/search", data=TYPED)).status_code == 200
        finally:
            finish.set()
        assert (await first).status_code == (await client.delete(SONG)).status_code == 204

    in_process(create_app(db, max_queue=1), scenario)


def test_requests_for_duplicates_share_one_run_that_no_search_waits_for(db, monkeypatch):
    runs, finish = threading.Semaphore(0), threading.Event()
    monkeypatch.setattr(db, "duplicates", lambda progress: (runs.release(), finish.wait(), [])[-1])

    async def scenario(client):
        asking = asyncio.gather(*(client.get("/api/duplicates") for _ in range(70)))
        try:
            await asyncio.to_thread(runs.acquire)
            assert (await client.post("/api/search", data=TYPED)).status_code == 200
        finally:
            finish.set()
        assert all(answer.json() == {"total": 0, "groups": []} for answer in await asking)
        assert not runs.acquire(blocking=False)

    in_process(create_app(db), scenario)


def test_the_oldest_idle_connections_make_room(tunes, monkeypatch):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 3)
    monkeypatch.setattr(server, "YOUNG_SECONDS", 0)
    with running(tunes) as address, ExitStack() as stack:
        place = "127.0.0.1", httpx.URL(address).port
        idle = [stack.enter_context(socket.create_connection(place, 30)) for _ in range(3)]
        assert httpx.get(f"{address}api/health", trust_env=False, timeout=30).status_code == 200
        with suppress(ConnectionResetError):
            assert idle[0].recv(1) == b""
        idle[-1].sendall(b"GET /api/health HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert idle[-1].recv(12) == b"HTTP/1.1 200"


@pytest.mark.parametrize("mounted", [False, True])
def test_an_allowed_origin_is_let_in_and_no_other(tunes, mounted):
    app = create_app(tunes, access=Access(token=TOKEN, origins={"HTTPS://App.example:443/"}))
    if mounted:
        app, inner = FastAPI(), app
        app.add_middleware(CORSMiddleware, allow_origins=[APP["origin"]], allow_methods=["*"])
        app.mount("/", inner)
    client = TestClient(app, "http://localhost")
    asking = client.options(SONG, headers=APP | {"access-control-request-method": "DELETE"})
    answers = asking, client.get(SONG, headers=APP), client.delete(SONG, headers=APP)
    assert [answer.status_code for answer in answers] == [200, 200, 401]
    assert {answer.headers["access-control-allow-origin"] for answer in answers} == {APP["origin"]}
    other = client.get(SONG, headers={"origin": "https://app.example.org"})
    assert other.status_code == 403 and "access-control-allow-origin" not in other.headers


@pytest.mark.parametrize("headers", [APP, {"x-real-ip": "192.0.2.7"}, {"via": "1.1 proxy"}])
def test_with_no_token_websites_and_proxies_only_search_and_browse(connect, tunes, headers):
    client = connect(tunes, access=Access(origins={APP["origin"]}))
    assert client.get(SONG, headers=headers).status_code == 200
    assert client.post("/api/search", data=TYPED, headers=headers).status_code == 200
    for method, path in ("DELETE", SONG), ("GET", "/api/labels"):
        answer = client.request(method, path, headers=headers)
        assert answer.status_code == 403 and "give it a token" in answer.json()["error"]


def test_a_proxy_that_adds_no_header_is_known_by_its_version_of_http(tunes):
    with running(tunes) as address:
        for version, status in (b"1.0", b"403"), (b"1.1", b"200"):
            with socket.create_connection(("127.0.0.1", httpx.URL(address).port), 30) as proxy:
                proxy.sendall(b"GET /api/labels HTTP/%b\r\nHost: 127.0.0.1\r\n\r\n" % version)
                assert proxy.recv(12).endswith(status)


def test_every_origin_needs_a_token_and_a_slip_is_refused():
    assert Access.on("127.0.0.1", origins=("*",)).token
    for origin in ("*", "null", "app.example", "https://app.example/page", "https://*.example"):
        with pytest.raises(gemdb.InputError, match="origin|token"):
            Access(origins={origin})


def test_requests_are_logged_without_their_content(connect, tunes, caplog):
    client = connect(tunes, access=Access(token=TOKEN))
    with caplog.at_level("INFO", "gemdb.web"):
        client.post("/api/search?keyword=joy", data=TYPED)
        client.delete(SONG, headers={"authorization": "Bearer wrong"})
    logged = [record.getMessage() for record in caplog.records if record.name == "gemdb.web"]
    assert [re.sub(r" \d+ ms$", "", line) for line in logged] == [
        "testclient POST /api/search 200",
        "testclient DELETE /api/songs/... 401",
    ]
