"""The commands that keep a catalogue: `add`, `sync`, `edit`, `show`, `remove` and `export`."""

import os
import re
from contextlib import ExitStack
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

import typer

import gemdb
from gemdb.cli import output, series
from gemdb.cli.opening import (
    AsJson,
    DatabasePath,
    announce_compiling,
    assignments,
    open_either,
    open_songs,
)
from gemdb.common.display import clock, count

MOST_NOTICES = 5  # To print. A folder in a legacy code page gives one for each file.
_TEXTS = ("title", "lyrics")
# An export to such a name was meant to give one file in that format.
_FILE_SUFFIXES = (".abc", ".mid", ".midi", ".xml", ".musicxml", ".csv", ".json", ".zip")

commands = typer.Typer()


SongId = Annotated[str, typer.Argument(metavar="ID", help="As `gemdb list` shows it.")]
Track = Annotated[
    str | None,
    typer.Option(metavar="N|NAME", help="The part that holds the melody, counted from 1."),
]
MetadataPath = Annotated[
    Path | None, typer.Option(metavar="TABLE", help="A CSV table of titles and other fields.")
]
Include = Annotated[
    list[str] | None,
    typer.Option(metavar="PATTERN", help="In folders, take only such files, as in '*.mid'."),
]
Exclude = Annotated[
    list[str] | None,
    typer.Option(metavar="PATTERN", help="In folders, leave these out, as in 'drafts/*'."),
]
EncodingName = Annotated[
    str | None, typer.Option(metavar="NAME", help="That of the words in the files, as in cp1251.")
]


@commands.command()
def add(
    path: DatabasePath,
    sources: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="PATH",
            readable=False,
            help="Recordings, scores, or folders of those. With none, --metadata is applied to the "
            "songs that are there.",
        ),
    ] = None,
    track: Track = None,
    metadata: MetadataPath = None,
    include: Include = None,
    exclude: Exclude = None,
    encoding: EncodingName = None,
    as_json: AsJson = False,
) -> None:
    """Add songs from files and folders. DB is made if it is missing."""
    sources = sources or []
    missing = [source for source in sources if not os.path.exists(source.expanduser())]
    if sources and missing == sources:
        raise gemdb.InputError("no such file or folder", missing[0])
    if not sources and metadata is None:
        raise typer.BadParameter(
            "give the database and then what to add, as in `gemdb add songs.gem ~/Music`"
        )
    given = sources[0] if len(sources) == 1 else sources
    options: dict[str, Any] = {"track": _track(track), "metadata": metadata, "encoding": encoding}
    if sources and not os.path.exists(path.expanduser()):
        announce_compiling("songs")
        gemdb.validate_source(given, **options)  # A mistake must not leave an empty database.
    with (
        open_songs(path, create=True) if sources else _open_to_change(path) as database,
        output.progress("Adding") as progress,
    ):
        report = database.add(given, include=include, exclude=exclude, progress=progress, **options)
    _print_report(report, as_json)
    if missing:
        raise typer.Exit(output.ExitCode.FAILED)


@commands.command()
def sync(
    path: DatabasePath,
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="The folder to follow.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would change, and change nothing.")
    ] = False,
    track: Track = None,
    metadata: MetadataPath = None,
    include: Include = None,
    exclude: Exclude = None,
    encoding: EncodingName = None,
    as_json: AsJson = False,
) -> None:
    """Follow a folder's new, changed, moved and deleted files."""
    if not folder.expanduser().is_dir():
        raise gemdb.InputError("no such folder, so nothing was changed", folder)
    options: dict[str, Any] = {"track": _track(track), "metadata": metadata, "encoding": encoding}
    with ExitStack() as stack:
        if not os.path.exists(path.expanduser()):
            announce_compiling("songs")
            gemdb.validate_source(folder, **options)
            if dry_run:
                path = Path(stack.enter_context(TemporaryDirectory(prefix="gemdb-")))
        database = stack.enter_context(open_songs(path, create=True, kernels=False))
        options["progress"] = stack.enter_context(output.progress("Syncing"))
        report = database.sync(folder, include=include, exclude=exclude, dry_run=dry_run, **options)
    if not as_json:
        listed = ("added", "updated", "moved", "removed") if dry_run else ("removed",)
        for name in listed:
            for id in getattr(report, name):
                output.say(f"{name} {id}")
    _print_report(report, as_json)
    if dry_run:
        output.note("This was a dry run, so nothing was changed.")


