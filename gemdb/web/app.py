"""The page and the API for one open database, as an ASGI application."""

import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from fastapi import Depends, FastAPI
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles

import gemdb
from gemdb import starter
from gemdb.matching.files import PipelineLike, load_pipeline
from gemdb.web.access import Access
from gemdb.web.api import finding, labels, series, songs, status
from gemdb.web.failures import Failure, answer_failures
from gemdb.web.gate import MAX_QUEUE, Gate
from gemdb.web.workers import Workers

STATIC = Path(__file__).parent / "static"


class EscapedJson(JSONResponse):
    """ASCII alone. A title made from a file name may hold stray bytes, which UTF-8 refuses."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, allow_nan=False, separators=(",", ":")).encode()


def create_app(
    database: Any,
    *,
    access: Access | None = None,
    hums: str | os.PathLike[str] | None = None,
    pipeline: PipelineLike = "default",
    max_queue: int = MAX_QUEUE,
) -> FastAPI:
    """Serve a database of songs or of series, sharded or not. The caller closes it.

    Without `access`, there is no token, which suits a loopback address only. Labelled hums are
    kept in the folder `hums`: by default, the database's path with ".hums" added.
    """
    access, workers = access or Access(), Workers()
    kind: status.Kind = "songs" if hasattr(database, "search") else "series"

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        workers.close()

    app = FastAPI(
        title="gemdb",
        version=gemdb.__version__,
        docs_url=None,  # Both of FastAPI's viewers load their scripts from another site.
        redoc_url=None,
        lifespan=lifespan,
        default_response_class=EscapedJson,
        responses={"4XX": {"model": Failure}, "5XX": {"model": Failure}},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.hums = None
    routers = [status.routes(database, kind, workers, access)]
    if kind == "songs":
        app.state.hums = gemdb.KeptHums(hums) if hums else gemdb.KeptHums.beside(database.path)
        app.state.hums.rows()  # A table that can't be read is better known now.
        chosen = load_pipeline(pipeline)
        first_query = partial(database.search, starter.hum(), pipeline=chosen)
        routers += [
            finding.routes(database, workers, chosen),
            songs.routes(database, workers),
            labels.routes(database, workers, app.state.hums),
        ]
    else:
        first_query = partial(database.knn, np.sin(np.arange(database.length)))
        routers.append(series.routes(database, workers))
    app.state.warm_up = partial(workers.warm_up, first_query)
    # This only tells OpenAPI of the token. The gate checks it, before any body is read.
    bearer = [Depends(HTTPBearer(auto_error=False))] if access.token else []
    for router in routers:
        app.include_router(router, prefix="/api", dependencies=bearer)

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(STATIC / f"{kind}.html")

    app.mount("/static", StaticFiles(directory=STATIC))
    app.add_middleware(Gate, access=access, max_queue=max_queue)
    answer_failures(app)
    return app
