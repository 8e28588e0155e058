"""Find songs: by a hum, or by their nearest phrases."""

from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Form, Query
from pydantic import BaseModel, Field

import gemdb
from gemdb.web.api.shared import (
    MAX_NEIGHBOURS,
    MAX_WORDS,
    MelodyJson,
    QueryFile,
    QueryText,
    SentQuery,
    StageJson,
    ThreadPools,
)
from gemdb.web.gate import failure

DEFAULT_MATCHES, MAX_MATCHES = 10, 100
DRAWN_FRAMES = slice(None, None, 2)  # Every second frame, 31 a second, makes a smooth line.


class PassageJson(BaseModel):
    """The matched notes, and the hum moved to their time and key."""

    notes: MelodyJson
    hum: list[tuple[float, float]] = Field(description="Second and MIDI pitch; 0 in a gap.")

    @classmethod
    def of(cls, match: gemdb.Match) -> "PassageJson":
        melody = match.song.lines[match.line]
        part = slice(*np.searchsorted(melody.onsets, [match.start - 1e-3, match.end - 1e-3]))
        hum = []
        if match.alignment is not None:
            overlay = match.alignment.overlay()
            points = np.column_stack([overlay.time, np.nan_to_num(overlay.pitch)])
            hum = points[DRAWN_FRAMES].astype(float).round(3).tolist()
        return cls(notes=MelodyJson.of(melody, part), hum=hum)


class MatchJson(BaseModel):
    id: str
    title: str
    score: float
    confidence: float
    start: float
    end: float
    passage: PassageJson | None = None


class MatchesJson(BaseModel):
    query: str
    matches: list[MatchJson]
    stats: list[StageJson]
    good: bool | None = Field(None, description="Whether the first match is likely to be right.")


class PhraseQueryJson(BaseModel, extra="forbid"):
    query: list[float] | MelodyJson = Field(description="Evenly spaced MIDI pitches, or notes.")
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

    @router.post("/search", response_model=MatchesJson, response_model_exclude_unset=True)
    async def search(
        file: QueryFile = None,
        text: QueryText = "",
        k: Annotated[int | None, Form(ge=1, le=MAX_MATCHES)] = None,
        keyword: Annotated[str, Form(max_length=MAX_WORDS)] = "",
        k_in_url: Annotated[int, Query(alias="k", ge=1, le=MAX_MATCHES)] = DEFAULT_MATCHES,
        keyword_in_url: Annotated[str, Query(alias="keyword", max_length=MAX_WORDS)] = "",
        detail: Annotated[bool, Query(description="Add `good`, and each `passage`.")] = False,
    ) -> Any:
        """Find the songs that best match a hum. The recording is not kept."""
        sent, words = SentQuery(file, text), keyword or keyword_in_url

        def find() -> gemdb.Matches:
            return database.search(sent.query(), k or k_in_url, keyword=words, pipeline=pipeline)

        try:
            matches = await pools.query(find)
        except gemdb.InputError as error:
            return failure(422, error.detail, query=sent.name)
        pools.count(matches.stats)
        answer = {"query": sent.name, **matches.to_json()}
        if detail:
            answer["good"] = matches.good
            for found, match in zip(answer["matches"], matches, strict=True):
                found["passage"] = PassageJson.of(match)
        return answer

    @router.post("/knn", response_model=PhrasesJson)
    async def knn(body: PhraseQueryJson) -> dict[str, Any]:
        """The phrases nearest under LDTW, exactly as a full scan would find them."""
        query = body.query.melody() if isinstance(body.query, MelodyJson) else body.query
        near = await pools.query(lambda: database.knn(query, body.k))
        pools.count(near.stats)
        return near.to_json()

    return router
