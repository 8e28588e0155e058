"""Find songs: by a hum, or by their nearest phrases."""

from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Form, Query
from pydantic import BaseModel, ConfigDict, Field

import gemdb
from gemdb.matching.pipeline import Pipeline
from gemdb.songs.search.matches import Match
from gemdb.web.api.forms import MAX_NEIGHBOURS, MAX_WORDS, Notes, Recording, Sent, Stage, Typed
from gemdb.web.failures import failure
from gemdb.web.workers import Workers

DEFAULT_MATCHES, MAX_MATCHES = 10, 100
DRAWN_FRAMES = slice(None, None, 2)  # 31 points a second draw a smooth line.


class Passage(BaseModel):
    """The matched notes, and the hum on their clock and in their key."""

    notes: Notes
    hum: list[tuple[float, float]] = Field(description="Second and MIDI pitch; 0 in a gap.")

    @classmethod
    def of(cls, match: Match) -> "Passage":
        melody = match.song.lines[match.line]
        part = slice(*np.searchsorted(melody.onsets, [match.start - 1e-3, match.end - 1e-3]))
        hum = []
        if match.alignment is not None:
            overlay = match.alignment.overlay()
            points = np.column_stack([overlay.time, np.nan_to_num(overlay.pitch)])
            hum = points[DRAWN_FRAMES].astype(float).round(3).tolist()
        return cls(notes=Notes.of(melody, part), hum=hum)


class Found(BaseModel):
    id: str
    title: str
    score: float
    confidence: float
    start: float
    end: float
    passage: Passage | None = None


class Answer(BaseModel):
    query: str
    matches: list[Found]
    stats: list[Stage]
    good: bool | None = Field(None, description="Whether the first match is likely to be right.")


class PhraseQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    query: list[float] | Notes = Field(description="Evenly spaced MIDI pitches, or notes.")
    k: int = Field(DEFAULT_MATCHES, ge=1, le=MAX_NEIGHBOURS)


class Phrase(BaseModel):
    id: str
    title: str
    start: float
    end: float
    distance: float


class Phrases(BaseModel):
    phrases: list[Phrase]
    stats: list[Stage]


def routes(database: gemdb.Database, workers: Workers, pipeline: Pipeline) -> APIRouter:
    router = APIRouter(tags=["search"])

    @router.post("/search", response_model=Answer, response_model_exclude_unset=True)
    async def search(
        file: Recording = None,
        text: Typed = "",
        k: Annotated[int | None, Form(ge=1, le=MAX_MATCHES)] = None,
        keyword: Annotated[str, Form(max_length=MAX_WORDS)] = "",
        k_in_url: Annotated[int, Query(alias="k", ge=1, le=MAX_MATCHES)] = DEFAULT_MATCHES,
        keyword_in_url: Annotated[str, Query(alias="keyword", max_length=MAX_WORDS)] = "",
        detail: Annotated[bool, Query(description="Add `good`, and each `passage`.")] = False,
    ) -> Any:
        """Find the songs that best match a hum. The recording is not kept."""
        sent, words = Sent(file, text), keyword or keyword_in_url

        def find() -> Any:
            return database.search(sent.query(), k or k_in_url, keyword=words, pipeline=pipeline)

        try:
            matches = await workers.query(find)
        except gemdb.InputError as error:
            return failure(422, str(error).removeprefix("query: "), query=sent.name)
        workers.count(matches.stats)
        answer = {"query": sent.name, **matches.to_json()}
        if detail:
            answer["good"] = matches.good
            for found, match in zip(answer["matches"], matches, strict=True):
                found["passage"] = Passage.of(match)
        return answer

    @router.post("/knn")
    async def knn(body: PhraseQuery) -> Phrases:
        """The phrases nearest under LDTW, exactly as a full scan would find them."""
        query = body.query.melody() if isinstance(body.query, Notes) else body.query
        near = await workers.query(lambda: database.knn(query, body.k))
        workers.count(near.stats)
        phrases = [
            Phrase(id=song.id, title=song.title, start=start, end=end, distance=distance)
            for song, start, end, distance in near
        ]
        return Phrases(phrases=phrases, stats=Stage.all_of(near.stats))

    return router
