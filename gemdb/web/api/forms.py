"""What several routes take or give."""

import re
from dataclasses import dataclass
from typing import Annotated

from fastapi import File, Form, UploadFile
from pydantic import BaseModel, Field

from gemdb.audio.query import Query, read_query
from gemdb.common.display import plain
from gemdb.errors import InputError
from gemdb.index.results import Stats
from gemdb.music.melody import Melody
from gemdb.music.typed import parse_typed

MAX_WORDS = 200  # Characters in a keyword or a name.
MAX_NEIGHBOURS = 1000

Recording = Annotated[UploadFile | None, File(description="A recording, MIDI clip or pitch table.")]
Typed = Annotated[str, Form(description='In place of a file: a melody such as "E E F G G F E D".')]


@dataclass(frozen=True)
class Sent:
    """A query as it was sent: a `file`, or else a typed melody."""

    file: UploadFile | None
    text: str

    def __post_init__(self) -> None:
        if (self.file is None) == (not self.text):
            raise InputError(
                "send a form with either a recording as 'file' or a typed melody as 'text'"
            )

    @property
    def name(self) -> str:
        return self.text if self.file is None else name_of(self.file)

    def content(self) -> bytes:
        """As a file. The line break tells a few typed notes from any other text."""
        if self.file is None:
            return f"{self.text.strip()}\n".encode(errors="replace")
        return self.file.file.read()

    def query(self) -> Query:
        """Never a string, which a search would try as a path."""
        return parse_typed(self.text) if self.file is None else read_query(self.content())


def name_of(file: UploadFile) -> str:
    """The sender's name for a file, without any folders. It is never opened."""
    return plain(re.split(r"[/\\]", file.filename or "")[-1])[-MAX_WORDS:] or "upload"


class Stage(BaseModel):
    """What one stage of a query pruned."""

    name: str
    candidates_in: int
    candidates_out: int
    seconds: float
    unit: str

    @classmethod
    def all_of(cls, stats: Stats) -> list["Stage"]:
        return [cls(**stage) for stage in stats.to_json()]


class Notes(BaseModel):
    """A melody: MIDI pitches, with their durations and onsets in seconds."""

    pitches: list[float]
    durations: list[float]
    onsets: list[float] | None = Field(None, description="By default, the notes leave no gaps.")

    @classmethod
    def of(cls, melody: Melody, part: slice = slice(None)) -> "Notes":
        """Microseconds are kept, and float32's stray digits are not."""
        columns = {name: getattr(melody, name)[part] for name in cls.model_fields}
        return cls(**{name: v.astype(float).round(6).tolist() for name, v in columns.items()})

    def melody(self) -> Melody:
        return Melody(self.pitches, self.durations, self.onsets)
