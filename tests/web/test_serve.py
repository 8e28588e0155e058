"""The command, in a process of its own."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from gemdb.cli import main
from gemdb.web.server import bind

LOGGED_REQUEST = re.compile(r"[\d :-]+ 127\.0\.0\.1 [A-Z]+ /api/[\w/.]+ \d{3} \d+ ms")


@contextmanager
def serving(*arguments, **environment):
    """Give what the server printed, and a client. Ctrl-C must then end it quietly."""
    command = [sys.executable, "-m", "gemdb", "serve", "--port", "0", *arguments]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=os.environ | environment, **options) as process:
        try:
            said = ""
            while not (address := re.search(r"http://127\.0\.0\.1:\d+", said)):
                said += (line := process.stdout.readline())
                assert line, said
            with httpx.Client(base_url=address[0], trust_env=False, timeout=60) as client:
                yield said, client
            process.send_signal(signal.SIGINT)
            logged = process.stdout.read().splitlines()
            assert all(map(LOGGED_REQUEST.fullmatch, logged)) and process.wait() == 0
            assert bool(logged) != ("--quiet" in arguments)
        finally:
            process.kill()


def test_labels_and_changes_to_the_starter_tunes_outlive_the_server(tmp_path, hum):
    home = {"HOME": str(tmp_path), "XDG_DATA_HOME": str(tmp_path)}
    with serving(**home) as (said, client):
        found = client.post("/api/search", files={"file": hum}).json()["matches"][0]
        label = client.post("/api/labels", files={"file": hum}, data={"song": found["id"]}).json()
        client.delete("/api/songs/bingo").raise_for_status()
    [recording] = tmp_path.rglob("*.dat")
    assert found["id"] == "ode-to-joy" and str(recording.parent) in said

    others = "--allow-host", "tunes.example", "--allow-origin", "https://app.example"
    with serving(*others, "--quiet", **home) as (said, client):
        client.headers["origin"] = "https://app.example"
        assert client.get("/api/labels").status_code == 401
        client.headers["authorization"] = "Bearer " + re.search(r"#token=(\S+)", said)[1]
        assert client.get("/api/labels").json()["labels"] == [label]
        assert client.get("/api/songs/bingo").status_code == 404


def refused(capsys, *arguments):
    with pytest.raises(SystemExit) as stopped:
        main(["serve", *map(str, arguments)])
    return stopped.value.code, capsys.readouterr().err


def test_a_port_in_use(tunes, capsys):
    with bind("127.0.0.1", 0) as mine:
        mine.listen()
        code, said = refused(capsys, tunes.path, "--port", mine.getsockname()[1])
    assert code == 1 and "--port" in said


def test_a_mistyped_path_makes_nothing(tmp_path, capsys):
    code, said = refused(capsys, tmp_path / "sngs.gem", "--port", 0)
    assert code == 3 and "no database" in said and not list(tmp_path.iterdir())


@pytest.mark.parametrize(("more", "words"), [((), "no such folder"), (("--readonly",), "changed")])
def test_a_folder_that_cannot_be_synced(db, tmp_path, capsys, more, words):
    db.close()
    code, said = refused(capsys, db.path, "--port", 0, "--sync", tmp_path / "musc", *more)
    assert code == 1 and words in said


def test_a_file_that_is_no_certificate(tunes, capsys):
    code, said = refused(capsys, tunes.path, "--port", 0, "--certificate", __file__)
    assert code == 1 and "PEM" in said
