"""A search over HTTP against the same search in Python, and many clients against one."""

import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import psutil

import gemdb
from bench.common import heading, hum_files, parser, row, timed
from bench.hum_data import catalogue

CLIENTS = 16


class AnsweredHum(NamedTuple):
    """A recording, and the matches that `db.search` gives for it."""

    content: bytes
    matches: list[dict[str, Any]]


class Server(NamedTuple):
    process: psutil.Process
    port: int

    def connect(self) -> closing[HTTPConnection]:
        return closing(HTTPConnection("127.0.0.1", self.port))


def main() -> None:
    args = parser(__doc__).parse_args()
    seconds = 1 if args.quick else 60 if args.full else 15
    examples = hum_files("mir")
    recordings = [each.query.read_bytes() for each in examples[:: 200 if args.quick else 40]]
    with catalogue(["mir"]) as db:
        hums = [
            AnsweredHum(content, db.search(content).to_json()["matches"]) for content in recordings
        ]
        with serving(db.path) as server:
            compare(db, server, hums)
            heading("clients", "searches a second", "wrong answers", "the server's MB")
            for clients in 1, CLIENTS:
                load(server, hums, clients, seconds)


@contextmanager
def serving(path: Path, *options: Any) -> Iterator[Server]:
    """Run `gemdb serve` on any free port, with those further `options`."""
    command = [sys.executable, "-m", "gemdb", "serve", path, "--port", "0", "--quiet", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            ports = (re.search(r"http://[\d.]+:(\d+)", line) for line in process.stdout or ())
            yield Server(psutil.Process(process.pid), int(next(filter(None, ports))[1]))
        finally:
            process.terminate()


def is_right(connection: HTTPConnection, hum: AnsweredHum) -> bool:
    """Search, with a client so light that it leaves the cores to the server."""
    head = b'--gemdb-hum\r\nContent-Disposition: form-data; name="file"; filename="hum"\r\n\r\n'
    body = head + hum.content + b"\r\n--gemdb-hum--\r\n"
    headers = {"Content-Type": "multipart/form-data; boundary=gemdb-hum"}
    connection.request("POST", "/api/search", body, headers)
    return bool(json.load(connection.getresponse()).get("matches") == hum.matches)


def compare(db: gemdb.Database, server: Server, hums: list[AnsweredHum]) -> None:
    """The two take turns, so that both see the same machine. Python has seen each hum before."""
    direct = remote = 0.0
    with server.connect() as connection:
        for hum in hums:
            seconds, right = timed(is_right, connection, hum)
            assert right, "the server answered differently"
            remote += seconds
            direct += timed(db.search, hum.content)[0]
    heading("hums", "Python, ms", "HTTP, ms", "ratio")
    row(len(hums), 1000 * direct / len(hums), 1000 * remote / len(hums), remote / direct)


def load(server: Server, hums: list[AnsweredHum], clients: int, seconds: float) -> None:
    """For so many `seconds`, each client asks again as soon as it is answered."""
    turns, began = count(), time.perf_counter()

    def client(_: int) -> list[bool]:
        answers = []
        with server.connect() as connection:
            while time.perf_counter() < began + seconds:
                answers.append(is_right(connection, hums[next(turns) % len(hums)]))
        return answers

    with ThreadPoolExecutor(clients) as pool:
        answers = [right for each in pool.map(client, range(clients)) for right in each]
    rate = len(answers) / (time.perf_counter() - began)
    row(clients, rate, answers.count(False), server.process.memory_info().rss // 10**6)


if __name__ == "__main__":
    main()
