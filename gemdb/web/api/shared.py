"""What the routes share: limits, parts of requests and answers, and the threads that work."""

import asyncio
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from threading import Barrier, Event
from typing import Annotated, Any, TypeVar

from fastapi import File, Form, Request, UploadFile, params
from pydantic import BaseModel, Field, StrictBool, model_validator

import gemdb
from gemdb.common.display import plain
from gemdb.common.threads import cores
from gemdb.common.where import known_field, parse_where
from gemdb.errors import InputError
from gemdb.music.typed import Contour, parse_typed
from gemdb.web.gate import busy

MAX_WORDS = 200  # The most characters in a keyword or a name.
MAX_WHERE = 100  # The most texts or fields in one `where`.
# This many queries may run or wait at once, which is a few seconds of work. The same goes for
# changes.
MAX_QUEUE = 64
MAX_NEIGHBOURS = 1000
MAX_PAGE = 500  # The most songs, series or labels in one answer.

Outcome = TypeVar("Outcome")
ReportProgress = Callable[[int, int | None], None]

QueryFile = Annotated[UploadFile | None, File(description="A recording, MIDI clip or pitch table.")]
QueryText = Annotated[
    str, Form(description='In place of a file: a melody such as "E E F G G F E D".')
]
WHERE_HELP = "Each is like `artist=Abba`, `year>=1980` or `year=1980..1989`."
Item = TypeVar("Item")
#: A list that is refused at its first bad item. A report on a million would take a gigabyte.
ListJson = Annotated[list[Item], Field(fail_fast=True)]
_FieldValue = StrictBool | int | float | str
#: In JSON, `where` may also be an object with a value, or a list of values, for each field.
WhereJson = Annotated[
    Annotated[ListJson[str], Field(max_length=MAX_WHERE)]
    | Annotated[
        dict[str, _FieldValue | ListJson[_FieldValue]], Field(max_length=MAX_WHERE, fail_fast=True)
    ]
    | str,
    Field(description=WHERE_HELP),
]


def where_of(sent: WhereJson, database: object) -> dict[str, Any]:
    """The `where` of a query of `database`, from that of a request. It reads the database."""
    if isinstance(sent, dict):
        return {known_field(name, database): wanted for name, wanted in sent.items()}
    return parse_where(filter(None, [sent] if isinstance(sent, str) else sent), database)


async def refuse_unknown_names(request: Request) -> None:
    """A dependency of every route, since a filter that is ignored gives wrong answers.

    It checks the address and a form. The models of JSON bodies refuse unknown fields themselves.
    """
    declared = request.scope["route"].dependant
    known: list[str] = []
    for each in declared.query_params:  # A parameter may be a model, which stands for its fields.
        known += getattr(each.field_info.annotation, "model_fields", [each.alias])
    require_known(request.query_params, known, "parameter")
    known = [
        each.alias for each in declared.body_params if isinstance(each.field_info, params.Form)
    ]
    if known:
        require_known(await request.form(), known, "field")


def require_known(names: Iterable[str], known: Collection[str], kind: str) -> None:
    for name in names:
        if name not in known:
            takes = ", ".join(known) or "none"
            raise InputError(f"there is no {kind} {name[:MAX_WORDS]!r}; this request takes {takes}")


class RequestJson(BaseModel, extra="forbid"):
    """A JSON body, which is refused at its first unknown field, with the names that it takes."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_at_first_unknown(cls, sent: object) -> object:
        require_known(sent if isinstance(sent, dict) else (), cls.model_fields, "field")
        return sent


@dataclass(frozen=True)
class SentQuery:
    """A query as it was sent: a `file`, or else a typed melody."""

    file: UploadFile | None
    text: str

    def __post_init__(self) -> None:
        if (self.file is None) == (not self.text):
            raise InputError(
                "send either a recording, as the body or as 'file', or a typed melody as 'text'"
            )

    @property
    def name(self) -> str:
        return self.text if self.file is None else name_of(self.file)

    def content(self) -> bytes:
        """The query as a file's bytes. A line break marks text as a melody, however short it is."""
        if self.file is None:
            return f"{self.text.strip()}\n".encode(errors="replace")
        return self.file.file.read()

    def query(self) -> gemdb.Melody | Contour | bytes:
        """What to search for. It is never a string, which `search` would try to open as a path."""
        return parse_typed(self.text) if self.file is None else self.content()


