"""Find songs: by a hum, or by their nearest phrases."""

import io
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query, Request, UploadFile
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, JsonValue, TypeAdapter, ValidationError

import gemdb
from gemdb.web.api.shared import (
    MAX_NEIGHBOURS,
    MAX_WHERE,
    MAX_WORDS,
    WHERE_HELP,
    ListJson,
    MelodyJson,
    RequestJson,
    SentQuery,
    StageJson,
    ThreadPools,
    WhereJson,
    require_known,
    where_of,
)
from gemdb.web.api.sound import is_recording
from gemdb.web.gate import failure

DEFAULT_MATCHES, MAX_MATCHES = 10, 100
DRAWN_FRAMES = slice(None, None, 2)  # Every second frame, 31 a second, makes a smooth line.
JSON, MULTIPART = "application/json", "multipart/form-data"
ENCODED_FORM = "application/x-www-form-urlencoded"
FORM_FIELDS = ("file", "text", "k", "keyword", "where", "group", "detail")
_JSON_OBJECT = TypeAdapter(dict[str, Any])


class PassageJson(BaseModel):
    """The matched notes, and the hum moved to their time and key."""

    notes: MelodyJson
    hum: list[tuple[float, float]] = Field(description="Second and MIDI pitch; 0 in a gap.")
    recorded: bool = Field(description="Whether the song was a recording: see `/api/sound`.")

    @classmethod
    def of(cls, match: gemdb.Match) -> "PassageJson":
        melody = match.song.lines[match.line]
        part = slice(*np.searchsorted(melody.onsets, [match.start - 1e-3, match.end - 1e-3]))
        hum = []
        if match.alignment is not None:
            overlay = match.alignment.overlay()
            points = np.column_stack([overlay.time, np.nan_to_num(overlay.pitch)])
            hum = points[DRAWN_FRAMES].astype(float).round(3).tolist()
        return cls(notes=MelodyJson.of(melody, part), hum=hum, recorded=is_recording(match.song))


class MatchJson(BaseModel):
    id: str
    title: str
    score: float
    confidence: float
    start: float
    end: float
    artist: str = Field(description="The field `artist`, or else `composer`, or else empty.")
    metadata: dict[str, JsonValue]
    versions: "list[MatchJson]" = Field(description="With `group`, the tune's other matches.")
    passage: PassageJson | None = None


class MatchesJson(BaseModel):
    query: str
    matches: list[MatchJson]
    stats: list[StageJson]
    good: bool = Field(description="Whether the first match is likely to be right.")


class SearchOptions(BaseModel, extra="forbid"):
    """The options of a search, as the address gives them."""

    k: int = Field(DEFAULT_MATCHES, ge=1, le=MAX_MATCHES)
    keyword: str = Field("", max_length=MAX_WORDS)
    where: list[str] = Field([], max_length=MAX_WHERE, description=WHERE_HELP)
    group: bool = Field(False, description="Give one match for each tune.")
    detail: bool = Field(False, description="Add each match's `passage`.")


class SearchJson(SearchOptions, RequestJson):
    """A search as JSON or a form. Its options outrank those in the address, but `where` adds."""

    text: str = Field("", description='A typed melody, such as "E E F G G F E D".')
    melody: MelodyJson | None = Field(None, description="In JSON only, in place of `text`.")
    where: WhereJson = []  # type: ignore[assignment]


class PhraseQueryJson(RequestJson):
    query: ListJson[float] | MelodyJson = Field(description="Evenly spaced MIDI pitches, or notes.")
    k: int = Field(DEFAULT_MATCHES, ge=1, le=MAX_NEIGHBOURS)


class PhraseJson(BaseModel):
    id: str
    title: str
    start: float
    end: float
    distance: float


class PhrasesJson(BaseModel):
    phrases: list[PhraseJson]
    stats: list[StageJson]