@commands.command()
def edit(
    path: DatabasePath,
    id: SongId,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="The new title.")] = None,
    lyrics: Annotated[str | None, typer.Option(metavar="TEXT", help="The new words.")] = None,
    fields: Annotated[
        list[str] | None, typer.Option("--set", metavar="FIELD=VALUE", help="Set a field.")
    ] = None,
    unset: Annotated[
        list[str] | None, typer.Option(metavar="FIELD", help="Remove a field.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Change a song's title, lyrics or fields. What you set outlasts any change to its file."""
    metadata: dict[str, Any] = dict.fromkeys(unset or ())
    metadata |= {field: _value_of(field, text) for field, text in assignments(fields)}
    if title is None and lyrics is None and not metadata:
        raise typer.BadParameter("give --title, --lyrics, --set or --unset")
    with _open_to_change(path) as database:
        song = database.update(id, title=title, lyrics=lyrics, metadata=metadata)
    _print_song(song, as_json)


@commands.command()
def show(path: DatabasePath, id: SongId, as_json: AsJson = False) -> None:
    """Show one song's fields, file, lines and words."""
    with open_songs(path, kernels=False) as database:
        _print_song(database[id], as_json)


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
    if folder.suffix.lower() in _FILE_SUFFIXES and not folder.is_dir():
        raise gemdb.InputError(
            "name a folder; export writes a MIDI file in it for each song", folder
        )
    with open_songs(path, kernels=False) as database, output.progress("Exporting") as report:
        written = database.export(folder, ids or None, progress=report)
    output.say(f"{count(len(written), 'song')} written to {folder}")


def _open_to_change(path: Path) -> "gemdb.SongDatabase":
    """Open a database of songs for writing, but make none at a mistyped path."""
    gemdb.database_kind(path)  # It raises if there is no database.
    return open_songs(path, create=True, kernels=False)


def _track(given: str | None) -> int | str | None:
    return int(given) if given and given.isdecimal() else given


def _value_of(field: str, text: str) -> str | int:
    """A value is text, unless it is a plain whole number such as a year."""
    is_number = re.fullmatch(r"0|-?[1-9][0-9]{0,14}", text) and field.lower() not in _TEXTS
    return int(text) if is_number else text


def _print_report(report: "gemdb.AddReport", as_json: bool) -> None:
    if as_json:
        output.json_line(report.to_json())
        return
    for line in (refusals := report.refusals()):
        output.say(f"skipped {line}", style="yellow")
    if len(refusals) < len(report.refused):
        output.note("--json names every file that was skipped.")
    for notice in report.notices[:MOST_NOTICES]:
        output.say(notice, style="yellow")
    if len(report.notices) > MOST_NOTICES:
        output.say(f"and {len(report.notices) - MOST_NOTICES:,} more, which --json lists")
    unchanged = len(report.skipped) - len(report.refused)
    output.say(report.summary() + (f" ({unchanged:,} unchanged)" if unchanged else ""))


def _print_song(song: "gemdb.Song", as_json: bool) -> None:
    if as_json:
        output.json_line(song.to_json() | {"lyrics": song.lyrics})
        return
    rows = [("id", song.id), ("file", song.source or "none"), *song.metadata.items()]
    for number, (line, chosen) in enumerate(
        zip_longest(song.lines, song.chosen[: len(song.lines)])
    ):
        facts = [count(len(line), "note"), clock(line.seconds), *filter(None, [chosen])]
        rows.append((f"alternative {number}" if number else "melody", ", ".join(facts)))
    output.table(("title", song.title), rows)
    if song.lyrics:
        output.say(f"\n{song.lyrics}")
