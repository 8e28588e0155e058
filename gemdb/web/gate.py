"""How requests are refused, and how they fail.

`Gate` refuses what it can before the body is read, adds security headers, and logs each request.
Every failure is answered as `{"error": "what was wrong"}`, with the status that fits.
"""

import asyncio
import logging
import time

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import gemdb
from gemdb.common.display import plain
from gemdb.web.access import Access, path_of

MAX_UPLOAD_BYTES = 32_000_000  # This is room for the largest score, or three minutes of CD sound.
# This is room for the longest melody. Once parsed, JSON takes ten times its size.
MAX_JSON_BYTES = 4_000_000
# A body must keep up this many bytes a second, and may fall behind by so many seconds.
SLOWEST_UPLOAD, STALL_SECONDS = 2000, 20.0
# A large body is refused while the bodies of all requests take more than `MAX_HELD_BYTES` of memory
# and temporary disk. A hum from the page is never large, so it always gets in.
MAX_HELD_BYTES, LARGE_BYTES = 512_000_000, 1_000_000

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; media-src blob:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_STATUSES = {gemdb.InputError: 422, gemdb.NotFoundError: 404, gemdb.MissingExtraError: 501}
_LONGEST_LOGGED_ROUTE = 60
_log = logging.getLogger("gemdb.web")


class Gate:
    """ASGI middleware. An upload waits for its client here, and takes no place in any queue."""

    def __init__(self, app: ASGIApp, access: Access):
        self.app, self.access = app, access
        self.held_bytes = 0  # The bytes of all bodies whose requests are not yet answered.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request, began, status = Request(scope), time.perf_counter(), 500
        described, body = _described(request), _Body(self, request, receive)

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app = self.app
        try:
            self.access.check(request)
            body.check_size(int(request.headers.get("content-length", 0)))
        except HTTPException as error:
            app = _refusal(error)
        try:
            await app(scope, body.receive, send_with_headers)
        finally:
            self.held_bytes -= body.size
            _log.info("%s %d %.0f ms", described, status, 1000 * (time.perf_counter() - began))


class _Body:
    """A request's body as it arrives, which is refused if it is too large or too slow."""

    def __init__(self, gate: Gate, request: Request, receive: Receive):
        self._gate, self._receive, self._is_upload = gate, receive, _is_upload(request)
        self.size = 0
        # The seconds left to wait for the next part of the body, or None once all of it is here.
        self._patience: float | None = STALL_SECONDS

    def check_size(self, size: int) -> None:
        limit = MAX_UPLOAD_BYTES if self._is_upload else MAX_JSON_BYTES
        if size > limit:
            advice = "cut the recording shorter" if self._is_upload else "send less at a time"
            raise HTTPException(413, f"too large: the limit is {limit / 1e6:.0f} MB; {advice}")
        if size > LARGE_BYTES and self._gate.held_bytes > MAX_HELD_BYTES:
            raise busy()

    async def receive(self) -> Message:
        if self._patience is None:  # A response listens for its client to leave.
            return await self._receive()
        began = time.monotonic()
        try:
            async with asyncio.timeout(self._patience):
                message = await self._receive()
        except TimeoutError:
            raise HTTPException(408, "the upload stalled or was too slow; send it again") from None
        size = len(message.get("body", b""))
        left = self._patience - (time.monotonic() - began) + size / SLOWEST_UPLOAD
        self._patience = min(left, STALL_SECONDS) if message.get("more_body") else None
        self.size += size
        self._gate.held_bytes += size
        self.check_size(self.size)
        return message


def _described(request: Request) -> str:
    """Who asked for which route. Ids and parameters are left out, since they are users' words."""
    parts = path_of(request).split("/", 3)
    route = plain("/".join(parts[:3] + ["..."] * len(parts[3:])))[:_LONGEST_LOGGED_ROUTE]
    return f"{request.client.host if request.client else '-'} {request.method} {route}"


def _is_upload(request: Request) -> bool:
    """Whether the body is a file, or a form with one, rather than JSON or a form of text alone."""
    kind = request.headers.get("content-type", "").lower()
    return kind.startswith(("multipart/", "audio/", "video/", "application/octet-stream"))


def busy() -> HTTPException:
    return HTTPException(503, "the server is busy; try again in a moment", {"Retry-After": "1"})


class FailureJson(BaseModel):
    error: str


def failure(status: int, message: str, **more: str) -> JSONResponse:
    """The answer to a request that failed. `more` are further fields of its JSON."""
    return JSONResponse({**more, "error": plain(message)}, status)


def _refusal(error: HTTPException) -> JSONResponse:
    response = failure(error.status_code, error.detail)
    response.headers.update(error.headers or {})
    return response


def answer_failures(app: FastAPI) -> None:
    """Make `app` answer every exception with a `failure`."""
    for kind in (HTTPException, RequestValidationError, ClientDisconnect, gemdb.Error, Exception):
        app.add_exception_handler(kind, _answer)


async def _answer(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        return _refusal(error)
    if isinstance(error, ClientDisconnect):
        return failure(400, "the upload was cut off")
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"][1:])) or "the body"
        problem = first["msg"].removeprefix("Value error, ")
        return failure(422, f"{'the body' if where.isdecimal() else where}: {problem}")
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return failure(status, str(error))
    if isinstance(error, gemdb.Error):  # Only logged, as it may name the server's files.
        _log.error("error: %s", plain(str(error)))
    if isinstance(error, gemdb.BusyError | gemdb.ShardError):
        return failure(503, "the database is busy or out of reach; try again in a moment")
    return failure(500, "the server could not do this; its log says why")
