"""Run the application on a socket."""

import asyncio
import gc
import logging
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import cast

import uvicorn
from fastapi import FastAPI
from platformdirs import user_data_path
from starlette.types import Message
from uvicorn.protocols.http.h11_impl import H11Protocol

import gemdb
from gemdb.common.system import claim_port

GRACE_SECONDS = 5  # Running requests get this long to finish, once the server is told to stop.
# Each connection takes a file descriptor, of which a process may have as few as 256.
MAX_CONNECTIONS = 200
YOUNG_SECONDS = 1.0  # A connection is given this long to send its request, however many there are.


class DroppableConnection(H11Protocol):
    """When there are too many connections, the oldest that wait for their clients are dropped.

    Otherwise clients that send or read slowly, or never, would leave no room for others.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.opened = time.monotonic()
        if (excess := len(self.connections) - MAX_CONNECTIONS) > 0:
            others = cast("set[DroppableConnection]", self.connections)
            waiting = [each for each in others if each.waits_for_its_client()]
            for each in sorted(waiting, key=lambda each: each.opened)[:excess]:
                each.transport.abort()

    def waits_for_its_client(self) -> bool:
        request = self.cycle
        is_at_work = request is not None and not (request.more_body or request.response_started)
        return not is_at_work and time.monotonic() - self.opened > YOUNG_SECONDS


def starter_path() -> Path:
    """A lasting home for the starter database, so that the hums kept beside it are not lost."""
    return user_data_path("gemdb") / "starter.gem"


def bind(host: str, port: int) -> socket.socket:
    """Reserve the port, so that one in use fails at once. Nobody can connect until `serve`."""
    listener = None
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(
            host, port, type=socket.SOCK_STREAM, proto=socket.IPPROTO_TCP
        )[0]
        listener = socket.socket(family, kind, protocol)
        claim_port(listener)
        listener.bind(address)
        return listener
    except (OSError, UnicodeError) as error:
        if listener is not None:
            listener.close()
        raise gemdb.InputError(
            f"cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}; "
            "choose another with --host or --port"
        ) from None


def serve(
    app: FastAPI,
    listener: socket.socket,
    *,
    ready: Callable[[str], None],
    certificate: Path | None = None,
    key: Path | None = None,
    quiet: bool = False,
) -> None:
    """Warm up, call `ready` with the page's address, and answer until interrupted.

    `certificate` and `key` are PEM files, for HTTPS. Failures are logged to standard error, and
    so is every request, unless `quiet`.
    """
    config = uvicorn.Config(
        app,
        log_level="warning",
        http=DroppableConnection,
        ws="none",
        server_header=False,
        timeout_graceful_shutdown=GRACE_SECONDS,
        ssl_certfile=certificate,
        ssl_keyfile=key,
    )
    try:
        config.load()
    except OSError as error:
        raise gemdb.InputError(
            f"{certificate}: not a PEM certificate with its key: {error}"
        ) from None
    app.state.warm_up()
    asyncio.run(_build_routes(app))
    gc.freeze()  # This keeps the garbage collector from pausing searches to scan numba's objects.
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("gemdb.web").setLevel(logging.WARNING if quiet else logging.INFO)
    listener.listen()
    ready(_address(listener, secure=certificate is not None))
    # SIGTERM then acts as Ctrl-C does, which closes the database.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])


async def _build_routes(app: FastAPI) -> None:
    """Send empty requests now. FastAPI builds a route on first use, which slows that request."""

    async def receive() -> Message:
        return {"type": "http.request"}

    async def send(_: Message) -> None:
        pass

    request = {"type": "http", "method": "POST", "query_string": b""}
    for path in ("/api/search", "/api/knn"):
        await app({**request, "path": path, "headers": [(b"host", b"localhost")]}, receive, send)


def _address(listener: socket.socket, *, secure: bool) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    scheme = "https" if secure else "http"
    return f"{scheme}://[{host}]:{port}/" if ":" in host else f"{scheme}://{host}:{port}/"
