"""Songs that are the same tune."""

import asyncio
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, Field

import gemdb
from gemdb.web.api.songs import SongSummaryJson


class VersionsJson(BaseModel):
    songs: list[SongSummaryJson] = Field(description="The most alike comes first.")


class DuplicatesJson(BaseModel):
    total: int = Field(description="The number of groups.")
    groups: list[list[SongSummaryJson]] = Field(description="One for each tune, the largest first.")


def routes(database: gemdb.SongDatabase) -> APIRouter:
    router = APIRouter(tags=["versions"])
    running: asyncio.Task[list[list[gemdb.Song]]] | None = None

    @router.get("/versions/{id:path}", response_model=VersionsJson)
    def list_versions(id: str) -> dict[str, Any]:
        """The other songs that are the same tune as this one, in any key or tempo."""
        return {"songs": [song.to_json() for song in database.versions(id)]}

    @router.get("/duplicates", response_model=DuplicatesJson)
    async def list_duplicates() -> dict[str, Any]:
        """Every group of songs that are the same tune.

        This can take minutes, so requests that come meanwhile get the same answer.
        """
        nonlocal running
        if running is None or running.done():
            running = asyncio.create_task(asyncio.to_thread(database.duplicates))
        groups = await asyncio.shield(running)
        return {"total": len(groups), "groups": [[s.to_json() for s in group] for group in groups]}

    return router
