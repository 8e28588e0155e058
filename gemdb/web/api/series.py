"""A database of time series: queries of its series and recordings, and changes to them."""

from typing import Annotated, Any, TypeVar

import numpy as np
from fastapi import APIRouter, Query
from pydantic import BaseModel, Discriminator, Field, StrictBool, Tag

import gemdb
from gemdb.web.api.shared import (
    MAX_NEIGHBOURS,
    MAX_PAGE,
    WHERE_HELP,
    ListJson,
    RequestJson,
    StageJson,
    ThreadPools,
    WhereJson,
    where_of,
)

DEFAULT_K = 10
MAX_SAMPLES = 100_000  # The most samples of a recording in one answer.

T = TypeVar("T")
_Sample = Annotated[ListJson[T], Field(min_length=1)]
#: One series or recording: numbers or, with several channels, a list of numbers for each sample.
_Samples = Annotated[
    Annotated[ListJson[T], Tag("numbers")] | Annotated[ListJson[_Sample[T]], Tag("samples")],
    Discriminator(
        lambda sent: (
            "samples" if isinstance(sent, list) and sent and type(sent[0]) is list else "numbers"
        )
    ),
]
#: An id may be sent as text, since JavaScript rounds whole numbers above 2^53.
_Id = Annotated[int, Field(description="A number, or its digits as text.")]
_Fields = dict[str, Any]
_ID_TEXTS = "The same ids as text, for JavaScript, which rounds whole numbers above 2^53."


class _NearestRequest(RequestJson):
    query: _Samples[float]
    k: int | None = Field(None, ge=1, le=MAX_NEIGHBOURS, description="10, or 1,000 with `within`.")
    within: float | None = Field(None, description="The greatest distance.")
    radius: int | None = Field(None, description="null is no band. Left out, it is the database's.")
    where: WhereJson = []
    paths: StrictBool = Field(False, description="Whether to give each warping path.")

    @property
    def band(self) -> dict[str, Any]:
        """The `radius` argument, if one was sent."""
        return self.model_dump(include={"radius"}, exclude_unset=True)


class SeriesQueryJson(_NearestRequest):
    exclude: ListJson[_Id] | None = None


class PlaceQueryJson(_NearestRequest):
    exclude: ListJson[str | tuple[str, int, int]] | None = Field(
        None, description="Names of recordings, and [name, start, stop]."
    )


class _NearestAnswer(BaseModel):
    distances: list[float]
    metadata: list[_Fields]
    paths: list[list[tuple[int, int]]] | None = None
    total: int = Field(description="How many were found. With `within`, it may be above `k`.")
    stats: list[StageJson]


class IdsJson(BaseModel):
    ids: list[int]
    id_texts: list[str] = Field(description=_ID_TEXTS)


class NeighboursJson(_NearestAnswer, IdsJson):
    pass


class PlacesJson(_NearestAnswer):
    recordings: list[str]
    offsets: list[int]


class SeriesPageJson(IdsJson):
    metadata: list[_Fields]
    total: int


class SeriesJson(BaseModel):
    id: int
    id_text: str
    values: _Samples[float]
    metadata: _Fields


class NewSeriesJson(RequestJson):
    series: ListJson[_Samples[float]]
    ids: ListJson[_Id] | None = None
    metadata: ListJson[_Fields] | _Fields | None = None
    replace: bool = False


class NewFieldsJson(RequestJson):
    metadata: _Fields


class RecordingJson(BaseModel):
    name: str
    size: int = Field(description="Its count of samples.")
    metadata: _Fields


class RecordingPartJson(RecordingJson):
    start: int
    samples: _Samples[float | None]


class NewRecordingJson(RequestJson):
    name: str
    samples: _Samples[float | None] = Field(description="null is a gap.")
    metadata: _Fields | None = None
    append: bool = Field(False, description="Continue the recording, if it is there.")
    replace: bool = False


def routes(database: gemdb.BaseSeriesDatabase, pools: ThreadPools) -> APIRouter:
    router = APIRouter(tags=["series"])

    @router.post("/knn", response_model=NeighboursJson, response_model_exclude_unset=True)
    async def knn(body: SeriesQueryJson) -> dict[str, Any]:
        """The nearest series under LDTW, exactly as a full scan would find them."""

        def ask() -> dict[str, Any]:
            answer = _nearest(database, database.channels, body)
            ids = answer["ids"]
            if body.paths:
                paths = (database.warping_path(body.query, id, **body.band) for id in ids)
                answer["paths"] = [path.tolist() for path in paths]
            return answer | _ids(ids) | {"metadata": database.metadata(ids)}

        return _counted(await pools.query(ask), pools)

    @router.get("/series", response_model=SeriesPageJson)
    def list_series(
        where: Annotated[list[str] | None, Query(description=WHERE_HELP)] = None,
        start: Annotated[int, Query(ge=0)] = 0,
        count: Annotated[int, Query(ge=0, le=MAX_PAGE)] = MAX_PAGE,
    ) -> dict[str, Any]:
        """A page of the series that pass `where`, by ascending id."""
        passing = database.select(where_of(where or [], database))
        ids = passing[start : start + count].tolist()
        return _ids(ids) | {"metadata": database.metadata(ids), "total": len(passing)}

    @router.get("/series/{id}")
    def get_series(id: int) -> SeriesJson:
        """A series as it was added."""
        values, metadata = database[id].tolist(), database.metadata(id)
        return SeriesJson(id=id, id_text=str(id), values=values, metadata=metadata)

    @router.post("/series", status_code=201, response_model=IdsJson)
    async def add_series(body: NewSeriesJson) -> dict[str, Any]:
        """Add series, and answer with their ids."""
        options: dict[str, Any] = {"metadata": body.metadata, "replace": body.replace}
        ids = await pools.change(lambda: database.add(body.series, body.ids, **options))
        return _ids(ids.tolist())

    @router.patch("/series/{id}", status_code=204)
    async def edit_series(id: int, body: NewFieldsJson) -> None:
        """Set fields of a series, and keep its others. null removes a field."""
        await pools.change(lambda: database.set_metadata(id, [body.metadata]))

    @router.delete("/series/{id}", status_code=204)
    async def remove_series(id: int) -> None:
        """Remove a series."""
        await pools.change(lambda: database.remove(id))

    return router


