"""Parts of recordings to listen to, in a format that every browser plays."""

import io
import os
import wave
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

import gemdb
from gemdb.audio.decode import PLAYING_RATE, excerpt

MAX_PART_SECONDS = 30  # About 5 MB. A player asks for the next part while this one sounds.
MAX_START_SECONDS = 1e6  # Far longer than any recording, and within what FFmpeg can seek to.


class WavResponse(Response):
    media_type = "audio/wav"


class PartOptions(BaseModel, extra="forbid"):
    start: float = Field(0, ge=0, le=MAX_START_SECONDS, description="In seconds.")
    seconds: float = Field(MAX_PART_SECONDS, gt=0, le=MAX_PART_SECONDS)


def routes(database: gemdb.SongDatabase) -> APIRouter:
    router = APIRouter(tags=["songs"])

    @router.get("/sound/{id:path}", response_class=WavResponse)
    def get_sound(id: str, part: Annotated[PartOptions, Query()]) -> WavResponse:
        """A part of the recording that a song was made from, while that file is still there."""
        song = database[id]
        if not (is_recording(song) and song.source and os.path.isfile(song.source)):
            raise gemdb.NotFoundError(f"the server has no recording of the song {id!r}")
        return wav_of(song.source, part)

    return router


def is_recording(song: gemdb.Song) -> bool:
    """Whether the song's notes were heard in a recording, and not read from a score."""
    return bool(song.chosen) and song.chosen[0].startswith("recording")


def wav_of(path: str | os.PathLike[str], part: PartOptions) -> WavResponse:
    """That `part` of the recording at `path`. It is shorter than asked for at the end."""
    samples, content = excerpt(path, part.start, part.seconds), io.BytesIO()
    with wave.open(content, "wb") as file:
        file.setparams((samples.shape[1], samples.itemsize, PLAYING_RATE, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    return WavResponse(content.getvalue())
