"""Whether the server is well, and what it has done."""

from collections.abc import Sized
from typing import Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

import gemdb
from gemdb.web.access import Access
from gemdb.web.api.shared import StageJson, ThreadPools
from gemdb.web.gate import MAX_UPLOAD_BYTES

Kind = Literal["songs", "series"]
_SERIES_SETTINGS = ("length", "channels", "radius", "normalize", "cost", "rescale")


class HealthJson(BaseModel):
    status: Literal["ok"] = "ok"
    version: str = gemdb.__version__


class StatisticsJson(BaseModel):
    kind: Kind
    count: int = Field(description="Songs or series in the database.")
    recordings: int = Field(description="Long recordings, in a database of series.")
    settings: dict[str, Any] = Field(description="Of a database of series.")
    queries: int = Field(description="Answered since the server started.")
    stats: list[StageJson] = Field(description="Their stages, added up.")
    readonly: bool
    syncs: bool = Field(description="Whether the server was given a folder to sync.")
    max_upload_bytes: int = MAX_UPLOAD_BYTES


def routes(
    database: Sized, kind: Kind, pools: ThreadPools, access: Access, *, syncs: bool
) -> APIRouter:
    router = APIRouter(tags=["status"])
    settings = {name: getattr(database, name) for name in _SERIES_SETTINGS if kind == "series"}

    @router.get("/health")
    def health() -> HealthJson:
        """Answers 200 if the database can be read."""
        len(database)
        return HealthJson()

    @router.get("/statistics")
    def statistics() -> StatisticsJson:
        """The size of the database, and what each stage has pruned in all queries so far."""
        return StatisticsJson(
            kind=kind,
            count=len(database),
            recordings=len(getattr(database, "recordings", ())),
            settings=settings,
            queries=pools.queries,
            stats=[StageJson(**stage) for stage in pools.stats.to_json()],
            readonly=access.readonly,
            syncs=syncs,
        )

    return router