def recording_routes(database: gemdb.BaseSeriesDatabase, pools: ThreadPools) -> APIRouter:
    router, recordings = APIRouter(tags=["recordings"]), database.recordings

    def describe(name: str) -> dict[str, Any]:
        return {"name": name, "size": recordings.size(name), "metadata": recordings.metadata(name)}

    @router.post("/locate", response_model=PlacesJson, response_model_exclude_unset=True)
    async def locate(body: PlaceQueryJson) -> dict[str, Any]:
        """The best places for a query in the long recordings. No two overlap."""

        def ask() -> dict[str, Any]:
            answer = _nearest(recordings, database.channels, body)
            if body.paths:
                places = zip(answer["recordings"], answer["offsets"], strict=True)
                paths = (recordings.warping_path(body.query, *at, **body.band) for at in places)
                answer["paths"] = [path.tolist() for path in paths]
            return answer | {"metadata": list(map(recordings.metadata, answer["recordings"]))}

        return _counted(await pools.query(ask), pools)

    @router.get("/recordings", response_model=list[RecordingJson])
    def list_recordings() -> list[dict[str, Any]]:
        """The recordings, in the order of adding."""
        return list(map(describe, recordings))

    @router.get("/recordings/{name:path}", response_model=RecordingPartJson)
    def get_recording(
        name: str,
        start: Annotated[int, Query(ge=0)] = 0,
        count: Annotated[int, Query(ge=0, le=MAX_SAMPLES)] = MAX_SAMPLES,
    ) -> dict[str, Any]:
        """Up to `count` samples of a recording, from `start` on. null is a gap."""
        samples = recordings.read(name, start, start + count)
        listed = np.ma.masked_invalid(samples).tolist()
        return describe(name) | {"start": start, "samples": listed}

    @router.post("/recordings", status_code=201, response_model=RecordingJson)
    async def add_recording(body: NewRecordingJson) -> dict[str, Any]:
        """Add a recording, or continue one."""
        if body.append and body.replace:
            raise gemdb.InputError("send append or replace, but not both")
        if any(isinstance(value, list | dict) for value in (body.metadata or {}).values()):
            # Refused before the samples are appended, so that the request can be sent again.
            raise gemdb.InputError("a field of the metadata is text, a number, true or false")

        def add() -> dict[str, Any]:
            samples: Any = body.samples
            if body.append and body.name in recordings:
                recordings.append(body.name, samples)
                recordings.set_metadata(body.name, body.metadata or {})
            else:
                recordings.add(body.name, samples, metadata=body.metadata, replace=body.replace)
            return describe(body.name)

        return await pools.change(add)

    @router.patch("/recordings/{name:path}", status_code=204)
    async def edit_recording(name: str, body: NewFieldsJson) -> None:
        """Set fields of a recording, and keep its others. null removes a field."""
        await pools.change(lambda: recordings.set_metadata(name, body.metadata))

    @router.delete("/recordings/{name:path}", status_code=204)
    async def remove_recording(name: str) -> None:
        """Remove a recording."""
        await pools.change(lambda: recordings.remove(name))

    return router


def first_query(database: gemdb.BaseSeriesDatabase) -> None:
    """Ask for any neighbours, so that the kernels are ready before the first request."""
    shape, recordings = (1, database.length, database.channels), database.recordings
    wave = np.sin(np.arange(np.prod(shape))).reshape(shape)
    database.knn(wave)
    if names := sorted(recordings, key=recordings.size):
        recordings.knn(wave, exclude=names[1:])  # The shortest will do.


def _nearest(
    searched: Any, channels: int, body: SeriesQueryJson | PlaceQueryJson
) -> dict[str, Any]:
    """Search series or recordings. The answer is as `to_json` gives it, with its `total`."""
    if not body.query or isinstance(body.query[0], list) != (channels > 1):
        wanted = f"a list of {channels} numbers" if channels > 1 else "a number"
        raise gemdb.InputError(f"the query must be one series, with {wanted} for each sample")
    options = body.band | {"where": where_of(body.where, searched), "exclude": body.exclude}
    if body.within is None:
        found = searched.knn(body.query, body.k or DEFAULT_K, **options)
    else:
        found = searched.within(body.query, body.within, **options)
    *columns, stats = found
    first = type(found)(*(column[: body.k or MAX_NEIGHBOURS] for column in columns), stats)
    return {**first.to_json(), "total": len(found.distances)}


def _counted(answer: dict[str, Any], pools: ThreadPools) -> dict[str, Any]:
    pools.count(gemdb.Stats(gemdb.Stage(**stage) for stage in answer["stats"]))
    return answer


def _ids(ids: list[int]) -> dict[str, Any]:
    return {"ids": ids, "id_texts": list(map(str, ids))}
