"""How every command opens its database, and the arguments that they share."""

import atexit
import gc
import inspect
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, wraps
from pathlib import Path
from typing import Annotated, Any

import typer

import gemdb
from gemdb.cli import output
from gemdb.common.threads import cores

Command = Callable[..., None]
DatabasePath = Annotated[Path, typer.Argument(metavar="DB", help="The database.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
PipelineName = Annotated[
    str, typer.Option(metavar="NAME", help="default, wang2006, zhu2003, contour, or a file.")
]
Keyword = Annotated[
    str | None,
    typer.Option(metavar="WORDS", help="Only songs with these in their title or other text."),
]
WhereTexts = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FIELD=VALUE",
        help='Only those with this value, or in a range: year=1980..1989, or "year>=1980". '
        "Repeat a field to allow several values.",
    ),
]
_Scheduler = Annotated[
    str | None,
    typer.Option(
        "--scheduler", metavar="ADDRESS", help="The Dask cluster that serves a sharded DB."
    ),
]

#: The `--scheduler` of the running command.
scheduler: ContextVar[str | None] = ContextVar("scheduler", default=None)


def with_options(command: Command, declared: Command, run: Callable[..., None]) -> Command:
    """Give `command` the options that are the parameters of `declared`, in place of `read_options`.

    The result calls `run(options, arguments)`, with the values of those and of the command's own.
    """
    added = inspect.signature(declared).parameters
    own = inspect.signature(command).parameters

    @wraps(command)
    def extended(**arguments: Any) -> None:
        run({name: arguments.pop(name) for name in added}, arguments)

    parameters = [each for each in {**own, **added}.values() if each.name != "read_options"]
    extended.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    extended.__annotations__ = command.__annotations__ | declared.__annotations__
    return extended


def with_scheduler(command: Command) -> Command:
    """Add the option `--scheduler` to a command that has a database, in its parameter `path`."""

    def declared(address: _Scheduler = None) -> None: ...

    def run(options: dict[str, Any], arguments: dict[str, Any]) -> None:
        token = scheduler.set(options["address"])
        try:
            command(**arguments)
        finally:
            scheduler.reset(token)

    has_database = "path" in inspect.signature(command).parameters
    return with_options(command, declared, run) if has_database else command


def assignments(given: list[str] | None) -> Iterator[tuple[str, str]]:
    """Split each FIELD=VALUE that was given to `--set`."""
    for each in given or ():
        field, sign, text = each.partition("=")
        if not (field.strip() and sign):
            raise typer.BadParameter(f"--set takes FIELD=VALUE, not {each!r}")
        yield field.strip(), text


def open_songs(path: Path, *, create: bool = False, kernels: bool = True) -> "gemdb.SongDatabase":
    """Open a database of songs to read or, with `create`, to add to, making it if it is missing.

    A command that runs no compiled code passes `kernels=False`, and never imports numba.
    """
    return _open(path, "songs", kernels, readonly=not create)


def open_series(path: Path, *, create: bool = False, **settings: Any) -> "gemdb.BaseSeriesDatabase":
    """Open a database of series. A new one gets the `settings`; an old one must have them."""
    return _open(path, "series", True, readonly=not create, **settings)


def open_either(
    path: Path, *, change: bool = False, kernels: bool = True
) -> "gemdb.SongDatabase | gemdb.BaseSeriesDatabase":
    """Open a database of songs or of series. None is made, so a mistyped path leaves nothing."""
    return _open(path, None, kernels, readonly=not change)


def _open(path: Path, kind: str | None, kernels: bool, **options: Any) -> Any:
    package: Any = gemdb  # It and `gemdb.cluster` both have `open` and `open_series`.
    if gemdb.is_sharded(path):
        package, options["client"] = gemdb.cluster, scheduler.get()
    elif scheduler.get() is not None:
        raise gemdb.InputError(
            f"--scheduler is for a sharded database, and {path} is none; `gemdb shard` makes one"
        )
    kind = kind or gemdb.database_kind(path)
    if kernels and package is gemdb:
        announce_compiling(kind)
    opener = package.open_series if kind == "series" else package.open
    return opener(path, **options)


@contextmanager
def starter_database(
    path: Path | None = None, *, refill: bool = True
) -> Iterator["gemdb.SongDatabase"]:
    """Open a database with the starter tunes in it: at `path`, or else in a temporary folder.

    Without `refill` the tunes go only into an empty database, so one that was removed stays away.
    """
    with (
        tempfile.TemporaryDirectory(prefix="gemdb-") as folder,
        open_songs(path or Path(folder, "starter.gem"), create=True) as database,
    ):
        if refill or not len(database):
            database.add([song for song in gemdb.starter.songs() if song.id not in database])
        yield database


@cache
def announce_compiling(kind: str, /) -> None:
    """Explain the wait if numba starts to compile, which it does only when nothing is cached.

    For a database of the `kind` "songs", a second core then takes on half of the work.
    """
    from numba.core import event

    class Announcer(event.Listener):
        told = False

        def on_start(self, _: Any) -> None:
            if not self.told:
                self.told = True
                output.note("Compiling this step for your machine. That is needed only once.")
                gc.set_threshold(100_000)  # Or a twentieth of the wait goes on collecting garbage.
                if kind == "songs" and cores() > 1:
                    _start_rehearsal()

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", Announcer())


def _start_rehearsal() -> None:
    """Compile a search's last kernels in another process, which ends with this one at the latest.

    Whatever it has not cached by the time that it is needed is compiled here, so it may fail.
    """
    command = [sys.executable, "-P", "-m", "gemdb.songs.search.rehearsal"]
    nothing = subprocess.DEVNULL
    with suppress(OSError):
        process = subprocess.Popen(command, stdin=nothing, stdout=nothing, stderr=nothing)
        atexit.register(process.wait)
        atexit.register(process.kill)  # The last to be registered is the first to run.
