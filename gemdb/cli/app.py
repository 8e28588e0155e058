"""The list of commands, and how their errors become exit codes."""

import atexit
import gc
import runpy
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

import gemdb
from gemdb.cli import (
    finding,
    lab,
    listing,
    nearest,
    output,
    reports,
    series,
    serving,
    songs,
    upkeep,
)
from gemdb.cli.opening import with_scheduler
from gemdb.common.system import use_utf8_for_pipes

# Each module has a `commands` group, and imports heavy libraries only inside its commands.
GROUPS = (finding, serving, songs, listing, series, nearest, upkeep, reports, lab)

app = typer.Typer(
    name="gemdb",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for group in GROUPS:
    for command in group.commands.registered_commands:
        command.callback = command.callback and with_scheduler(command.callback)
    app.add_typer(group.commands)


def _show_version(asked: bool) -> None:
    if asked:
        output.say(f"gemdb {gemdb.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
    plugin: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE.py",
            exists=True,
            dir_okay=False,
            help="Load your own measures from it.",
        ),
    ] = None,
) -> None:
    """Find a song from a hum, and exact DTW neighbours of any time series."""
    for file in plugin or ():
        runpy.run_path(str(file))


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command that `arguments` name (by default `sys.argv`), and exit with its code."""
    if arguments is None:
        # Importing numba makes many objects that live until exit. By default the garbage collector
        # scans them during the import and again at exit, which takes a quarter of a search's time.
        gc.set_threshold(20_000)
        atexit.register(gc.freeze)
        use_utf8_for_pipes()
    try:
        app(arguments, prog_name="gemdb")
    except gemdb.Error as error:
        output.fail(str(error))
        if isinstance(error, gemdb.MissingExtraError):
            sys.exit(output.ExitCode.MISSING_EXTRA)
        is_storage = isinstance(error, gemdb.StorageError)
        sys.exit(output.ExitCode.DATABASE if is_storage else output.ExitCode.FAILED)
    except OSError as error:
        output.fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        sys.exit(output.ExitCode.FAILED)
