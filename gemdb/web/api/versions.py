"""Songs that are the same tune."""

import asyncio
import json
from typing import Any

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

import gemdb
from gemdb.web.api.shared import ReportProgress, ThreadPools, on_own_thread
from gemdb.web.api.songs import SongSummaryJson


class VersionsJson(BaseModel):
    songs: list[SongSummaryJson] = Field(description="The most alike comes first.")


class DuplicatesJson(BaseModel):
    total: int = Field(description="The number of groups.")
    groups: list[list[SongSummaryJson]] = Field(description="One for each tune, the largest first.")


def routes(database: gemdb.SongDatabase, pools: ThreadPools) -> APIRouter:
    router = APIRouter(tags=["versions"])
    running: asyncio.Task[str] | None = None

    def duplicates_as_json(progress: ReportProgress) -> str:
        groups = [[s.to_json() for s in group] for group in database.duplicates(progress=progress)]
        # The model leaves out each song's `source`, which is a path on the server.
        answer = DuplicatesJson.model_validate({"total": len(groups), "groups": groups})
        return json.dumps(answer.model_dump())

    @router.get("/versions/{id:path}", response_model=VersionsJson)
    async def list_versions(id: str) -> dict[str, Any]:
        """The other songs that are the same tune as this one, in any key or tempo."""
        return await pools.query(lambda: {"songs": [s.to_json() for s in database.versions(id)]})

    @router.get("/duplicates", response_model=DuplicatesJson)
    async def list_duplicates() -> Response:
        """Every group of songs that are the same tune.

        This can take minutes, so requests that come meanwhile get the same answer.
        """
        nonlocal running
        if running is None or running.done():
            running = asyncio.create_task(on_own_thread(duplicates_as_json))
        return Response(await asyncio.shield(running), media_type="application/json")

    return router
