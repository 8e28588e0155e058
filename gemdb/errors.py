"""The errors that gemdb raises."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from os import PathLike, fspath
from types import ModuleType


class Error(Exception):
    """The root of every error that gemdb raises."""


class InputError(Error, ValueError):
    """An argument or a file is not what the call needs. Nothing was changed.

    `reason` says what is wrong. `source` names the file or query that it is wrong with, if there
    is one, and `line` is the line of that file, from 1. The message is made of all three.

    >>> str(InputError("the row is empty", source="songs.csv", line=3))
    'songs.csv, line 3: the row is empty'
    """

    def __init__(
        self, reason: str, source: str | PathLike[str] | None = None, line: int | None = None
    ):
        super().__init__(reason)
        self.reason = reason
        self.source = None if source is None else fspath(source)
        self.line = line

    @property
    def detail(self) -> str:
        """The message without the source, for a report that names the source itself."""
        return self.reason if self.line is None else f"line {self.line}: {self.reason}"

    def __str__(self) -> str:
        if self.source is None:
            return self.detail
        return f"{self.source}{':' if self.line is None else ','} {self.detail}"


class NotFoundError(Error, KeyError):
    """No song or series has this id."""

    __str__ = Exception.__str__  # KeyError would put the message in quotes.


class MissingExtraError(Error, ImportError):
    """A feature needs an optional dependency that is not installed."""


class StorageError(Error):
    """A database cannot be opened or written: it is missing or read-only, or the disk is full."""


class FormatError(StorageError):
    """A path holds something other than a database that this gemdb reads. It was left untouched."""


class DamageError(StorageError):
    """A database's files are not as gemdb wrote them."""

    @classmethod
    def at(cls, database: str, what: str) -> "DamageError":
        return cls(f"{database} is damaged: {what}. `gemdb check` says what is hit")


class BusyError(StorageError):
    """A call cannot go ahead while the database is in use elsewhere."""


class ClosedError(StorageError):
    """A handle was used after `close`, or after a fork."""


class ShardError(StorageError):
    """A shard, or the cluster that serves it, cannot be reached. No partial answer is given."""


@contextmanager
def reading(source: str | PathLike[str] | None) -> Iterator[None]:
    """Make `source` the source of any `InputError` in the block that does not have one yet."""
    try:
        yield
    except InputError as error:
        if error.source is None and source is not None:
            error.source = fspath(source)
        raise


def require(module: str, *, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"this needs {module.partition('.')[0]}, from the '{extra}' extra: "
            f'run  pip install ".[{extra}]"  in a clone of gemdb, '
            f'or  pip install "gemdb-qbh[{extra}] @ URL"  with its git URL'
        ) from error
