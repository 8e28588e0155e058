"""The `serve` command."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import typer

import gemdb
from gemdb.cli import output
from gemdb.cli.opening import PipelineName, open_either, starter_database
from gemdb.common.display import count

commands = typer.Typer()


def _pem(help: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="FILE.pem", exists=True, dir_okay=False, help=help)


@commands.command()
def serve(
    path: Annotated[
        Path | None,
        typer.Argument(metavar="[DB]", help="The database. By default, the starter tunes."),
    ] = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")
    ] = 8000,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="0.0.0.0 lets other machines in.")
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Another name to answer to.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None,
        typer.Option(metavar="ORIGIN", help="A website whose pages may call the API."),
    ] = None,
    token: Annotated[
        str | None,
        typer.Option(envvar="GEMDB_TOKEN", metavar="TEXT", help="What changes will need."),
    ] = None,
    readonly: Annotated[bool, typer.Option("--readonly", help="Refuse every change.")] = False,
    hums: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER", file_okay=False, help="Where labelled hums are kept: DB.hums."
        ),
    ] = None,
    sync: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="A folder of music that the page may sync."),
    ] = None,
    pipeline: PipelineName = "default",
    certificate: Annotated[Path | None, _pem("Serve HTTPS, as a phone's microphone needs.")] = None,
    key: Annotated[Path | None, _pem("The certificate's private key.")] = None,
    quiet: Annotated[bool, typer.Option("--quiet", help="Do not log each request.")] = False,
) -> None:
    """Serve a page to hum into, and the HTTP API."""
    from gemdb.web import server
    from gemdb.web.access import Access
    from gemdb.web.app import create_app

    if key and not certificate:
        raise typer.BadParameter("--key needs --certificate")
    if sync and not path:
        raise typer.BadParameter("--sync needs a database of your own; `gemdb add` makes one")
    names, origins = tuple(allow_host or ()), tuple(allow_origin or ())
    access = Access.on(host, names=names, token=token, readonly=readonly, origins=origins)
    with ExitStack() as stack:
        listener = stack.enter_context(server.bind(host, port))
        database: gemdb.SongDatabase | gemdb.BaseSeriesDatabase
        if path is None:
            database = stack.enter_context(starter_database(server.starter_path(), refill=False))
        else:
            stack.enter_context(database := open_either(path, change=not readonly))
        app = create_app(database, access=access, hums=hums, pipeline=pipeline, sync=sync)

        def ready(address: str) -> None:
            if isinstance(database, gemdb.SongDatabase):
                size = count(len(database), "song")
            else:
                size = f"{len(database):,} series"
                if database.recordings:
                    size += f" and {count(len(database.recordings), 'recording')}"
            output.say(f"Serving {size} from {database.path}")
            if app.state.hums and not readonly:
                output.say(f"Hums that you label are kept in {app.state.hums.folder}")
            if access.token and not token:
                output.say(f"Changes need this token: {access.token}")
                address += f"#token={quote(access.token)}"
            output.say(f"Open {address} (Ctrl-C stops the server)", style="bold green")

        server.serve(app, listener, ready=ready, certificate=certificate, key=key, quiet=quiet)
