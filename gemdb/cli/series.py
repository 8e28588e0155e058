"""The commands that add time series and recordings, and what `list` and `remove` do with them."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import gemdb
from gemdb.cli import output
from gemdb.cli.opening import AsJson, Command, DatabasePath, assignments, open_series, with_options
from gemdb.common.display import count, plain
from gemdb.common.where import number_or_text

if TYPE_CHECKING:
    from gemdb.series.files import SeriesFile

commands = typer.Typer()

RECORDINGS_LENGTH = 128  # Every database has a series length, even if it holds only recordings.

Files = Annotated[
    list[Path],
    typer.Argument(metavar="FILE", readable=False, help="CSV, TSV, .ts, .npy, .npz or Parquet."),
]
_Length = Annotated[int | None, typer.Option(min=1, metavar="N", help="Samples in a series.")]
_Radius = Annotated[
    str | None,
    typer.Option(metavar="N|none", help="The most warping, in samples. A new DB needs it."),
]
_Normalize = Annotated[
    Literal["z", "mean", "none"] | None, typer.Option(help="For each series. A new DB needs it.")
]
_Cost = Annotated[Literal["squared", "absolute"] | None, typer.Option(help="By default, squared.")]
_Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="FIELD=VALUE", help="Metadata for all that is added."),
]


def _option(name: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(name, help=help, metavar=metavar, rich_help_panel="Reading tables")


def _read_options(
    columns: Annotated[
        list[str] | None, _option("--column", "The samples. Repeat it for channels.", "NAME|N")
    ] = None,
    layout: Annotated[
        Literal["rows", "columns", "channels"] | None,
        _option("--layout", "A series a row, a series a column, or a channel a column."),
    ] = None,
    ids: Annotated[
        list[str] | None, _option("--id", "A column of ids or labels.", "NAME|N")
    ] = None,
    time: Annotated[
        str | None, _option("--time", "The times; none keeps the file's order.", "NAME|N")
    ] = None,
    labels: Annotated[
        bool | None, _option("--labels/--no-labels", "Whether each row begins with its label.")
    ] = None,
    header: Annotated[
        bool | None, _option("--header/--no-header", "Whether there is a header.")
    ] = None,
    decimal: Annotated[Literal[".", ","] | None, _option("--decimal", "The decimal mark.")] = None,
    encoding: Annotated[str | None, _option("--encoding", "Such as cp1251.", "NAME")] = None,
) -> None:
    """The options of every command that reads series from files."""


def reads_files(command: Command) -> Command:
    """Give a command the `_read_options`. Those that are set come in its `read_options`."""

    def run(options: dict[str, Any], arguments: dict[str, Any]) -> None:
        chosen = {name: value for name, value in options.items() if value is not None}
        command(**arguments, read_options=chosen)

    return with_options(command, _read_options, run)


def expected_by(
    database: "gemdb.BaseSeriesDatabase", *, any_length: bool = False
) -> dict[str, Any]:
    """What a database expects of the series in a file, as options for reading it."""
    length = None if any_length or database.rescale else database.length
    return {
        "length": length,
        "channels": database.channels,
        "channel_names": database.channel_names,
    }


@commands.command("add-series")
@reads_files
def add_series(
    path: DatabasePath,
    files: Files,
    length: _Length = None,
    radius: _Radius = None,
    normalize: _Normalize = None,
    cost: _Cost = None,
    rescale: Annotated[
        bool | None, typer.Option("--rescale", help="Stretch series of other lengths to fit.")
    ] = None,
    fields: _Set = None,
    as_json: AsJson = False,
    *,
    read_options: dict[str, Any],
) -> None:
    """Add time series from files. DB is made if it is missing."""
    from gemdb.series.files import read_series

    shared = _shared_metadata(fields)
    settings = _settings(path, normalize, length=length, radius=radius, cost=cost, rescale=rescale)
    expected: dict[str, Any] = {"length": None if rescale else length}
    if not gemdb.is_vacant(path):
        with open_series(path, **settings) as database:
            length, rescale, expected = database.length, database.rescale, expected_by(database)
    read, channels = _read_alike(read_series, files, expected | read_options)
    settings |= channels
    settings["length"] = length = length or max(max(each.lengths()) for each in read)
    for file, each in zip(files, read, strict=True):
        if not rescale and (others := each.lengths() - {length}):
            raise gemdb.InputError(
                f"{file} has a series of length {min(others)}, not {length}; "
                "a database made with --rescale takes any length"
            )
    with open_series(path, create=True, **settings) as database, _all_or_nothing(database):
        added = [
            database.add(each.rows, metadata=origin | each.metadata | shared)
            for each, origin in zip(read, _origins(files, read), strict=True)
        ]
    for file, each, ids in zip(files, read, added, strict=True):
        if as_json:
            output.json_line({"file": str(file), "ids": ids.tolist()})
            output.note(f"{file}: read {each.summary()}")
            continue
        output.say(f"{file}: read {each.summary()}")
        output.say(f"{file}: {len(ids):,} added of length {length}, ids {ids[0]} to {ids[-1]}")


@commands.command("add-recording")
@reads_files
def add_recording(
    path: DatabasePath,
    files: Files,
    name: Annotated[
        str | None, typer.Option(help="By default, the file's name without its ending.")
    ] = None,
    append: Annotated[
        bool, typer.Option("--append", help="Continue the recording, if it is there.")
    ] = False,
    length: _Length = None,
    radius: _Radius = None,
    normalize: _Normalize = None,
    cost: _Cost = None,
    fields: _Set = None,
    *,
    read_options: dict[str, Any],
) -> None:
    """Add long recordings from files. DB is made if it is missing."""
    from gemdb.series.files import read_recordings

    shared = _shared_metadata(fields)
    settings = _settings(path, normalize, length=length, radius=radius, cost=cost)
    expected = {}
    if gemdb.is_vacant(path):
        settings.setdefault("length", RECORDINGS_LENGTH)
    else:
        with open_series(path, **settings) as database:
            expected = expected_by(database, any_length=True)
    read, channels = _read_alike(read_recordings, files, expected | read_options)
    settings |= channels
    found = [
        recording
        for file, content in zip(files, read, strict=True)
        for recording in _named_recordings(name or file.stem, content)
    ]
    with open_series(path, create=True, **settings) as database:
        recordings = database.recordings
        with _all_or_nothing(database):
            for recording, samples, metadata in found:
                if recording not in recordings:
                    recordings.add(recording, samples[:0])
                elif not append:
                    raise gemdb.InputError(
                        f"there is already a recording {recording!r}; "
                        "use --append, or another --name"
                    )
                recordings.append(recording, samples)
                recordings.set_metadata(recording, metadata | shared)
        for file, content in zip(files, read, strict=True):
            output.say(f"{file}: read {content.summary()}")
        for recording in dict.fromkeys(recording for recording, *_ in found):
            output.say(f"{recording}: {count(recordings.size(recording), 'sample')}")


def list_contents(
    database: "gemdb.BaseSeriesDatabase", where: dict[str, list[Any]], as_json: bool
) -> None:
    """Print each series and each recording with its metadata, or the series that pass `where`."""
    ids = database.select(where).tolist()
    series = list(zip(ids, database.metadata(ids), strict=True))
    stored = database.recordings
    recordings = [(name, stored.size(name), stored.metadata(name)) for name in stored if not where]
    if as_json:
        for id, fields in series:
            output.json_line({"id": id, "metadata": fields})
        for name, size, fields in recordings:
            output.json_line({"recording": name, "samples": size, "metadata": fields})
        return
    if series:
        output.table(("id", "metadata"), [(id, fields_text(f)) for id, f in series], right={"id"})
    if recordings:
        rows = [(name, f"{size:,}", fields_text(fields)) for name, size, fields in recordings]
        output.table(("recording", "samples", "metadata"), rows, right={"samples"})
    total = count(len(recordings), "recording")
    output.note(f"{len(series):,} series of length {database.length}, and {total}")


def remove_contents(
    database: "gemdb.BaseSeriesDatabase", given: list[str], kind: str | None
) -> None:
    """Remove series by id and recordings by name. `kind` settles a word that could be either."""
    known = set(() if kind == "series" else database.recordings)
    names = [word for word in given if word in known or kind == "recording"]
    others = [word for word in given if word not in names]
    for word in names:
        if kind is None and word.isdecimal() and int(word) in database:
            raise gemdb.InputError(f"{word} is both a series and a recording; choose with --kind")
    for word in others:
        if not word.isdecimal():
            raise gemdb.NotFoundError(f"no series has the id {word!r}, and no recording that name")
    with _all_or_nothing(database):
        database.remove([int(word) for word in others])
        if names:
            database.recordings.remove(names)


def fields_text(fields: dict[str, Any]) -> str:
    return ", ".join(f"{field}={value}" for field, value in fields.items())


def _shared_metadata(fields: list[str] | None) -> dict[str, Any]:
    return {field: number_or_text(text.strip()) for field, text in assignments(fields)}


def _named_recordings(
    stem: str, content: "SeriesFile"
) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """The name, samples and metadata of each recording in a file. Several are named `stem/id`."""
    for number, (id, samples) in enumerate(zip(content.names, content.rows, strict=True)):
        yield f"{stem}/{id}" if len(content.rows) > 1 else stem, samples, content.fields(number)


def _settings(path: Path, normalize: str | None, **options: Any) -> dict[str, Any]:
    """The options that the user gave, as arguments of `gemdb.open_series`."""
    if gemdb.is_vacant(path) and None in (options["radius"], normalize):
        raise gemdb.InputError(
            f"there is no database at {path}, and a new one needs --radius and --normalize, "
            "as in --radius 6 --normalize z"
        )
    settings = {name: value for name, value in options.items() if value is not None}
    settings |= radius_option(options["radius"])
    if normalize is not None:
        settings["normalize"] = None if normalize == "none" else normalize
    return settings


def radius_option(text: str | None) -> dict[str, int | None]:
    """--radius as a keyword. It is left out if it was not given, since None means no band."""
    if text is not None and not text.isdecimal() and text.lower() != "none":
        raise typer.BadParameter(f"--radius takes a whole number or none, not {text!r}")
    return {} if text is None else {"radius": int(text) if text.isdecimal() else None}


def _read_alike(
    read_file: Callable[..., "SeriesFile"], files: list[Path], options: dict[str, Any]
) -> tuple[list["SeriesFile"], dict[str, Any]]:
    """Read files that must have the same channels, and give those as settings for a database.

    They are the channels in the `options`, or else those of the first file.
    """
    read = [first := read_file(files[0], **options)]
    found = {"channels": first.channels, "channel_names": first.channel_names}
    channels = {name: options.get(name, value) for name, value in found.items()}
    read += [read_file(file, **options | channels) for file in files[1:]]
    for file, each in zip(files, read, strict=True):
        if each.channels != channels["channels"]:
            reason = f"it has {count(each.channels, 'channel')}, not {channels['channels']}"
            raise gemdb.InputError(reason, file)
    return read, channels


def _origins(files: list[Path], read: list["SeriesFile"]) -> list[dict[str, Any]]:
    """For each file that is one series, the field `file`: its path less what all paths share."""
    paths = [Path(os.path.abspath(file)) for file in files]
    shared = len(os.path.commonprefix([path.parent.parts for path in paths]))
    names = (plain("/".join(path.parts[shared:])) for path in paths)
    return [
        {"file": name} if len(each.rows) == 1 else {}
        for name, each in zip(names, read, strict=True)
    ]


def _all_or_nothing(database: "gemdb.BaseSeriesDatabase") -> AbstractContextManager[None]:
    """A transaction, unless the database is sharded and so has none."""
    return database.transaction() if isinstance(database, gemdb.SeriesDatabase) else nullcontext()
