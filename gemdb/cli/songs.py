"""The commands that put songs in and take them out: `add`, `list`, `remove` and `export`."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

import gemdb
from gemdb.cli import output, series
from gemdb.cli.opening import (
    AsJson,
    DatabasePath,
    announce_compiling,
    open_either,
    open_songs,
)
from gemdb.common.display import clock, count

commands = typer.Typer()


@commands.command()
def add(
    path: DatabasePath,
    sources: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH",
            readable=False,
            help="MIDI, ABC or MusicXML files, recordings of one voice, or folders of those.",
        ),
    ],
    track: Annotated[
        str | None,
        typer.Option(metavar="N|NAME", help="The part that holds the melody, counted from 1."),
    ] = None,
    metadata: Annotated[
        Path | None,
        typer.Option(metavar="TABLE", help="A CSV table of titles and other fields."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Add songs from files and folders. DB is made if it is missing."""
    missing = [source for source in sources if not os.path.exists(source.expanduser())]
    if missing == sources:
        raise gemdb.InputError("no such file or folder", missing[0])
    given = sources if len(sources) > 1 else sources[0]
    part = int(track) if track and track.isdecimal() else track
    if not os.path.exists(path.expanduser()):  # A mistake must not leave an empty database.
        announce_compiling()
        gemdb.validate_source(given, track=part, metadata=metadata)
    with open_songs(path, create=True) as database, output.progress("Adding") as report:
        done = database.add(given, track=part, metadata=metadata, progress=report)
    if as_json:
        output.json_line(done.to_json())
    else:
        for source, reason in done.refused:
            output.say(f"skipped {source}: {reason}", style="yellow")
        unchanged = len(done.skipped) - len(done.refused)
        counts = ", ".join(f"{len(items):,} {name}" for name, items in done._asdict().items())
        output.say(counts + (f" ({unchanged:,} unchanged)" if unchanged else ""))
    if missing:
        raise typer.Exit(output.ExitCode.FAILED)


@commands.command("list")
def list_songs(path: DatabasePath, as_json: AsJson = False) -> None:
    """List the songs and where their melodies were found, or the series and recordings."""
    with open_either(path, kernels=False) as database:
        if not isinstance(database, gemdb.SongDatabase):
            series.list_contents(database, as_json)
            return
        if as_json:
            for song in database:
                output.json_line(song.to_json())
            return
        rows = [_row(song) for song in database]
    output.table(("id", "title", "notes", "length", "melody"), rows, right={"notes", "length"})
    output.note(count(len(rows), "song"))


@commands.command()
def remove(
    path: DatabasePath,
    ids: Annotated[list[str], typer.Argument(metavar="ID", help="As `gemdb list` shows them.")],
    kind: Annotated[
        Literal["series", "recording"] | None,
        typer.Option(help="What ID means, if it is both a series' id and a recording's name."),
    ] = None,
) -> None:
    """Remove songs, series or recordings. If any id is unknown, none is removed."""
    with open_either(path, change=True) as database:
        if not isinstance(database, gemdb.SongDatabase):
            series.remove_contents(database, ids, kind)
        elif kind is not None:
            raise gemdb.InputError(f"{path} holds songs, so leave --kind out")
        else:
            database.remove(ids)
    output.say(f"{len(set(ids)):,} removed")


@commands.command()
def export(
    path: DatabasePath,
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where the files go.")],
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="ID", help="By default, every song.")
    ] = None,
) -> None:
    """Write songs as MIDI files, with a table of their metadata."""
    with open_songs(path, kernels=False) as database, output.progress("Exporting") as report:
        written = database.export(folder, ids or None, progress=report)
    output.say(f"{count(len(written), 'song')} written to {folder}")


def _row(song: "gemdb.Song") -> tuple[object, ...]:
    length = clock(song.melody.seconds)
    return song.id, song.title, len(song.melody), length, "; ".join(song.chosen)
