"""Queries with known answers, and the catalogues that they are put to."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from unicodedata import normalize

from gemdb.audio.query import read_query
from gemdb.common.checks import whole_number
from gemdb.common.tables import Record, id_finder, read_records
from gemdb.common.threads import cores
from gemdb.errors import InputError
from gemdb.matching.candidates import Candidates
from gemdb.matching.collection import Collection
from gemdb.matching.features import PipelineError
from gemdb.matching.pipeline import Pipeline
from gemdb.songs.database import Database
from gemdb.songs.search.stages import candidates

Result = TypeVar("Result")
Catalogue = Database | Collection
Examples = str | os.PathLike[str] | Iterable[Sequence[Any]]
Progress = Callable[[int, int | None], None]


class Example(NamedTuple):
    """A query, and its `answer`: a song's id, or a label of a `Collection`."""

    query: Any
    answer: Any
    singer: str = ""


def read_examples(table: str | os.PathLike[str]) -> list[Example]:
    """Read a table with the columns `query` (a path from its folder), `song` and maybe `singer`."""
    return [_example(record, table) for record in read_records(table, required=["query", "song"])]


def checked_examples(catalogue: Catalogue, given: Examples) -> list[Example]:
    """Take a table's path or `(query, answer[, singer])` tuples, whose answers must be known."""
    if not hasattr(catalogue, "search"):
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
    """What `pipeline` is given for the example's query, and the label of the right answer.

    Of a query so long that `search` takes it in parts, this is the first part's.
    """
    if isinstance(catalogue, Collection):
        return catalogue.candidates(example.query), catalogue.positions[example.answer]
    if not isinstance(catalogue, Database):
        raise PipelineError("this needs one unsharded database of songs, or a gemdb.Collection")
    query = read_query(example.query)
    with catalogue.snapshot() as snapshot:
        return next(candidates(snapshot, query, pipeline))[0], snapshot.number(example.answer)


def for_each(
    work: Callable[[Example], Result],
    examples: Sequence[Example],
    *,
    threads: int | None,
    progress: Progress | None,
) -> list[Result | InputError]:
    """Work on every example, by default on all cores. A query that is refused gives its error.

    If all are refused, the fault is hardly theirs, and the first error is raised.
    """

    def attempt(example: Example) -> Result | InputError:
        try:
            return work(example)
        except PipelineError:
            raise
        except InputError as error:
            return error.with_traceback(None)

    results: list[Result | InputError] = []
    workers = cores() if threads is None else whole_number(threads, "threads", least=1)
    with ThreadPoolExecutor(workers) as pool:
        try:
            for result in pool.map(attempt, examples):
                results.append(result)
                if progress is not None:
                    progress(len(results), len(examples))
        finally:
            pool.shutdown(cancel_futures=True)
    errors = [result for result in results if isinstance(result, InputError)]
    if len(errors) == len(results):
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
    where, folder = f"{os.fspath(table)}, line {record.line}", Path(table).parent
    query, song = record.fields["query"], record.fields["song"]
    if not query or not song:
        raise InputError(f"{where}: a row needs both a query and a song")
    for path in (folder / query, folder / query.replace("\\", "/")):
        if os.path.isfile(path):
            return Example(path, song, record.fields.get("singer", ""))
    raise InputError(f"{where}: {query!r} is not a file; paths start from the table's folder")
