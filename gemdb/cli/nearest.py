"""The commands that query time series: `knn`, and `locate` for recordings."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

import gemdb
from gemdb.cli import output
from gemdb.cli.opening import AsJson, DatabasePath, WhereTexts, open_series
from gemdb.cli.series import fields_text, radius_option, reads_files
from gemdb.common.where import parse_where

commands = typer.Typer()

DEFAULT_K = 10

_Queries = Annotated[
    Path,
    typer.Argument(
        metavar="QUERIES", readable=False, help="One series or more, as for add-series."
    ),
]
_K = Annotated[
    int | None, typer.Option("-k", min=1, metavar="N", help=f"How many; by default {DEFAULT_K}.")
]
_Within = Annotated[
    float | None, typer.Option(metavar="DISTANCE", help="All that are this near, or nearer.")
]
_Radius = Annotated[
    str | None, typer.Option(metavar="N|none", help="In samples; by default the database's.")
]
_Paths = Annotated[bool, typer.Option("--paths", help="With --json, give each warping path.")]


@commands.command()
@reads_files
def knn(
    path: DatabasePath,
    file: _Queries,
    k: _K = None,
    within: _Within = None,
    radius: _Radius = None,
    where: WhereTexts = None,
    exclude: Annotated[
        list[int] | None, typer.Option(metavar="ID", help="Leave this series out.")
    ] = None,
    paths: _Paths = False,
    as_json: AsJson = False,
    *,
    read_options: dict[str, Any],
) -> None:
    """Find the stored series nearest to each query."""
    from gemdb.series.files import read_series

    _require_json(paths, as_json)
    band: dict[str, Any] = radius_option(radius)
    with open_series(path) as database:
        allowed = parse_where(where or (), database)
        options = {"where": allowed, "exclude": exclude, **band}
        length = None if database.rescale else database.length
        queries = read_series(file, length=length, channels=database.channels, **read_options).rows
        for number, query in enumerate(queries):
            answer = _ask(database, query, k, within, options)
            columns = answer["ids"], answer["distances"], database.metadata(answer["ids"])
            found = _records(("id", "distance", "metadata"), columns)
            for each in found if paths else ():
                each["path"] = database.warping_path(query, each["id"], **band).tolist()
            _show(number, found, answer["stats"], as_json=as_json, titled=len(queries) > 1)


@commands.command()
@reads_files
def locate(
    path: DatabasePath,
    file: _Queries,
    k: _K = None,
    within: _Within = None,
    radius: _Radius = None,
    where: WhereTexts = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Leave this recording out.")
    ] = None,
    paths: _Paths = False,
    as_json: AsJson = False,
    *,
    read_options: dict[str, Any],
) -> None:
    """Find the best places for each query in the long recordings."""
    from gemdb.series.files import read_series

    _require_json(paths, as_json)
    band: dict[str, Any] = radius_option(radius)
    with open_series(path) as database:
        recordings = database.recordings
        if not len(recordings):
            raise gemdb.InputError(f"{path} has no recordings; `gemdb knn` searches its series")
        allowed = parse_where(where or (), recordings)
        options = {"where": allowed, "exclude": exclude, **band}
        queries = read_series(file, channels=database.channels, **read_options).rows
        for number, query in enumerate(queries):
            answer = _ask(recordings, query, k, within, options)
            names = answer["recordings"]
            columns = names, answer["offsets"], answer["distances"], map(recordings.metadata, names)
            found = _records(("recording", "offset", "distance", "metadata"), columns)
            for each in found if paths else ():
                place = each["recording"], each["offset"]
                each["path"] = recordings.warping_path(query, *place, **band).tolist()
            _show(number, found, answer["stats"], as_json=as_json, titled=len(queries) > 1)


def _require_json(paths: bool, as_json: bool) -> None:
    if paths and not as_json:
        raise typer.BadParameter("--paths needs --json")


def _ask(
    searched: "gemdb.BaseSeriesDatabase | gemdb.Recordings",
    query: Any,
    k: int | None,
    within: float | None,
    options: dict[str, Any],
) -> dict[str, Any]:
    """The answer to one query, as JSON. With both `k` and `within`, both limits hold."""
    if within is None:
        return searched.knn(query, k or DEFAULT_K, **options).to_json()
    answer: Any = searched.within(query, within, **options)
    return {name: rows if name == "stats" else rows[:k] for name, rows in answer.to_json().items()}


def _records(names: Iterable[str], columns: Iterable[Iterable[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _show(
    query: int, found: list[dict[str, Any]], stats: object, *, as_json: bool, titled: bool
) -> None:
    title = f"query {query}" if titled else ""
    if as_json:
        output.json_line({"query": query, "matches": found, "stats": stats})
    elif not found:
        output.say(f"{title}: no match" if titled else "No match.")
    else:
        cells = (
            each
            | {"distance": f"{each['distance']:.6g}", "metadata": fields_text(each["metadata"])}
            for each in found
        )
        rows = [(rank, *each.values()) for rank, each in enumerate(cells, 1)]
        output.table(("#", *found[0]), rows, right={"#", "id", "offset", "distance"}, title=title)
