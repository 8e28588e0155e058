"""The page and the API for one open database, as an ASGI application."""

import json
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles

import gemdb
from gemdb.web.access import Access
from gemdb.web.api import finding, labels, pasted, series, songs, sound, status, syncing, versions
from gemdb.web.api.shared import MAX_QUEUE, ThreadPools, refuse_unknown_names
from gemdb.web.gate import FailureJson, Gate, answer_failures

STATIC = Path(__file__).parent / "static"


class AsciiJsonResponse(JSONResponse):
    """JSON with escapes, since a title from a file's name may hold bytes that are not UTF-8."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, allow_nan=False, separators=(",", ":")).encode()


def create_app(
    database: gemdb.SongDatabase | gemdb.BaseSeriesDatabase,
    *,
    access: Access | None = None,
    hums: str | os.PathLike[str] | None = None,
    pipeline: gemdb.Pipeline | str | os.PathLike[str] = "default",
    sync: str | os.PathLike[str] | None = None,
    max_queue: int = MAX_QUEUE,
) -> FastAPI:
    """Return an ASGI application that serves `database`, sharded or not. The caller closes that.

    `access` says who may do what. Without it there is no token, so other machines may only
    search and browse. Labelled hums are kept in the folder `hums`: by default, the database's path
    with ".hums" added. `pipeline` ranks every search. `sync` is the folder that `POST /api/sync`
    follows; without it there is no such route. With `max_queue` searches running or waiting,
    further ones are answered with 503, and likewise for changes.
    """
    access, pools = access or Access(), ThreadPools(max_queue)
    kind: status.Kind = "songs" if isinstance(database, gemdb.SongDatabase) else "series"
    if sync is not None and (access.readonly or kind != "songs"):
        raise gemdb.InputError("only a database of songs that may be changed can sync a folder")

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        pools.close()

    app = FastAPI(
        title="gemdb",
        version=gemdb.__version__,
        docs_url=None,  # Both of FastAPI's viewers load their scripts from another site.
        redoc_url=None,
        lifespan=lifespan,
        default_response_class=AsciiJsonResponse,
        responses={"4XX": {"model": FailureJson}, "5XX": {"model": FailureJson}},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.hums = None
    first_query: Callable[[], object]
    routers = [status.routes(database, kind, pools, access, syncs=sync is not None)]
    if isinstance(database, gemdb.SongDatabase):
        app.state.hums = gemdb.KeptHums(hums) if hums else gemdb.KeptHums.beside(database.path)
        app.state.hums.rows()  # Fail now if the table cannot be read, not at the first label.
        chosen, uploads = gemdb.load_pipeline(pipeline), sound.Uploads(database)
        first_query = partial(database.search, gemdb.starter.hum(), group=True, pipeline=chosen)
        routers += [
            finding.routes(database, pools, chosen),
            songs.routes(database, pools, uploads),
            songs.field_routes(database),
            sound.routes(database, uploads),
            versions.routes(database, pools),
            labels.routes(database, pools, app.state.hums),
        ]
        if sync is not None:
            routers.append(syncing.routes(database, sync))
    else:
        routers.append(pasted.routes(database, pools))
        first_query = partial(series.first_query, database)
        routers += [series.routes(database, pools), series.recording_routes(database, pools)]
    app.state.warm_up = partial(pools.warm_up, first_query)
    # This only tells OpenAPI of the token. The gate checks it, before any body is read.
    bearer = [Depends(HTTPBearer(auto_error=False))] if access.token else []
    for router in routers:
        app.include_router(
            router, prefix="/api", dependencies=[*bearer, Depends(refuse_unknown_names)]
        )

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(STATIC / f"{kind}.html")

    app.mount("/static", StaticFiles(directory=STATIC))
    app.add_middleware(Gate, access=access)
    if access.origins:  # Outside the gate, so that those pages can read its refusals too.
        app.add_middleware(
            CORSMiddleware,
            allow_origins=sorted(access.origins),
            allow_methods=["*"],
            allow_headers=["Authorization"],
            expose_headers=["Retry-After"],
        )
    answer_failures(app)
    return app
