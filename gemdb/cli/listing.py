"""The commands that list what a database holds: `list` and `duplicates`."""

from collections.abc import Iterable
from typing import Annotated

import typer

import gemdb
from gemdb.cli import output, series
from gemdb.cli.opening import AsJson, DatabasePath, Keyword, WhereTexts, open_either, open_songs
from gemdb.common.display import clock, count
from gemdb.common.where import parse_where

commands = typer.Typer()

_COLUMNS = ("id", "title", "notes", "length", "melody", "source")
_NUMBER_COLUMNS = {"notes", "length", "tune"}


@commands.command("list")
def list_songs(
    path: DatabasePath, keyword: Keyword = None, where: WhereTexts = None, as_json: AsJson = False
) -> None:
    """List the songs, or the series and recordings."""
    with open_either(path, kernels=False) as database:
        fields = parse_where(where or (), database)
        if not isinstance(database, gemdb.SongDatabase):
            if keyword:
                raise gemdb.InputError(f"{path} holds series, so leave --keyword out")
            series.list_contents(database, fields, as_json)
            return
        songs: Iterable[gemdb.Song] = database
        if keyword or fields:
            songs = database.browse(keyword, where=fields, count=len(database)).songs
        if as_json:
            for song in songs:
                output.json_line(song.to_json())
            return
        rows = [_row(song) for song in songs]
    output.table(_COLUMNS, rows, right=_NUMBER_COLUMNS)
    output.note(count(len(rows), "song"))


@commands.command()
def duplicates(
    path: DatabasePath,
    id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="List only this song and its versions.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the songs that are the same tune, in any key or tempo."""
    with open_songs(path) as database, output.progress("Comparing") as report:
        if id is None:
            groups = database.duplicates(progress=report)
        else:
            versions = database.versions(id)
            groups = [[database[id], *versions]] if versions else []
    if as_json:
        for group in groups:
            output.json_line({"songs": [song.to_json() for song in group]})
    elif not groups:
        output.say("No tune is here twice." if id is None else f"{id} has no other version here.")
    else:
        rows = [(tune, *_row(song)) for tune, group in enumerate(groups, 1) for song in group]
        output.table(("tune", *_COLUMNS), rows, right=_NUMBER_COLUMNS)
        output.note(f"{count(len(groups), 'tune')} in {count(len(rows), 'version')}")


def _row(song: "gemdb.Song") -> tuple[object, ...]:
    length, chosen = clock(song.melody.seconds), "".join(song.chosen[:1])
    if chosen and song.alternatives:  # `gemdb show` names them all.
        chosen += f", and {count(len(song.alternatives), 'other line')}"
    return song.id, song.title, len(song.melody), length, chosen, song.source or ""
