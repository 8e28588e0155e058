"""Examples, which are queries with known answers, and how to work through them."""

import os
import zipfile
import zlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from unicodedata import normalize

from numpy.typing import ArrayLike

from gemdb.audio.query import Query, read_query
from gemdb.common.checks import whole_number
from gemdb.common.tables import Record, id_finder, read_records
from gemdb.common.threads import cores
from gemdb.errors import InputError
from gemdb.matching.candidates import Candidates
from gemdb.matching.collection import Collection
from gemdb.matching.features import PipelineError
from gemdb.matching.pipeline import Pipeline
from gemdb.songs.database import SongDatabase
from gemdb.songs.hums import TABLE
from gemdb.songs.search.scope import Scope
from gemdb.songs.search.stages import source_for

T = TypeVar("T")
Catalogue = SongDatabase | Collection
ExampleQuery = Query | ArrayLike  # A hum for a database, or a series for a `Collection`.
Examples = (
    str
    | os.PathLike[str]
    | Iterable[tuple[ExampleQuery, Hashable] | tuple[ExampleQuery, Hashable, str]]
)
Progress = Callable[[int, int | None], None]

# An export is unpacked in memory. This is room for over 10,000 hums from the page.
MAX_EXPORT_BYTES = 4_000_000_000


class Example(NamedTuple):
    """A `query`, its right `answer`, and the name of its `singer` if that is known.

    For a database, the query is any that `search` takes and the answer is a song's id. For a
    `Collection`, they are a series and a label.
    """

    query: Any
    answer: Any
    singer: str = ""


class ExportedQuery(bytes):
    """The content of a file in an export of kept hums. It prints as its `name` there."""

    name: str

    def __str__(self) -> str:
        return self.name

    __repr__ = __str__


def read_examples(table: str | os.PathLike[str]) -> list[Example]:
    """Read a table with the columns `query` (a path from its folder), `song` and maybe `singer`.

    `table` may also be the ZIP file that the page exports, which holds such a table and its hums.
    """
    if Path(table).suffix.lower() == ".zip":
        return _read_export(table)
    return [_example(record, table) for record in read_records(table, required=["query", "song"])]


def checked_examples(catalogue: Catalogue, given: Examples) -> list[Example]:
    """Read a table, or take `(query, answer[, singer])` tuples, as a list of examples.

    Raises `InputError` if there are none, or if an answer is not in the catalogue.
    """
    if not isinstance(catalogue, Catalogue):
        raise InputError("give an open database of songs, or a gemdb.Collection of series")
    if isinstance(given, str | os.PathLike):
        examples = _with_true_ids(read_examples(given), catalogue)
    else:
        try:
            examples = [Example(*example) for example in given]
            hash(tuple(example.answer for example in examples))
        except TypeError:
            raise InputError("examples are a table's path, or (query, answer) pairs") from None
    if not examples:
        raise InputError("there are no examples; give some queries with their answers")
    answers = dict.fromkeys(example.answer for example in examples)
    if missing := [answer for answer in answers if answer not in catalogue]:
        shown = ", ".join(map(repr, missing[:3])) + (", ..." if missing[3:] else "")
        raise InputError(
            f"{len(missing)} of the {len(answers)} answers are not in the catalogue: {shown}; "
            "add them, or name each by its id"
        )
    return examples


def candidates_for(
    catalogue: Catalogue, example: Example, pipeline: Pipeline
) -> tuple[Candidates, int]:
    """The candidates that `pipeline` is given for the example's query, and its answer's label.

    `search` takes a very long query in parts. For such a query, these are the candidates of its
    most tuneful part.
    """
    if isinstance(catalogue, Collection):
        return catalogue.candidates(example.query), catalogue.positions[example.answer]
    query = read_query(example.query)
    with catalogue.snapshot() as snapshot:
        found, _ = next(source_for(query, pipeline).candidates(Scope(snapshot)))
        return found, snapshot.number(example.answer)


def for_each(
    work: Callable[[Example], T],
    examples: Sequence[Example],
    *,
    threads: int | None,
    progress: Progress | None,
    refused: Callable[[Example, InputError], T] | None = None,
) -> list[T]:
    """The results of `work` on each example, in order, from `threads` threads or one a core.

    If `work` refuses a query with an `InputError`, the result is `refused(example, error)`, or is
    left out if `refused` is None. If every query is refused, they probably share one cause, and
    the first error is raised.
    """

    def attempt(example: Example) -> T | InputError:
        try:
            return work(example)
        except PipelineError:
            raise
        except InputError as error:
            return error.with_traceback(None)

    results: list[T] = []
    errors: list[InputError] = []
    workers = cores() if threads is None else whole_number(threads, "threads", least=1)
    with ThreadPoolExecutor(workers) as pool:
        try:
            for done, result in enumerate(pool.map(attempt, examples), 1):
                if not isinstance(result, InputError):
                    results.append(result)
                else:
                    errors.append(result)
                    if refused is not None:
                        results.append(refused(examples[done - 1], result))
                if progress is not None:
                    progress(done, len(examples))
        finally:
            pool.shutdown(cancel_futures=True)
    if len(errors) == len(examples):
        raise errors[0]
    return results


def _with_true_ids(examples: list[Example], catalogue: Catalogue) -> list[Example]:
    """Restore ids that a spreadsheet shortened, or whose accents are encoded in another way."""
    doubtful = {e.answer for e in examples if e.answer.isdecimal() or not e.answer.isascii()}
    if isinstance(catalogue, Collection) or all(answer in catalogue for answer in doubtful):
        return examples
    ids = id_finder(song.id for song in catalogue)
    ids = {normalize(form, key): id for form in ("NFC", "NFD") for key, id in ids.items()} | {**ids}
    return [one._replace(answer=ids.get(one.answer, one.answer)) for one in examples]


def _example(record: Record, table: str | os.PathLike[str]) -> Example:
    folder, query, song = Path(table).parent, record.fields["query"], record.fields["song"]
    if not query or not song:
        raise InputError("a row needs both a query and a song", table, record.line)
    slashed = query.replace("\\", "/")  # The table may come from Windows, or from a Mac.
    for path in (query, slashed, normalize("NFC", slashed), normalize("NFD", slashed)):
        if os.path.isfile(folder / path):
            return Example(folder / path, song, record.fields.get("singer", ""))
    raise InputError(
        f"{query!r} is not a file; paths start from the table's folder", table, record.line
    )


def _read_export(path: str | os.PathLike[str]) -> list[Example]:
    examples = []
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_EXPORT_BYTES:
                raise InputError(f"too large for memory; unpack it, and give its {TABLE}", path)
            table, name = archive.read(TABLE), os.path.join(path, TABLE)
            for _, fields in read_records(table, required=["query", "song"], name=name):
                query = ExportedQuery(archive.read(fields["query"]))
                query.name = fields["query"]
                examples.append(Example(query, fields["song"], fields.get("singer", "")))
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from None
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, RuntimeError) as error:
        raise InputError(f"not a whole export of kept hums: {error}", path) from None
    return examples