def name_of(file: UploadFile) -> str:
    """The sender's name for a file, without any folders. It is never used as a path."""
    return plain(re.split(r"[/\\]", file.filename or "")[-1])[-MAX_WORDS:] or "upload"


class StageJson(BaseModel):
    """What one stage of a query pruned."""

    name: str
    candidates_in: int
    candidates_out: int
    seconds: float
    unit: str


class MelodyJson(RequestJson):
    """A melody: MIDI pitches, with their durations and onsets in seconds."""

    pitches: ListJson[float]
    durations: ListJson[float]
    onsets: ListJson[float] | None = Field(None, description="By default, there are no gaps.")

    @classmethod
    def of(cls, melody: gemdb.Melody, part: slice = slice(None)) -> "MelodyJson":
        """A `part` of the notes, rounded to six decimals to drop the noise of float32."""
        columns = {name: getattr(melody, name)[part] for name in cls.model_fields}
        return cls(**{name: v.astype(float).round(6).tolist() for name, v in columns.items()})

    def melody(self) -> gemdb.Melody:
        return gemdb.Melody(self.pitches, self.durations, self.onsets)


class ThreadPools:
    """The threads that run the server's queries and changes, and a tally of the queries.

    Queries get one thread for each core, so memory use does not grow with the number of clients.
    Changes have a thread of their own, since they may have to wait for another process. Each
    kind has its own queue of `max_queue` places, so that changes cannot crowd out searches.
    """

    def __init__(self, max_queue: int) -> None:
        self._max_queue = max_queue
        self._queued: Counter[ThreadPoolExecutor] = Counter()
        self._threads = cores()
        self._querying = ThreadPoolExecutor(self._threads, "gemdb-query")
        self._changing = ThreadPoolExecutor(1, "gemdb-change")
        self.queries, self.stats = 0, gemdb.Stats()

    async def query(self, work: Callable[[], Outcome]) -> Outcome:
        return await self._run(self._querying, work)

    async def change(self, work: Callable[[], Outcome]) -> Outcome:
        return await self._run(self._changing, work)

    async def _run(self, pool: ThreadPoolExecutor, work: Callable[[], Outcome]) -> Outcome:
        if self._queued[pool] >= self._max_queue:
            raise busy()
        self._queued[pool] += 1
        try:
            return await asyncio.wrap_future(pool.submit(work))
        finally:
            self._queued[pool] -= 1

    def count(self, stats: gemdb.Stats) -> None:
        """Add a query to the tally. Only the event loop calls this, so it needs no lock."""
        self.queries, self.stats = self.queries + 1, gemdb.Stats.total([*self.stats, *stats])

    def warm_up(self, work: Callable[[], object]) -> None:
        """Do `work` once on every query thread, whose first query is slower than the rest."""
        together = Barrier(self._threads)  # Makes each call take a different thread.

        def run_once(_: int) -> None:
            together.wait()
            work()

        work()  # First on this thread alone, since it may compile.
        list(self._querying.map(run_once, range(self._threads)))

    def close(self) -> None:
        self._querying.shutdown()
        self._changing.shutdown()


async def on_own_thread(
    work: Callable[[ReportProgress], Outcome], progress: ReportProgress | None = None
) -> Outcome:
    """Run `work(report)`, which may take hours, on a thread that no other request waits for.

    The work calls `report(done, total)` from time to time. That passes the counts on to `progress`,
    or ends the work if the server is stopping.
    """
    abandoned = Event()

    def report(done: int, total: int | None) -> None:
        if abandoned.is_set():
            raise CancelledError
        if progress is not None:
            progress(done, total)

    try:
        return await asyncio.to_thread(work, report)
    finally:
        abandoned.set()
