"""Keep hums with the songs that they were, and give them back."""

import mimetypes
import tempfile
from collections.abc import Iterator
from typing import IO, Annotated

from fastapi import APIRouter, Form, Query
from fastapi.responses import FileResponse, StreamingResponse
from pydantic import BaseModel, Field

import gemdb
from gemdb.web.api.shared import (
    MAX_PAGE,
    MAX_WORDS,
    QueryFile,
    QueryText,
    SentQuery,
    ThreadPools,
)

_CHUNK_BYTES = 1 << 20


class LabelJson(BaseModel):
    id: str
    query: str = Field(description="The name of the recording in an export.")
    song: str
    title: str | None = Field(description="Null if the song has been removed.")
    singer: str
    kept: str = Field(description="When, in UTC.")


class LabelsJson(BaseModel):
    total: int
    labels: list[LabelJson]


def routes(database: gemdb.SongDatabase, pools: ThreadPools, hums: gemdb.KeptHums) -> APIRouter:
    router = APIRouter(prefix="/labels", tags=["labels"])

    def label(id: str, row: dict[str, str]) -> LabelJson:
        title = database[row["song"]].title if row["song"] in database else None
        return LabelJson.model_validate(row | {"id": id, "title": title})

    @router.post("", status_code=201)
    async def keep_hum(
        song: Annotated[str, Form(description="The id of the song that was hummed.")],
        file: QueryFile = None,
        text: QueryText = "",
        singer: Annotated[str, Form(max_length=MAX_WORDS)] = "",
    ) -> LabelJson:
        """Keep a hum with its label. The same hum again only changes its label."""
        sent = SentQuery(file, text)
        name = sent.name if file else None

        def checked() -> bytes:
            """The hum's bytes. Raises if `evaluate` could not use the hum or its song."""
            content = sent.content()
            database[song]  # Raises if there is no such song.
            if file is None:
                sent.query()  # A slip in typing gets the same message as in a search.
            database.search(content, 1)
            return content

        content = await pools.query(checked)
        return await pools.change(
            lambda: label(*hums.keep(content, name, song=song, singer=singer.strip()))
        )

    @router.get("")
    def list_labels(
        start: Annotated[int, Query(ge=0)] = 0,
        count: Annotated[int, Query(ge=0, le=MAX_PAGE)] = 50,
    ) -> LabelsJson:
        """A page of the kept hums, newest first."""
        rows = hums.rows()
        page = list(reversed(rows.items()))[start : start + count]
        return LabelsJson(total=len(rows), labels=[label(*each) for each in page])

    @router.get("/export", response_class=StreamingResponse)
    def export_labels() -> StreamingResponse:
        """A ZIP file of the recordings, with the table that `gemdb evaluate` and `train` read."""
        archive = tempfile.TemporaryFile()  # noqa: SIM115 (`_chunks` closes it)
        hums.export(archive, database)
        headers = {"Content-Disposition": 'attachment; filename="hums.zip"'}
        return StreamingResponse(_chunks(archive), media_type="application/zip", headers=headers)

    @router.get("/{id}/recording", response_class=FileResponse)
    def get_recording(id: str) -> FileResponse:
        """A kept hum, byte for byte as it was sent."""
        file = hums.recording(id)
        kind = mimetypes.guess_type(file)[0] or "application/octet-stream"
        return FileResponse(file, media_type=kind, filename=file.name)

    @router.delete("/{id}", status_code=204)
    async def delete_label(id: str) -> None:
        """Delete a kept hum and its recording."""
        await pools.change(lambda: hums.delete(id))

    @router.delete("", status_code=204)
    async def delete_labels(all: Annotated[bool, Query(description="Must be true.")]) -> None:
        """Delete every kept hum."""
        if not all:
            raise gemdb.InputError("to delete every kept hum, say all=true")
        await pools.change(lambda: hums.delete(None))

    return router


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk
