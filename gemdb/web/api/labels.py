"""Keep hums with the songs that they were, and give them back."""

import mimetypes
import tempfile
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Annotated

import numpy as np
from fastapi import APIRouter, Form, HTTPException, Query
from fastapi.responses import FileResponse, StreamingResponse
from pydantic import BaseModel, Field

import gemdb
from gemdb.audio.query import read_query
from gemdb.audio.transcribe import transcribe
from gemdb.music.typed import MAX_TYPED, Contour
from gemdb.web.api.shared import (
    MAX_PAGE,
    MAX_WORDS,
    MelodyJson,
    QueryFile,
    QueryText,
    RequestJson,
    SentQuery,
    ThreadPools,
)
from gemdb.web.api.sound import PartOptions, WavResponse, wav_of

_CHUNK_BYTES = 1 << 20
_UNDOABLE = 1000  # This many of the latest labellings can be undone, until the server stops.
_CONTOUR_START, _CONTOUR_STEP, _CONTOUR_SECONDS = 64, 2, 0.4  # How Parsons code is played.
_AUDIBLE = 24, 108  # MIDI pitches.

UndoKey = Annotated[
    str, Form(max_length=MAX_WORDS, description="Any text that names this labelling, to undo it.")
]


class LabelJson(BaseModel):
    id: str
    query: str = Field(description="The name of the recording in an export.")
    song: str
    title: str | None = Field(description="Null if the song has been removed.")
    singer: str
    kept: str = Field(description="When, in UTC.")
    text: str | None = Field(description="The melody, if it was typed.")


class RelabelJson(RequestJson):
    song: str | None = None
    singer: str | None = Field(None, max_length=MAX_WORDS)


class UndoneJson(BaseModel):
    label: LabelJson | None = Field(description="As it is again. Null if the hum is not kept now.")


class LabelsJson(BaseModel):
    total: int
    labels: list[LabelJson]


def routes(database: gemdb.SongDatabase, pools: ThreadPools, hums: gemdb.KeptHums) -> APIRouter:
    router = APIRouter(prefix="/labels", tags=["labels"])
    # Each labelling with its key, newest first. Only the thread for changes uses it.
    history: deque[tuple[str, gemdb.LabelChange]] = deque(maxlen=_UNDOABLE)

    def label(id: str, row: dict[str, str]) -> LabelJson:
        title = database[row["song"]].title if row["song"] in database else None
        text = _typed_text(hums.folder / row["query"])
        return LabelJson.model_validate(row | {"id": id, "title": title, "text": text})

    def remembered(key: str, change: gemdb.LabelChange) -> LabelJson:
        history.appendleft((key, change))
        return label(change.id, change.after)

    @router.post("", status_code=201)
    async def keep_hum(
        song: Annotated[str, Form(description="The id of the song that was hummed.")],
        file: QueryFile = None,
        text: QueryText = "",
        singer: Annotated[str, Form(max_length=MAX_WORDS)] = "",
        key: UndoKey = "",
    ) -> LabelJson:
        """Keep a hum with its label. The same hum again gets the new song, and keeps its singer."""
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
            lambda: remembered(key, hums.keep(content, name, song=song, singer=singer.strip()))
        )

    @router.patch("/{id}")
    async def relabel_hum(id: str, body: RelabelJson) -> LabelJson:
        """Give a kept hum another song or singer."""

        def relabel() -> LabelJson:
            if body.song is not None:
                database[body.song]  # Raises if there is no such song.
            singer = body.singer and body.singer.strip()
            return remembered("", hums.relabel(id, song=body.song, singer=singer))

        return await pools.change(relabel)

    @router.post("/{id}/undo")
    async def undo_label(id: str, key: UndoKey) -> UndoneJson:
        """Take back the labelling that was sent with `key`, if it is still the hum's latest."""

        def undo() -> UndoneJson:
            last_key, change = next((each for each in history if each[1].id == id), ("", None))
            if change is None or key != last_key or not hums.undo(change):
                raise HTTPException(
                    409, "this can no longer be undone; change it in the list of kept hums"
                )
            history.remove((key, change))
            return UndoneJson(label=label(id, change.before) if change.before else None)

        return await pools.change(undo)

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

    @router.get("/{id}/sound", response_class=WavResponse)
    def get_hum_sound(id: str, part: Annotated[PartOptions, Query()]) -> WavResponse:
        """A part of a kept recording, in a format that every browser plays."""
        return wav_of(hums.recording(id), part)

    @router.get("/{id}/notes")
    async def get_hum_notes(id: str) -> MelodyJson:
        """A kept hum as notes. Parsons code gets steps of one size."""
        return await pools.query(lambda: _notes(hums.recording(id)))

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


def _typed_text(file: Path) -> str | None:
    if file.suffix != ".txt" or not file.is_file():
        return None
    with file.open(encoding="utf-8", errors="replace") as text:
        return text.read(MAX_TYPED).strip()


def _notes(file: Path) -> MelodyJson:
    # It is given bytes and not the path, so that no error names the server's folder.
    query = read_query(file.read_bytes())
    if isinstance(query, Contour):
        pitches = _CONTOUR_START + _CONTOUR_STEP * np.cumsum([0, *query.steps])
        query = gemdb.Melody(pitches.clip(*_AUDIBLE), np.full(len(pitches), _CONTOUR_SECONDS))
    return MelodyJson.of(query if isinstance(query, gemdb.Melody) else transcribe(query))


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk
