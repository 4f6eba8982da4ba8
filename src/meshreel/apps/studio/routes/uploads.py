"""A drop arrives one file to a request, straight to disk, and is then taken in as a whole."""

import shutil
from pathlib import Path
from typing import Annotated

import fastapi
from fastapi import APIRouter, Body, Request
from fastapi.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from meshreel.apps.studio.drops import take_in
from meshreel.apps.studio.routes import State, TheStudio, changed
from meshreel.apps.studio.scenes import is_plain_name
from meshreel.apps.studio.studio import Studio
from meshreel.config import limits
from meshreel.errors import MeshreelError
from meshreel.io.files import writing

router = APIRouter(prefix="/drops/{drop}")
Drop = Annotated[str, fastapi.Path(pattern="^[0-9a-f]{8,32}$")]


@router.put("")
async def receive(studio: TheStudio, drop: Drop, name: str, request: Request) -> State:
    folder, size = _folder(studio, drop), 0
    try:
        if not is_plain_name(name):
            raise MeshreelError(f"{name!r:.80} cannot be a file's name here. Rename it.")
        with writing(name):
            folder.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("wb") as file:
                async for chunk in request.stream():
                    if (size := size + len(chunk)) > limits.UPLOAD_BYTES:
                        raise MeshreelError(f"{name} is over the limit of {limits.UPLOAD_BYTES // 10**6} MB.")
                    await run_in_threadpool(file.write, chunk)
    except (MeshreelError, ClientDisconnect) as error:
        shutil.rmtree(folder, ignore_errors=True)
        raise MeshreelError(str(error)) from error
    return {}


@router.post("")
def finish(
    studio: TheStudio,
    drop: Drop,
    shot: Annotated[str, Body()],
    frame: Annotated[int, Body(ge=0)] = 0,
    is_on_frame: Annotated[bool, Body()] = False,
) -> State:
    folder = _folder(studio, drop)
    if not folder.is_dir():
        raise MeshreelError("No file has arrived. Drop it again.")
    try:
        outcome = take_in(studio.project, shot, folder, frame, is_on_frame=is_on_frame)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    return changed(studio, library=True) | {"dropped": outcome}


def _folder(studio: Studio, drop: str) -> Path:
    return studio.project.cache / "drops" / drop
