"""How requests are refused, and how they fail.

`Gate` refuses what it can before the body is read, and adds security headers to every answer.
Every failure is answered as `{"error": "what was wrong"}`, with the status that fits.
"""

import asyncio
import logging

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import gemdb
from gemdb.common.display import plain
from gemdb.web.access import Access

MAX_UPLOAD_BYTES = 32_000_000  # The largest score, or three minutes of CD sound.
MAX_JSON_BYTES = 4_000_000  # The longest melody. Parsed, JSON takes ten times its size.
MAX_QUEUE = 64  # Searches and changes that may run or wait at once: a few seconds of work.
STALL_SECONDS = 20.0  # An upload that stops for this long is dropped, to free the queue.

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; media-src blob:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_STATUSES = {gemdb.InputError: 422, gemdb.NotFoundError: 404, gemdb.MissingExtraError: 501}
_log = logging.getLogger("gemdb.web")


class Gate:
    """ASGI middleware. The page and `/api/health` are served however long the queue is."""

    def __init__(self, app: ASGIApp, access: Access, max_queue: int):
        self.app, self.access, self.max_queue = app, access, max_queue
        self.queued = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        request = Request(scope)
        is_queued = request.method not in ("GET", "HEAD")
        try:
            self.access.check(request)
            if is_queued:
                receive = _limited(request, receive)
                if self.queued >= self.max_queue:
                    retry = {"Retry-After": "1"}
                    raise HTTPException(503, "the server is busy; try again in a moment", retry)
        except HTTPException as error:
            return await _refusal(error)(scope, receive, send_with_headers)
        self.queued += is_queued
        try:
            await self.app(scope, receive, send_with_headers)
        finally:
            self.queued -= is_queued


def _is_upload(request: Request) -> bool:
    """Whether the body is a file, or a form with one, rather than JSON or a form of text alone."""
    kind = request.headers.get("content-type", "").lower()
    return kind.startswith(("multipart/", "audio/", "video/", "application/octet-stream"))


def _limited(request: Request, receive: Receive) -> Receive:
    """Refuse a body that is declared too large, and return a `receive` that counts its bytes."""
    upload = _is_upload(request)
    limit, received = MAX_UPLOAD_BYTES if upload else MAX_JSON_BYTES, 0

    def check(size: int) -> None:
        if size > limit:
            advice = "cut the recording shorter" if upload else "send less at a time"
            raise HTTPException(413, f"too large: the limit is {limit / 1e6:.0f} MB; {advice}")

    async def receive_some() -> Message:
        nonlocal received
        try:
            async with asyncio.timeout(STALL_SECONDS):
                message = await receive()
        except TimeoutError:
            raise HTTPException(408, "the upload stalled; send it again") from None
        received += len(message.get("body", b""))
        check(received)
        return message

    check(int(request.headers.get("content-length", 0)))
    return receive_some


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
    for kind in (HTTPException, RequestValidationError, gemdb.Error, Exception):
        app.add_exception_handler(kind, _answer)


async def _answer(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        return _refusal(error)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"][1:])) or "the body"
        return failure(422, f"{'the body' if where.isdecimal() else where}: {first['msg']}")
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return failure(status, str(error))
    if isinstance(error, gemdb.Error):  # Only logged, as it may name the server's files.
        _log.error("error: %s", plain(str(error)))
    if isinstance(error, gemdb.BusyError | gemdb.ShardError):
        return failure(503, "the database is busy or out of reach; try again in a moment")
    return failure(500, "the server could not do this; its log says why")
