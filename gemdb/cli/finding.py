"""The commands that find a song: `demo` and `search`."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import typer

import gemdb
from gemdb.cli import output
from gemdb.cli.opening import (
    AsJson,
    DatabasePath,
    Keyword,
    PipelineName,
    WhereTexts,
    open_songs,
    starter_database,
)
from gemdb.common.display import count
from gemdb.common.threads import cores
from gemdb.common.where import parse_where
from gemdb.errors import reading

_DEMO_SONG, _DEMO_START = "greensleeves", 8.0  # A hum need not begin where its song does.
_DEMO_MATCHES = 5

commands = typer.Typer()

Listen = Annotated[bool, typer.Option("--listen", help="Record the hum from the microphone.")]
Seconds = Annotated[float, typer.Option(metavar="N", help="How long --listen records.")]
_LISTEN_SECONDS = 10.0


@commands.command()
def demo(
    hum: Annotated[
        str | None,
        typer.Argument(metavar="HUM", help="Your own recording, or a typed melody."),
    ] = None,
    listen: Listen = False,
    seconds: Seconds = _LISTEN_SECONDS,
    save: Annotated[
        Path | None, typer.Option(metavar="DB", help="Keep the catalogue in this database.")
    ] = None,
) -> None:
    """Find a hum among well-known tunes that come with gemdb."""
    from gemdb.audio.query import read_query

    if hum and listen:
        raise typer.BadParameter("give a HUM or --listen, not both")
    given = _record(seconds) if listen else hum and read_query(hum)
    with starter_database(save) as database:
        output.say(f"The catalogue has {count(len(database), 'tune')}.")
        if not given:
            output.say(
                "No recording was given, so this is a synthetic hum, imperfect in pitch and time, "
                f"from the middle of {gemdb.starter.song(_DEMO_SONG).title}."
            )
        output.say("")
        with reading(hum or None):
            query = given or gemdb.starter.hum(_DEMO_SONG, start=_DEMO_START)
            _show_matches(database.search(query, _DEMO_MATCHES))
    if not given:
        output.say("\nNow hum one yourself: gemdb demo --listen, or gemdb demo my-hum.m4a")


@commands.command()
def search(
    path: DatabasePath,
    hums: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="HUM",
            help="A recording, pitch table or MIDI clip, or a typed "
            'melody in quotes: "E E F G G F E D".',
        ),
    ] = None,
    k: Annotated[int, typer.Option("-k", min=1, metavar="N", help="How many songs to list.")] = 10,
    keyword: Keyword = None,
    where: WhereTexts = None,
    group: Annotated[
        bool | None,
        typer.Option(
            "--group/--no-group",
            help="One match for each tune, with its other versions under it. The table does so "
            "by default, and --json does not.",
            show_default=False,
        ),
    ] = None,
    pipeline: PipelineName = "default",
    listen: Listen = False,
    seconds: Seconds = _LISTEN_SECONDS,
    as_json: AsJson = False,
) -> None:
    """Find the songs that best match each hum."""
    if listen == bool(hums):
        raise typer.BadParameter("give the database, and then either a HUM or --listen")
    names = _rejoined(hums) if hums else ["microphone"]
    loaded = gemdb.load_pipeline(pipeline)
    failed = False
    with open_songs(path) as database, ThreadPoolExecutor(cores()) as pool:
        fields = parse_where(where or (), database)
        grouped = not as_json if group is None else group
        recording = _record(seconds) if listen else None

        def find(name: str) -> "gemdb.Matches | gemdb.InputError":
            try:
                return database.search(
                    recording or name,
                    k,
                    keyword=keyword,
                    where=fields,
                    group=grouped,
                    pipeline=loaded,
                )
            except gemdb.InputError as error:
                return error

        for name, found in zip(names, pool.map(find, names), strict=True):
            if isinstance(found, gemdb.InputError):
                failed = True
                if as_json:
                    output.json_line({"query": name, "error": str(found)})
                else:
                    output.fail(f"{name}: {found.detail}")
            elif as_json:
                output.json_line({"query": name, **found.to_json()})
            else:
                if len(names) > 1:
                    output.say(f"\n{name}", style="bold underline")
                narrowed = [*([repr(keyword)] if keyword else []), *(where or ())]
                _show_matches(found, narrowed=narrowed, rated=loaded.confidence is not None)
                if found and not (found.good or recording or os.path.exists(name)):
                    output.note(
                        'Typed notes are found best with octaves and beats: "C4:2 C5:2 B4".'
                    )
    if failed:
        raise typer.Exit(output.ExitCode.FAILED)


def _show_matches(
    matches: "gemdb.Matches", *, narrowed: Sequence[str] = (), rated: bool = True
) -> None:
    """Print a verdict and the table of matches.

    `narrowed` is what the songs had to have, and `rated` says whether matches have confidences.
    """
    if not matches:
        among = f" among those with {' and '.join(narrowed)}" if narrowed else ""
        output.say(f"No song matches{among}.", style="yellow")
        return
    if matches.good:
        by = f", by {matches[0].artist}" if matches[0].artist else ""
        output.say(f"Best match: {matches[0].song.title}{by}", style="bold green")
    elif not rated:
        output.say("This pipeline has no confidence line. Its best matches are:")
    else:
        output.say(
            "Nothing matches well. The song may not be here; if it is, try a longer passage or "
            "its best-known part. The nearest are:",
            style="yellow",
        )
    table = matches.table()
    output.table(table.columns, table.rows, right=table.right)


def _rejoined(hums: list[str]) -> list[str]:
    """Join notes that were typed without quotes, which the shell passes as one argument each."""
    from gemdb.music.typed import looks_typed

    whole = " ".join(hums)
    apart = any(looks_typed(hum) or os.path.exists(hum) for hum in hums)
    return [whole] if looks_typed(whole) and not apart else hums


def _record(seconds: float) -> "gemdb.Audio":
    from gemdb.audio.microphone import record

    with output.progress("Listening. Hum now") as report:
        return record(seconds, progress=report)
