"""The commands that query time series: `knn`, and `locate` for recordings."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

import gemdb
from gemdb.cli import output
from gemdb.cli.opening import AsJson, DatabasePath, WhereTexts, open_series
from gemdb.cli.series import expected_by, fields_text, radius_option, reads_files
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
    search = _Search.of(k, within, radius, paths, as_json)
    with open_series(path) as database:
        if not len(database) and len(database.recordings):
            raise gemdb.InputError(f"{path} has only recordings; `gemdb locate` searches those")

        def matches(query: Any, answer: dict[str, Any]) -> Iterator[dict[str, Any]]:
            ids = answer["ids"]
            for id, distance, fields in zip(
                ids, answer["distances"], database.metadata(ids), strict=True
            ):
                match = {"id": id, "distance": distance, "metadata": fields}
                if paths:
                    match["path"] = database.warping_path(query, id, **search.band).tolist()
                yield match

        search.run(database, matches, file, expected_by(database) | read_options, where, exclude)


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
    search = _Search.of(k, within, radius, paths, as_json)
    with open_series(path) as database:
        recordings = database.recordings
        if not len(recordings):
            raise gemdb.InputError(f"{path} has no recordings; `gemdb knn` searches its series")

        def matches(query: Any, answer: dict[str, Any]) -> Iterator[dict[str, Any]]:
            columns = answer["recordings"], answer["offsets"], answer["distances"]
            for name, offset, distance in zip(*columns, strict=True):
                match = {"recording": name, "offset": offset, "distance": distance}
                match["metadata"] = recordings.metadata(name)
                if paths:
                    match["path"] = recordings.warping_path(
                        query, name, offset, **search.band
                    ).tolist()
                yield match

        options = expected_by(database, any_length=True) | read_options
        search.run(recordings, matches, file, options, where, exclude)


class _Search(NamedTuple):
    """What `knn` and `locate` share. `band` is the radius as a keyword, if one was given."""

    k: int | None
    within: float | None
    band: dict[str, Any]
    as_json: bool

    @classmethod
    def of(
        cls, k: int | None, within: float | None, radius: str | None, paths: bool, as_json: bool
    ) -> "_Search":
        if paths and not as_json:
            raise typer.BadParameter("--paths needs --json")
        return cls(k, within, radius_option(radius), as_json)

    def run(
        self,
        searched: "gemdb.BaseSeriesDatabase | gemdb.Recordings",
        matches: Callable[[Any, dict[str, Any]], Iterator[dict[str, Any]]],
        file: Path,
        read_options: dict[str, Any],
        where: list[str] | None,
        exclude: list[Any] | None,
    ) -> None:
        """Answer each query in `file`. `matches` gives the rows of a query's answer."""
        from gemdb.series.files import read_series

        options = {"where": parse_where(where or (), searched), "exclude": exclude, **self.band}
        queries = read_series(file, **read_options)
        output.note(f"{file}: read {queries.summary()}")
        for number, query in enumerate(queries.rows):
            answer = self._ask(searched, query, options)
            found = list(matches(query, answer))
            if self.as_json:
                output.json_line({"query": number, "matches": found, "stats": answer["stats"]})
            elif len(queries.rows) == 1:
                _show(found, "")
            else:
                fields = fields_text(queries.fields(number))
                _show(found, f"query {number} ({fields})" if fields else f"query {number}")

    def _ask(self, searched: Any, query: Any, options: dict[str, Any]) -> dict[str, Any]:
        """The answer to one query, as JSON. With both `k` and `within`, both limits hold."""
        if self.within is None:
            return searched.knn(query, self.k or DEFAULT_K, **options).to_json()
        answer = searched.within(query, self.within, **options).to_json()
        return {name: rows if name == "stats" else rows[: self.k] for name, rows in answer.items()}


def _show(found: list[dict[str, Any]], title: str) -> None:
    if not found:
        output.say(f"{title}: no match" if title else "No match.")
        return
    cells = (
        each | {"distance": f"{each['distance']:.6g}", "metadata": fields_text(each["metadata"])}
        for each in found
    )
    rows = [(rank, *each.values()) for rank, each in enumerate(cells, 1)]
    output.table(("#", *found[0]), rows, right={"#", "id", "offset", "distance"}, title=title)
