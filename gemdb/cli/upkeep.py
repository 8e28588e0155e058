"""The commands that look after a database: `check`, `compact`, `backup` and `shard`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from rich.filesize import decimal

import gemdb
from gemdb.cli import output
from gemdb.cli.opening import AsJson, DatabasePath, open_either, scheduler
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
    with open_either(path, change=repair) as database, output.progress("Checking"):
        report = database.check(repair=repair)
    if as_json:
        output.json_line(report.to_json())
    else:
        for problem in report.problems:
            output.say(problem.what, style="yellow")
        output.say(_verdict(report))
    if not report.ok:
        raise typer.Exit(output.ExitCode.DATABASE)


@commands.command()
def compact(path: DatabasePath) -> None:
    """Repack the index, and give free space back."""
    with open_either(path, change=True) as database, output.progress("Compacting"):
        sizes = database.compact()
    output.say(f"{decimal(sizes.bytes_before)} before, {decimal(sizes.bytes_after)} now")


@commands.command()
def backup(
    path: DatabasePath,
    copy: Annotated[Path, typer.Argument(metavar="COPY", help="A path that is not yet taken.")],
) -> None:
    """Make a consistent copy, even while others write."""
    with open_either(path, kernels=False) as database, output.progress("Copying"):
        database.backup(copy)
    output.say(f"Copied to {copy}")


@commands.command()
def shard(
    path: DatabasePath,
    shards: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Make DB with this many, or change their number."),
    ] = None,
    source: Annotated[
        Path | None,
        typer.Option("--from", metavar="OLD", help="Make DB as a copy of this embedded database."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make a sharded database, or change or list its shards."""
    if source and not shards:
        raise typer.BadParameter("--from needs --shards")
    vacant = gemdb.is_vacant(path)
    if not (source or (vacant and shards) or gemdb.is_sharded(path)):
        raise gemdb.InputError(
            f"{path} is not sharded; make a sharded database with `gemdb shard NEW --shards N`"
            + ("" if vacant else f", and add `--from {path}` to copy this one")
        )
    database: Any
    with output.progress("Sharding" if shards else "Asking the shards"):
        if source and shards:
            database = gemdb.cluster.split(source, path, shards=shards, client=scheduler.get())
        elif vacant and shards:
            database = gemdb.cluster.open(path, shards=shards, client=scheduler.get())
        else:
            database = open_either(path, change=bool(shards), kernels=False)
        with database:
            if shards and not vacant:
                database.reshard(shards)
            found = database.shards()
    if as_json:
        for number, each in enumerate(found):
            output.json_line({"shard": number, **each._asdict(), "path": str(each.path)})
        return
    rows = [(n, f"{s.size:,}", decimal(s.bytes), s.worker, s.path) for n, s in enumerate(found)]
    output.table(("shard", "size", "disk", "worker", "path"), rows, right={"shard", "size", "disk"})


def _verdict(report: "gemdb.CheckReport") -> str:
    problems, lost = len(report.problems), len({each.lost for each in report.problems} - {None})
    found = f"{count(problems, 'problem')} found." if problems else "No damage found."
    dropped = count(lost, "damaged record")
    if report.repaired:
        return f"{found} The index was rebuilt" + (f", and {dropped} dropped." if lost else ".")
    if not problems:
        return found
    cost = f"drops {dropped}" if lost else "loses nothing"
    return f"{found} `gemdb check --repair` rebuilds the index and {cost}."
