"""What a command prints, and the code that it exits with.

Results go to standard output; notes, progress and errors go to standard error.
Titles, ids and file names are printed as text: never as markup or terminal escapes.
"""

import json
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.text import Text

from gemdb.common.display import TextTable, plain

_out = Console(markup=False, highlight=False, emoji=False)
_err = Console(markup=False, highlight=False, emoji=False, stderr=True)


class ExitCode(IntEnum):
    """Typer adds 2 for a wrong command line and 130 for Ctrl-C."""

    FAILED = 1
    DATABASE = 3
    MISSING_EXTRA = 4


def say(message: str, *, style: str = "") -> None:
    """Print a line of the result."""
    _out.print(Text(_plain(message), style), soft_wrap=True)


def note(message: str, *, style: str = "dim") -> None:
    """Tell the user something that is no part of the result."""
    _err.print(Text(_plain(message), style), soft_wrap=True)


def fail(message: str) -> None:
    """Report an error. The caller decides whether to go on."""
    note(f"error: {message}", style="red")


def json_line(value: object) -> None:
    """Print a result as one line of JSON, at once, so that a pipe need not wait for the rest."""
    print(json.dumps(value, default=lambda date: date.isoformat()), flush=True)


def table(
    columns: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    right: Collection[str] = (),
    title: str = "",
) -> None:
    """Print rows under their column names. The columns named in `right` hold numbers."""
    if title:
        say(title, style="bold")
    lines = TextTable(columns, rows, right).lines()
    say(next(lines), style="bold")
    for line in lines:
        print(_plain(line))


@contextmanager
def progress(description: str) -> Iterator[Callable[[int, int | None], None]]:
    """Show a bar on a terminal, and give the function `report(done, total)` that moves it."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns, console=_err, transient=True, redirect_stdout=False, disable=not _err.is_terminal
    ) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _plain(message: str) -> str:
    """Replace control characters, and whatever the terminal's encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    return plain(message).encode(encoding, "replace").decode(encoding)
