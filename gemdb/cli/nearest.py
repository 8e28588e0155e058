"""The commands that query time series: `knn`, and `locate` for recordings."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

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
    search = _Search(k, within, radius_option(radius), paths, as_json)
    with open_series(path) as database:
        if not len(database) and len(database.recordings):
            raise gemdb.InputError(f"{path} has only recordings; `gemdb locate` searches those")
        search.run(database, file, expected_by(database) | read_options, where, exclude)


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
    search = _Search(k, within, radius_option(radius), paths, as_json)
    with open_series(path) as database:
        recordings = database.recordings
        if not len(recordings):
            raise gemdb.InputError(f"{path} has no recordings; `gemdb knn` searches its series")
        options = expected_by(database, any_length=True) | read_options
        search.run(recordings, file, options, where, exclude)


@dataclass(frozen=True)
class _Search:
    """What `knn` and `locate` share. `band` is the radius as a keyword, if one was given."""

    k: int | None
    within: float | None
    band: dict[str, Any]
    paths: bool
    as_json: bool

    def __post_init__(self) -> None:
        if self.paths and not self.as_json:
            raise typer.BadParameter("--paths needs --json")

    def run(
        self,
        searched: "gemdb.BaseSeriesDatabase | gemdb.Recordings",
        file: Path,
        read_options: dict[str, Any],
        where: list[str] | None,
        exclude: list[Any] | None,
    ) -> None:
        """Print the answer to each query in `file`."""
        from gemdb.series.files import read_series

        options = {"where": parse_where(where or (), searched), "exclude": exclude, **self.band}
        queries = read_series(file, **read_options)
        output.note(f"{file}: read {queries.summary()}")
        for number, query in enumerate(queries.rows):
            found, stats = self._ask(searched, query, options)
            if self.as_json:
                output.json_line({"query": number, "matches": found, "stats": stats})
            else:
                fields = fields_text(queries.fields(number))
                title = f"query {number} ({fields})" if fields else f"query {number}"
                _show(found, title if len(queries.rows) > 1 else "")

    def _ask(self, searched: Any, query: Any, options: dict[str, Any]) -> tuple[list[Any], Any]:
        """The matches and the stats of one query. With both `k` and `within`, both limits hold."""
        if self.within is None:
            answer = searched.knn(query, self.k or DEFAULT_K, **options).to_json()
        else:
            answer = searched.within(query, self.within, **options).to_json()
        if "ids" in answer:
            places = [{"id": id} for id in answer["ids"][: self.k]]
            metadata = searched.metadata(answer["ids"][: self.k])
        else:
            pairs = zip(answer["recordings"][: self.k], answer["offsets"], strict=False)
            places = [{"recording": name, "offset": offset} for name, offset in pairs]
            metadata = [searched.metadata(place["recording"]) for place in places]
        found = []
        for place, distance, fields in zip(places, answer["distances"], metadata, strict=False):
            match = place | {"distance": distance, "metadata": fields}
            if self.paths:
                match["path"] = searched.warping_path(query, *place.values(), **self.band).tolist()
            found.append(match)
        return found, answer["stats"]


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
