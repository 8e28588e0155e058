"""A database of time series: nearest neighbours, and reading, adding and removing."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, Field

import gemdb
from gemdb.web.api.shared import (
    MAX_NEIGHBOURS,
    StageJson,
    ThreadPools,
    WhereJson,
    where_of,
)


class SeriesQueryJson(BaseModel, extra="forbid"):
    query: list[float]
    k: int = Field(10, ge=1, le=MAX_NEIGHBOURS)
    radius: int | None = Field(None, description="In samples, up to the database's own.")
    where: WhereJson = []
    exclude: list[int] | None = None


class NeighboursJson(BaseModel):
    ids: list[int]
    distances: list[float]
    stats: list[StageJson]


class SeriesJson(BaseModel):
    id: int
    values: list[float]


class NewSeriesJson(BaseModel, extra="forbid"):
    series: list[list[float]]
    ids: list[int] | None = None
    replace: bool = False


class IdsJson(BaseModel):
    ids: list[int]


def routes(database: gemdb.BaseSeriesDatabase, pools: ThreadPools) -> APIRouter:
    router = APIRouter(tags=["series"])

    @router.post("/knn", response_model=NeighboursJson)
    async def knn(body: SeriesQueryJson) -> dict[str, Any]:
        """The nearest series under LDTW, exactly as a full scan would find them."""
        near = await pools.query(
            lambda: database.knn(
                body.query,
                body.k,
                radius=body.radius,
                where=where_of(body.where, database),
                exclude=body.exclude,
            )
        )
        pools.count(near.stats)
        return near.to_json()

    @router.get("/series/{id}")
    def get_series(id: int) -> SeriesJson:
        """A series as it was added."""
        return SeriesJson(id=id, values=database[id].tolist())

    @router.post("/series", status_code=201)
    async def add_series(body: NewSeriesJson) -> IdsJson:
        """Add series, one a row, and answer with their ids."""
        ids = await pools.change(lambda: database.add(body.series, body.ids, replace=body.replace))
        return IdsJson(ids=ids.tolist())

    @router.delete("/series/{id}", status_code=204)
    async def remove_series(id: int) -> None:
        """Remove a series."""
        await pools.change(lambda: database.remove(id))

    return router
