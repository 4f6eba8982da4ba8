"""Pictures of a view. The address holds the whole view, so a drag can show one that is not yet the shot's."""

from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Query, Response
from PIL import Image
from pydantic import Json

from meshreel.apps.studio.pictures import encoded
from meshreel.apps.studio.records import View
from meshreel.apps.studio.routes import LASTING, State, TheStudio
from meshreel.apps.studio.wording import file_stem, scene_stem
from meshreel.config.kinds import PASS, checked
from meshreel.io.images import read_image

router = APIRouter()
AView = Annotated[Json[View], Query()]
Frame = Annotated[int, Query(ge=0)]
Place = Annotated[float, Query(ge=0, le=1)]
KEY_SIDE = 1600


@router.get("/clay")
def clay(
    studio: TheStudio, view: AView, frame: Frame, side: Annotated[int, Query(ge=16, le=2048)], selected: str = ""
) -> Response:
    data, media_type = encoded(studio.clay.frame(view, frame, side, selected))
    return Response(data, media_type=media_type, headers=LASTING)


@router.get("/pick")
def pick(studio: TheStudio, view: AView, frame: Frame, x: Place, y: Place) -> State:
    return {"names": studio.clay.pick(view, frame, x, y)}


@router.get("/guide")
def guide(studio: TheStudio, view: AView, frame: Frame, kind: str) -> Response:
    kind = checked("A guide", PASS, kind)
    return png_download(studio.clay.guide(view, frame, kind), file_stem(scene_stem(view.scene), kind), frame)


@router.get("/paintings/{name}")
def painting(studio: TheStudio, name: str) -> Response:
    """As a render reads it, since a browser shows few of the formats."""
    image: Image.Image = read_image(str(studio.project.paintings.file(name)))
    image.thumbnail((KEY_SIDE, KEY_SIDE))
    data, media_type = encoded(image if image.getchannel("A").getextrema() != (255, 255) else image.convert("RGB"))
    return Response(data, media_type=media_type, headers=LASTING)


def png_download(data: bytes, stem: str, frame: int) -> Response:
    """Its name ends in its frame, by which a painting over it finds its way back."""
    disposition = f"attachment; filename*=utf-8''{quote(f'{stem}-{frame:05}.png')}"
    return Response(data, media_type="image/png", headers={"content-disposition": disposition})
