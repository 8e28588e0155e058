"""Run the application on a socket."""

import asyncio
import gc
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from platformdirs import user_data_path
from starlette.types import Message

import gemdb

GRACE_SECONDS = 5  # For running requests to finish, once the server is told to stop.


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
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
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
) -> None:
    """Warm up, call `ready` with the page's address, and answer until interrupted."""
    config = uvicorn.Config(
        app,
        log_level="warning",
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
    gc.freeze()  # Or the garbage collector would pause searches to scan numba's objects.
    listener.listen()
    ready(_address(listener, secure=certificate is not None))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the database is closed.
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
    return f"http{'s' * secure}://{f'[{host}]' if ':' in host else host}:{port}/"
