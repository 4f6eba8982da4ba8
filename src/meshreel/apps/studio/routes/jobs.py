"""Starting and stopping jobs, and the frames of the one that runs."""

from typing import Annotated, Literal

from fastapi import APIRouter, Body, Response
from PIL import Image

from meshreel.apps.studio.pictures import encoded
from meshreel.apps.studio.routes import State, TheStudio, changed
from meshreel.config import limits

router = APIRouter(prefix="/jobs")


@router.post("")
def start(
    studio: TheStudio,
    shot: Annotated[str, Body()],
    kind: Annotated[Literal["looks", "extend", "render"], Body()],
    count: Annotated[int, Body(ge=1, le=limits.CANDIDATES)] = 1,
) -> State:
    studio.start(shot, kind, count)
    return changed(studio)


@router.post("/warm-up")
def warm_up(studio: TheStudio) -> State:
    studio.jobs.warm_up()
    return {}


@router.post("/{job}/{action}")
def act(studio: TheStudio, job: str, action: Literal["stop", "resume", "discard"]) -> State:
    getattr(studio.jobs, action)(job)
    return changed(studio)


@router.get("/{job}/frames/{place}")
def frame(studio: TheStudio, job: str, place: int) -> Response:
    running = studio.jobs.running
    pixels = running.frames.get(place) if running and running.name == job else None
    if pixels is None:
        return Response(status_code=204)
    data, media_type = encoded(Image.fromarray(pixels))
    return Response(data, media_type=media_type)
