"""Follow the one folder that the server was started with. No request can name another."""

import os
from typing import Any

from fastapi import APIRouter, HTTPException, Request
from pydantic import BaseModel, Field

import gemdb
from gemdb.web.api.shared import on_own_thread
from gemdb.web.api.songs import AddReportJson


class SyncProgressJson(BaseModel):
    running: bool = False
    done: int = Field(default=0, description="Files, of `total`.")
    total: int | None = None


def routes(database: gemdb.SongDatabase, folder: str | os.PathLike[str]) -> APIRouter:
    router = APIRouter(prefix="/sync", tags=["songs"])
    path = os.path.abspath(os.path.expanduser(folder))
    if not os.path.isdir(path):
        raise gemdb.InputError("no such folder to sync", folder)
    now = SyncProgressJson()

    @router.post("", response_model=AddReportJson)
    async def sync(request: Request, dry_run: bool = False) -> dict[str, Any]:
        """Add, update and remove songs as the folder's files have changed, as `gemdb sync` does."""
        # If `dry_run` were sent in the body and ignored, a real sync would run.
        if (await request.body()).strip() not in (b"", b"{}"):
            raise gemdb.InputError("this request has no body; give dry_run in the address")
        if now.running:
            raise HTTPException(409, "the folder is being synced already")

        def note(done: int, total: int | None) -> None:
            now.done, now.total = done, total

        now.running, now.done, now.total = True, 0, None
        try:
            report = await on_own_thread(
                lambda progress: database.sync(path, dry_run=dry_run, progress=progress), note
            )
        finally:
            now.running = False
        answer = report.to_json()
        for skipped in answer["skipped"]:
            skipped["source"] = skipped["source"].removeprefix(os.path.join(path, ""))
        return answer

    @router.get("")
    async def sync_progress() -> SyncProgressJson:
        """Whether a sync is running, and how far it has come."""
        return now

    return router
