"""The routes under /api, which only the page calls. One that changes the project answers with its state."""

from typing import Annotated, Any

from fastapi import Depends, Request

from meshreel.apps.studio.studio import Studio

State = dict[str, Any]
# For what never changes under its address.
LASTING = {"cache-control": "private, max-age=86400"}


async def _studio(request: Request) -> Studio:
    return request.app.state.studio


TheStudio = Annotated[Studio, Depends(_studio)]


def changed(studio: Studio, *, library: bool = False) -> State:
    studio.project.changed(library=library)
    return studio.state()
