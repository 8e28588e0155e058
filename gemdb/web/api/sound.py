"""The recordings that songs were made from, served in parts that every browser can play."""

import io
import os
import wave
from hashlib import sha256
from pathlib import Path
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


class Uploads:
    """Copies of the recordings that were uploaded as songs, in a folder inside the database's.

    A browser doesn't say where a file came from, so only a copy can be played later. A copy is
    named after its song's id and notes, so that a later song with that id never plays it.
    """

    def __init__(self, database: gemdb.SongDatabase):
        self._folder = database.path / "uploads"

    def file_of(self, song: gemdb.Song) -> Path:
        notes = song.melody.pitches.tobytes() + song.melody.onsets.tobytes()
        return self._folder / f"{_digest(song.id)}-{_digest(notes)}"

    def keep(self, song: gemdb.Song, recording: bytes) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self.delete(song.id)
        self.file_of(song).write_bytes(recording)

    def delete(self, id: str) -> None:
        """Delete the copy that belongs to the song with this `id`, if there is one."""
        for file in self._folder.glob(f"{_digest(id)}-*"):
            file.unlink(missing_ok=True)


def routes(database: gemdb.SongDatabase, uploads: Uploads) -> APIRouter:
    router = APIRouter(tags=["songs"])

    @router.get("/sound/{id:path}", response_class=WavResponse)
    def get_sound(id: str, part: Annotated[PartOptions, Query()]) -> WavResponse:
        """A part of the recording that a song was made from, while that file is still there."""
        song = database[id]
        file = song.source or uploads.file_of(song)
        if not (is_recording(song) and os.path.isfile(file)):
            raise gemdb.NotFoundError(f"the server has no recording of the song {id!r}")
        return wav_of(file, part)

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


def _digest(content: str | bytes) -> str:
    data = content.encode(errors="surrogatepass") if isinstance(content, str) else content
    return sha256(data).hexdigest()[:16]