def routes(database: gemdb.SongDatabase, pools: ThreadPools, pipeline: gemdb.Pipeline) -> APIRouter:
    router = APIRouter(tags=["search"])

    @router.post(
        "/search",
        response_model=MatchesJson,
        response_model_exclude_unset=True,
        openapi_extra={"requestBody": _search_body_schema()},
    )
    async def search(request: Request, in_address: Annotated[SearchOptions, Query()]) -> Any:
        """Find the songs that best match a hum. The recording is not kept."""
        async with _search_body(request) as (file, fields):
            try:
                asked = SearchJson.model_validate(in_address.model_dump(exclude={"where"}) | fields)
            except ValidationError as error:
                problems = [{**each, "loc": ("body", *each["loc"][:1])} for each in error.errors()]
                raise RequestValidationError(problems) from None
            if asked.melody and (file or asked.text):
                raise gemdb.InputError("send only one of 'file', 'text' and 'melody'")
            sent = asked.melody or SentQuery(file, asked.text)
            name = sent.name if isinstance(sent, SentQuery) else "melody"

            def find() -> gemdb.Matches:
                return database.search(
                    sent.query() if isinstance(sent, SentQuery) else sent.melody(),
                    asked.k,
                    keyword=asked.keyword,
                    where=where_of(_joined(in_address.where, asked.where), database),
                    group=asked.group,
                    pipeline=pipeline,
                )

            try:
                matches = await pools.query(find)
            except gemdb.InputError as error:
                return failure(422, error.detail, query=name)
        pools.count(matches.stats)
        answer = {"query": name, **matches.to_json(), "good": matches.good}
        if asked.detail:
            _add_passages(answer["matches"], matches)
        return answer

    @router.post("/knn", response_model=PhrasesJson)
    async def knn(body: PhraseQueryJson) -> dict[str, Any]:
        """The phrases nearest under LDTW, exactly as a full scan would find them."""
        query = body.query.melody() if isinstance(body.query, MelodyJson) else body.query
        near = await pools.query(lambda: database.knn(query, body.k))
        pools.count(near.stats)
        return near.to_json()

    return router


@asynccontextmanager
async def _search_body(request: Request) -> AsyncIterator[tuple[UploadFile | None, dict[str, Any]]]:
    """The recording in a search's body, if any, and the body's other fields."""
    kind = request.headers.get("content-type", "").lower()
    content = b"" if kind.startswith(MULTIPART) else await request.body()
    if kind.startswith(JSON):
        try:
            fields = _JSON_OBJECT.validate_json(content)
        except ValidationError:
            raise gemdb.InputError("the body must be a JSON object") from None
        yield None, fields
    # Unless it is told otherwise, curl calls any file that it sends an encoded form.
    elif kind.startswith(MULTIPART) or (kind.startswith(ENCODED_FORM) and b"\0" not in content):
        async with request.form() as form:
            require_known(form, FORM_FIELDS, "field")
            fields = {name: value for name, value in form.items() if value != ""}
            file = fields.pop("file", None)
            if isinstance(file, str):
                raise gemdb.InputError("'file' must be an uploaded file, not text")
            yield file, fields | {"where": form.getlist("where")}
    else:
        yield UploadFile(io.BytesIO(content)) if content else None, {}


def _search_body_schema() -> dict[str, Any]:
    """For OpenAPI, since FastAPI can describe only one kind of body for a route."""
    schema = SearchJson.model_json_schema(ref_template="#/components/schemas/{model}")
    del schema["$defs"]
    binary = {"type": "string", "format": "binary"}
    fields = schema["properties"] | SearchOptions.model_json_schema()["properties"]
    form = {"type": "object", "properties": {n: fields.get(n, binary) for n in FORM_FIELDS}}
    bodies = {MULTIPART: form, JSON: schema, "audio/*": binary}
    return {"required": True, "content": {kind: {"schema": body} for kind, body in bodies.items()}}


def _joined(in_address: list[str], in_body: WhereJson) -> WhereJson:
    """One `where` from the two places in which a request may have it."""
    if not isinstance(in_body, dict):
        return [*in_address, *([in_body] if isinstance(in_body, str) else in_body)]
    if in_address:
        raise gemdb.InputError("give `where` in the address or as an object, not both")
    return in_body


def _add_passages(answers: list[dict[str, Any]], matches: Sequence[gemdb.Match]) -> None:
    for answer, match in zip(answers, matches, strict=True):
        answer["passage"] = PassageJson.of(match)
        _add_passages(answer["versions"], match.versions)
