"""How every command opens its database, and the arguments that they share."""

import inspect
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import gemdb
from gemdb.cli import output
from gemdb.cluster.manifest import Manifest, is_sharded
from gemdb.storage import kind_of

if TYPE_CHECKING:
    from gemdb.songs.database import Database

DatabasePath = Annotated[Path, typer.Argument(metavar="DB", help="The database.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
_Scheduler = Annotated[
    str | None,
    typer.Option(
        "--scheduler", metavar="ADDRESS", help="The Dask cluster that serves a sharded DB."
    ),
]

#: The `--scheduler` of the running command.
scheduler: ContextVar[str | None] = ContextVar("scheduler", default=None)


def with_scheduler(command: Callable[..., None]) -> Callable[..., None]:
    """Give `--scheduler` to a command if it takes a database, which all of them call `path`."""
    signature = inspect.signature(command)
    if "path" not in signature.parameters:
        return command

    @wraps(command)
    def run(address: str | None, **arguments: Any) -> None:
        token = scheduler.set(address)
        try:
            command(**arguments)
        finally:
            scheduler.reset(token)

    option = inspect.Parameter(
        "address", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_Scheduler
    )
    parameters = [*signature.parameters.values(), option]
    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {**command.__annotations__, option.name: _Scheduler}
    return run


def open_database(
    path: Path,
    mode: Literal["read", "change", "create"] = "read",
    *,
    kernels: bool = True,
    series_too: bool = False,
) -> "Database":
    """Open a database. Only "create" makes one, so that a mistyped path leaves nothing behind.

    A command that runs no kernel passes `kernels=False`, and never imports numba. One that
    uses only what every kind of database has passes `series_too`.
    """
    if is_sharded(path):
        series = series_too and Manifest.read(path.expanduser()).kind == "series"
        sharded: Any = gemdb.cluster.open_series if series else gemdb.cluster.open
        return sharded(path, client=scheduler.get(), readonly=mode == "read")
    _refuse_scheduler(path)
    if kernels:
        announce_compiling()
    kind = "songs" if mode == "create" else kind_of(path)
    opener: Any = gemdb.open_series if series_too and kind == "series" else gemdb.open
    return opener(path, readonly=mode == "read")


def open_series(
    path: Path,
    mode: Literal["read", "create"] = "read",
    settings: dict[str, Any] | None = None,
) -> "gemdb.SeriesDatabase":
    """Open a database of series, which must have the `settings` or, if it is new, gets them."""
    options: dict[str, Any] = {"readonly": mode == "read", **(settings or {})}
    if is_sharded(path):
        return gemdb.cluster.open_series(path, client=scheduler.get(), **options)
    _refuse_scheduler(path)
    announce_compiling()
    return gemdb.open_series(path, **options)


def _refuse_scheduler(path: Path) -> None:
    if scheduler.get() is not None:
        raise gemdb.InputError(
            f"--scheduler is for a sharded database, and {path} is none; `gemdb shard` makes one"
        )


@contextmanager
def starter_database(path: Path | None = None) -> Iterator["Database"]:
    """Open a database with the starter tunes in it: at `path`, or else one that is thrown away."""
    from gemdb import starter

    with (
        tempfile.TemporaryDirectory(prefix="gemdb-") as folder,
        open_database(path or Path(folder, "starter.gem"), "create") as database,
    ):
        database.add([song for song in starter.songs() if song.id not in database])
        yield database


@cache
def announce_compiling() -> None:
    """Explain the wait if numba starts to compile, which it does only when nothing is cached."""
    from numba.core import event

    class Announcer(event.Listener):
        told = False

        def on_start(self, _: Any) -> None:
            if not self.told:
                self.told = True
                output.note("Compiling for this machine. Later runs start at once.")

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", Announcer())
