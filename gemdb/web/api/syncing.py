"""Follow the one folder that the server was started with. No request can name another."""

import asyncio
import os
from concurrent.futures import CancelledError
from threading import Event
from typing import Any

from fastapi import APIRouter, HTTPException, Request
from pydantic import BaseModel, Field

import gemdb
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
        if (await request.body()).strip() not in (b"", b"{}"):  # Or a dry run might be a real one.
            raise gemdb.InputError("this request has no body; give dry_run in the address")
        if now.running:
            raise HTTPException(409, "the folder is being synced already")
        abandoned = Event()

        def progress(done: int, total: int | None) -> None:
            now.done, now.total = done, total
            if abandoned.is_set():
                raise CancelledError

        now.running, now.done, now.total = True, 0, None
        try:
            # It can take hours, so it has its own thread. Other changes wait only for its commits.
            report = await asyncio.to_thread(
                database.sync, path, dry_run=dry_run, progress=progress
            )
        finally:
            now.running = False
            abandoned.set()  # Ends the work, if the server is stopping before it is done.
        answer = report.to_json()
        for skipped in answer["skipped"]:
            skipped["source"] = skipped["source"].removeprefix(os.path.join(path, ""))
        return answer

    @router.get("")
    async def sync_progress() -> SyncProgressJson:
        """Whether a sync is running, and how far it has come."""
        return now

    return router
