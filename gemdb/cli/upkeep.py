"""The commands that look after a database of either kind: `check`, `compact` and `backup`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.filesize import decimal

from gemdb.cli import output
from gemdb.cli.exits import Exit
from gemdb.cli.opening import AsJson, DatabasePath, open_database
from gemdb.common.display import count

commands = typer.Typer()


@commands.command()
def check(
    path: DatabasePath,
    repair: Annotated[
        bool, typer.Option("--repair", help="Rebuild the index, and drop damaged records.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Look for damage, and say what is hit."""
    with (
        open_database(path, "change" if repair else "read", series_too=True) as database,
        output.progress("Checking"),
    ):
        report = database.check(repair=repair)
    if as_json:
        problems = [problem._asdict() for problem in report.problems]
        output.json_line({"ok": report.ok, "repaired": report.repaired, "problems": problems})
    else:
        for problem in report.problems:
            output.say(problem.what, style="yellow")
        lost = len({problem.lost for problem in report.problems} - {None})
        output.say(_verdict(len(report.problems), lost, report.repaired))
    if not report.ok:
        raise typer.Exit(Exit.DATABASE)


@commands.command()
def compact(path: DatabasePath) -> None:
    """Repack the index, and give free space back."""
    with open_database(path, "change", series_too=True) as database, output.progress("Compacting"):
        sizes = database.compact()
    output.say(f"{decimal(sizes.bytes_before)} before, {decimal(sizes.bytes_after)} now")


@commands.command()
def backup(
    path: DatabasePath,
    copy: Annotated[Path, typer.Argument(metavar="COPY", help="A path that is not yet taken.")],
) -> None:
    """Make a consistent copy, even while others write."""
    with (
        open_database(path, kernels=False, series_too=True) as database,
        output.progress("Copying"),
    ):
        database.backup(copy)
    output.say(f"Copied to {copy}")


def _verdict(problems: int, lost: int, repaired: bool) -> str:
    found = f"{count(problems, 'problem')} found." if problems else "No damage found."
    dropped = count(lost, "damaged record")
    if repaired:
        return f"{found} The index was rebuilt" + (f", and {dropped} dropped." if lost else ".")
    if not problems:
        return found
    cost = f"drops {dropped}" if lost else "loses nothing"
    return f"{found} `gemdb check --repair` rebuilds the index and {cost}."
