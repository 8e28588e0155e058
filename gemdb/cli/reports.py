"""The commands that look inside: `inspect` and `explain`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import gemdb
from gemdb.cli import output
from gemdb.cli.opening import (
    AsJson,
    DatabasePath,
    Keyword,
    PipelineName,
    WhereTexts,
    open_either,
    open_songs,
)
from gemdb.cli.series import expected_by
from gemdb.common.where import parse_where
from gemdb.errors import require

commands = typer.Typer()

Page = Annotated[
    Path | None,
    typer.Option("--html", metavar="FILE", help="Also write a page with plots."),
]
Count = Annotated[int, typer.Option("-k", min=1, metavar="N", help="How many answers a query has.")]


@commands.command()
def inspect(
    path: DatabasePath,
    queries: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[QUERY...]",
            help="Hums, or a folder of them. For series, files as for knn.",
        ),
    ] = None,
    k: Count = 10,
    sample: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Queries to make up, if none is given.")
    ] = None,
    sweep: Annotated[
        bool, typer.Option("--sweep", help="Try other settings instead, and recommend one.")
    ] = False,
    html: Page = None,
    as_json: AsJson = False,
) -> None:
    """Show what the index holds and prunes, and what to change."""
    _check_html(html)
    with open_either(path) as database, output.progress("Measuring") as progress:
        measure: Any = partial(gemdb.sweep if sweep else gemdb.inspect, k=k, sample=sample)
        if not queries:
            given = None
        elif isinstance(database, gemdb.SongDatabase):
            files = _hum_files(queries)
            given = _read_here(files) if gemdb.is_sharded(path) else files
        else:
            given = _series_rows(queries, database)
        if hasattr(database, "map_shards"):
            reports = database.map_shards(partial(measure, queries=given))
        else:
            reports = [measure(database, given, progress=progress)]
    for shard, report in enumerate(reports):
        page = html.with_stem(f"{html.stem}-{shard}") if html and shard else html
        _show(report, page, as_json)


@commands.command()
def explain(
    path: DatabasePath,
    hum: Annotated[str, typer.Argument(metavar="HUM", help="Anything that search takes.")],
    song: Annotated[
        str | None, typer.Option(metavar="ID", help="The song that you expected.")
    ] = None,
    k: Count = 10,
    keyword: Keyword = None,
    where: WhereTexts = None,
    pipeline: PipelineName = "default",
    html: Page = None,
    as_json: AsJson = False,
) -> None:
    """Show why a hum got its answer, and where a song was lost."""
    _check_html(html)
    with open_songs(path) as database:
        fields = parse_where(where or (), database)
        report = gemdb.explain(
            database, hum, song=song, k=k, keyword=keyword, where=fields, pipeline=pipeline
        )
    _show(report, html, as_json)


def _hum_files(paths: list[Path]) -> list[Path]:
    """The paths, with each folder replaced by the files in it."""
    listed = (sorted(path.glob("[!.]*")) if path.is_dir() else [path] for path in paths)
    return [file for files in listed for file in files if not file.is_dir()]


def _series_rows(paths: list[Path], database: "gemdb.BaseSeriesDatabase") -> list[Any]:
    from gemdb.series.files import read_series

    expected = expected_by(database, any_length=not len(database))
    return [row for path in paths for row in read_series(path, **expected).rows]


def _read_here(files: list[Path]) -> Any:
    """Read the hums on this machine, since a shard's worker may be on another."""
    hums, refused = gemdb.read_hums(files)
    for reason in refused:
        output.note(f"Left out: {reason}")
    return hums


def _check_html(html: Path | None) -> None:
    if html is not None:
        require("matplotlib", extra="lab")
        # In `--html hum.wav` the page's name was forgotten, and the hum must not be overwritten.
        if html.suffix.lower() not in (".html", ".htm") or not html.parent.is_dir():
            raise gemdb.InputError("a page must end in .html, in a folder that exists", html)


def _show(
    report: "gemdb.Inspection | gemdb.Sweep | gemdb.Explanation", html: Path | None, as_json: bool
) -> None:
    if html is not None:  # Before printing, which fails if a pager is closed early.
        report.save(html)
        output.note(f"Wrote {html}")
    if as_json:
        output.json_line(report.to_json())
    else:
        for position, (text, is_heading) in enumerate(report.paragraphs()):
            output.say("\n" * bool(position) + text, style="bold" if is_heading else "")
