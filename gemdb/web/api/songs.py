"""List, read, add, edit and remove songs."""

import dataclasses
import io
from typing import Annotated, Any

from fastapi import APIRouter, File, Form, HTTPException, Query, Response, UploadFile
from pydantic import BaseModel, Field, JsonValue

import gemdb
from gemdb.common.where import known_field
from gemdb.web.api.shared import (
    MAX_PAGE,
    MAX_WHERE,
    MAX_WORDS,
    WHERE_HELP,
    ListJson,
    MelodyJson,
    RequestJson,
    ThreadPools,
    name_of,
    where_of,
)
from gemdb.web.api.sound import Uploads, is_recording


class SongSummaryJson(BaseModel):
    id: str
    title: str
    notes: int
    seconds: float
    chosen: list[str] = Field(description="Where in its file each line came from.")
    metadata: dict[str, JsonValue]


class ListingJson(BaseModel):
    total: int
    songs: list[SongSummaryJson]


class SongJson(RequestJson):
    id: str | None = Field(None, description="When a song is put, its address gives the id.")
    title: str = ""
    melody: MelodyJson
    alternatives: ListJson[MelodyJson] = []
    lyrics: str = ""
    metadata: dict[str, JsonValue] = {}


class SkippedJson(BaseModel):
    source: str
    reason: str


class AddReportJson(BaseModel):
    added: list[str]
    updated: list[str]
    skipped: list[SkippedJson]
    moved: list[str] = []
    removed: list[str] = []
    notices: list[str] = []


class FieldsJson(BaseModel):
    fields: list[str]


class EditJson(RequestJson):
    title: str | None = None
    lyrics: str | None = None
    metadata: dict[str, JsonValue] = Field({}, description="The fields to set. null removes one.")


def field_routes(database: gemdb.SongDatabase) -> APIRouter:
    router = APIRouter(tags=["songs"])

    @router.get("/fields")
    def list_fields() -> FieldsJson:
        """The fields that songs have, to sort and filter by."""
        return FieldsJson(fields=database.fields())

    return router


def routes(database: gemdb.SongDatabase, pools: ThreadPools, uploads: Uploads) -> APIRouter:
    router = APIRouter(prefix="/songs", tags=["songs"])

    @router.get("", response_model=ListingJson)
    def list_songs(
        keyword: Annotated[str, Query(max_length=MAX_WORDS)] = "",
        where: Annotated[tuple[str, ...], Query(max_length=MAX_WHERE, description=WHERE_HELP)] = (),
        sort: Annotated[str, Query(description="A field; `-year` sorts backwards.")] = "",
        start: Annotated[int, Query(ge=0)] = 0,
        count: Annotated[int, Query(ge=0, le=MAX_PAGE)] = 50,
    ) -> dict[str, Any]:
        """A page of the catalogue, or of the songs that fit `keyword` and `where`, best first."""
        fields = where_of(list(where), database)
        if sort:
            known_field(sort.removeprefix("-"), database)  # Raises for a slip in typing.
        total, songs = database.browse(keyword, where=fields, sort=sort, start=start, count=count)
        return {"total": total, "songs": [song.to_json() for song in songs]}

    @router.get("/{id:path}")
    def get_song(id: str) -> SongJson:
        """A song with its notes."""
        song = database[id]
        melody, *alternatives = map(MelodyJson.of, song.lines)
        return SongJson(
            id=id,
            melody=melody,
            alternatives=alternatives,
            metadata=song.to_json()["metadata"],
            title=song.title,
            lyrics=song.lyrics,
        )

    @router.post(
        "", status_code=201, response_model=AddReportJson, response_model_exclude_unset=True
    )
    async def add_songs(
        file: Annotated[UploadFile, File(description="A score or a recording.")],
        id: Annotated[str, Form(description="By default, the stem of the file's name.")] = "",
        title: Annotated[str, Form()] = "",
        replace: Annotated[bool, Form()] = False,
        keep: Annotated[bool, Form(description="Keep a copy of a recording, to play.")] = False,
    ) -> dict[str, Any]:
        """Add the songs in a file, as `gemdb add` does.

        With `id`, `title` or `replace`, each song must get exactly its id. One that is taken is
        then refused with 409, unless `replace`.
        """
        upload = io.BytesIO(await file.read())
        upload.name = name_of(file)

        def finish(report: gemdb.AddReport) -> dict[str, Any]:
            if keep and len(changed := report.added + report.updated) == 1:
                song = database[changed[0]]
                if is_recording(song) and not song.source:
                    uploads.keep(song, upload.getvalue())
            return report.to_json()

        if not (id or title or replace):
            return await pools.change(lambda: finish(database.add(upload)))
        songs, unread = await pools.query(lambda: gemdb.parse_songs(upload.read(), upload.name))
        if len(songs) > 1 and (id or title):
            raise gemdb.InputError(f"the file has {len(songs)} tunes, so give no id or title")
        if id or title:
            [song] = songs
            songs = [dataclasses.replace(song, id=id or song.id, title=title or song.title)]

        def add() -> dict[str, Any]:
            if not replace and (taken := [song.id for song in songs if song.id in database]):
                raise HTTPException(409, f"there is already a song with the id {taken[0]!r}")
            report = database.add(songs, replace=replace)
            report.skipped.extend(unread)
            return finish(report)

        return await pools.change(add)

    @router.put(
        "/{id:path}", response_model=SongSummaryJson, responses={201: {"model": SongSummaryJson}}
    )
    async def put_song(id: str, body: SongJson, response: Response) -> dict[str, Any]:
        """Add a song from its notes, or replace the one with this id."""
        melody, *others = (line.melody() for line in (body.melody, *body.alternatives))
        song = gemdb.Song(id, melody, body.title, body.metadata, body.lyrics, tuple(others))
        report = await pools.change(lambda: database.add(song, replace=True))
        response.status_code = 201 if report.added else 200
        return song.to_json()

    @router.patch("/{id:path}", response_model=SongSummaryJson)
    async def update_song(id: str, body: EditJson) -> dict[str, Any]:
        """Change a song's title, lyrics or fields. What is set outlasts any change to its file."""
        return (await pools.change(lambda: database.update(id, **body.model_dump()))).to_json()

    @router.delete("/{id:path}", status_code=204)
    async def remove_song(id: str) -> None:
        """Remove a song, and any uploaded copy of its recording. Its kept hums stay."""

        def remove() -> None:
            database.remove(id)
            uploads.delete(id)

        await pools.change(remove)

    return router
