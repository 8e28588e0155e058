"""Every failure as JSON, `{"error": "what was wrong"}`, with the status that fits."""

import logging

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

import gemdb
from gemdb.common.display import plain

_STATUSES = {gemdb.InputError: 422, gemdb.NotFoundError: 404, gemdb.MissingExtraError: 501}
_log = logging.getLogger("gemdb.web")


class Failure(BaseModel):
    error: str


def failure(status: int, message: str, **more: str) -> JSONResponse:
    return JSONResponse({**more, "error": plain(message)}, status)


def refusal(error: HTTPException) -> JSONResponse:
    response = failure(error.status_code, error.detail)
    response.headers.update(error.headers or {})
    return response


def answer_failures(app: FastAPI) -> None:
    for kind in (HTTPException, RequestValidationError, gemdb.Error, Exception):
        app.add_exception_handler(kind, _answer)


async def _answer(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        return refusal(error)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"][1:])) or "the body"
        return failure(422, f"{'the body' if where.isdecimal() else where}: {first['msg']}")
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return failure(status, str(error))
    if isinstance(error, gemdb.Error):  # Its message names the server's files.
        _log.error("error: %s", plain(str(error)))
    if isinstance(error, gemdb.BusyError | gemdb.ShardError):
        return failure(503, "the database is busy or out of reach; try again in a moment")
    return failure(500, "the server could not do this; its log says why")
