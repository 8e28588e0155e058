"""Read series from pasted text, with the reader that the commands use for files."""

from typing import Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

import gemdb
from gemdb.series.files import read_series
from gemdb.web.api.shared import MAX_WHERE, RequestJson, ThreadPools

# An answer has at most this many series, which is as many as a person would choose from.
MAX_SERIES = 20


class PastedJson(RequestJson):
    """A table's text. The other fields are the commands' options of the same names."""

    text: str
    layout: Literal["rows", "columns", "channels"] | None = None
    columns: list[str] = Field([], max_length=MAX_WHERE, fail_fast=True)
    ids: list[str] = Field([], max_length=MAX_WHERE, fail_fast=True)
    time: str | None = None
    labels: bool | None = None
    header: bool | None = None
    decimal: Literal[".", ","] | None = None
    for_recordings: bool = Field(False, description="If so, the series may have any length.")


class ReadSeriesJson(BaseModel):
    summary: str = Field(description="What was read, and what each column was taken for.")
    total: int
    names: list[str]
    series: list[list[float] | list[list[float]]] = Field(description=f"The first {MAX_SERIES}.")


def routes(database: gemdb.BaseSeriesDatabase, pools: ThreadPools) -> APIRouter:
    router = APIRouter(tags=["series"])

    @router.post("/read", response_model=ReadSeriesJson)
    async def read_pasted(body: PastedJson) -> dict[str, Any]:
        """The series in a table's text, to use as queries. Nothing is stored."""
        options = body.model_dump(exclude={"text", "for_recordings"})
        options |= {"channels": database.channels, "channel_names": database.channel_names}
        length = None if body.for_recordings or database.rescale else database.length

        def read() -> dict[str, Any]:
            table = read_series(body.text, length=length, **options)
            return {
                "summary": table.summary(),
                "total": len(table.rows),
                "names": table.names[:MAX_SERIES],
                "series": [row.tolist() for row in table.rows[:MAX_SERIES]],
            }

        try:
            return await pools.query(read)
        except gemdb.InputError as error:
            raise gemdb.InputError(error.detail) from None  # Pasted text has no name to give.

    return router
