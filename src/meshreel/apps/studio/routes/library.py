"""The libraries of looks and takes, their bin, and their downloads."""

import io
import shutil
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Query, Response
from fastapi.responses import FileResponse, JSONResponse
from PIL import Image

import meshreel
from meshreel.apps.studio import entries
from meshreel.apps.studio.command import command_of
from meshreel.apps.studio.edits import setup_of
from meshreel.apps.studio.exports import FormatName
from meshreel.apps.studio.library import Library
from meshreel.apps.studio.pictures import thumbnail
from meshreel.apps.studio.project import Project
from meshreel.apps.studio.records import Export
from meshreel.apps.studio.routes import LASTING, State, TheStudio, changed
from meshreel.apps.studio.routes.viewer import png_download
from meshreel.apps.studio.takes import video_frame
from meshreel.errors import MeshreelError
from meshreel.io.files import writing

router = APIRouter()
Kind = Literal["takes", "looks"]
# A look's picture shows it from this many sides.
SIDES = 4


@router.get("/library")
def listing(studio: TheStudio) -> JSONResponse:
    return JSONResponse(entries.libraries(studio.project))


@router.post("/bin/empty")
def empty_bin(studio: TheStudio) -> State:
    project = studio.project
    with writing(project.bin):
        for kind in ("takes", "looks"):
            for name in _libraries(project, kind)[1].entries():
                _picture_path(project, kind, name).unlink(missing_ok=True)
        for name in project.deleted_takes.entries():
            project.exports.remove(name)
        if project.bin.exists():
            shutil.rmtree(project.bin)
    return changed(studio, library=True)


@router.get("/takes/{name}")
def details(studio: TheStudio, name: str) -> State:
    project = studio.project
    take = project.takes[name]
    about = entries.shown_take(project, name) | {"settings": entries.settings_of(take)}
    about["looks"] = [look for look in take.looks if look in project.looks]
    about["exports"] = list(project.exports.of(name))
    try:
        about["command"] = command_of(project, take, entries.download_stem(take) + project.takes.file(name).suffix)
    except MeshreelError as error:
        about["command_problem"] = project.plainly(error)
    return about


@router.post("/takes/{name}/open")
def open_take(studio: TheStudio, name: str) -> State:
    """In the shot that it was rendered in, whose history keeps what was there. Its looks come back from the bin."""
    project, shots = studio.project, studio.project.shots
    take = project.takes[name]
    shot = take.shot if take.shot in shots.all else shots.open_id
    deleted = [look for look in take.looks if look not in project.looks and look in project.deleted_looks]
    for look in deleted:
        project.deleted_looks.move(look, project.looks)
    if not take.is_damaged:
        shots.change(shot, lambda before: setup_of(project, take, before))
    shots.update(shot, take=name)
    shots.open(shot)
    return changed(studio, library=bool(deleted))


@router.post("/takes/{name}/glb")
def make_glb(studio: TheStudio, name: str) -> State:
    """Apart from its download, so that the page can show why a take has none."""
    _glb(studio.project, name)
    return {}


@router.get("/takes/{name}/glb")
def glb(studio: TheStudio, name: str) -> FileResponse:
    stem = entries.download_stem(studio.project.takes[name])
    return FileResponse(_glb(studio.project, name), filename=f"{stem}.glb")


@router.post("/takes/{name}/export")
def export(
    studio: TheStudio, name: str, format_name: Annotated[FormatName, Body()], options: Annotated[dict[str, str], Body()]
) -> State:
    studio.start_export(Export(take=name, format_name=format_name, options=options))
    return changed(studio)


@router.get("/takes/{name}/exports/{format_name}")
def exported(studio: TheStudio, name: str, format_name: FormatName) -> FileResponse:
    stem = entries.download_stem(studio.project.takes[name])
    path = studio.project.exports.file(name, format_name)
    return FileResponse(path, filename=f"{stem}-{path.name}")


@router.get("/takes/{name}/frame")
def take_frame(studio: TheStudio, name: str, frame: Annotated[int, Query(ge=0)]) -> Response:
    project, file = studio.project, io.BytesIO()
    first = entries.shown_take(project, name).get("first", 0)
    video_frame(project.takes.file(name), frame - first).save(file, "PNG")
    return png_download(file.getvalue(), entries.download_stem(project.takes[name]), frame)


@router.get("/{kind}/{name}/file")
def download(studio: TheStudio, kind: Kind, name: str) -> FileResponse:
    library = _libraries(studio.project, kind)[0]
    path = library.file(name)
    return FileResponse(path, filename=entries.download_stem(library[name]) + path.suffix)


@router.get("/{kind}/{name}/picture")
def picture(studio: TheStudio, kind: Kind, name: str) -> FileResponse:
    kept, deleted = _libraries(studio.project, kind)
    path = (kept if name in kept else deleted).file(name)

    def draw() -> Image.Image:
        return video_frame(path, 0) if kind == "takes" else Image.fromarray(meshreel.load_look(path).picture(SIDES))

    return FileResponse(thumbnail(_picture_path(studio.project, kind, name), draw), headers=LASTING)


@router.post("/{kind}/{entry}/rename")
def rename(studio: TheStudio, kind: Kind, entry: str, name: Annotated[str, Body(embed=True, max_length=200)]) -> State:
    _libraries(studio.project, kind)[0].rename(entry, name.strip())
    return changed(studio, library=True)


@router.post("/{kind}/{name}/delete")
def delete(studio: TheStudio, kind: Kind, name: str) -> State:
    kept, deleted = _libraries(studio.project, kind)
    kept.move(name, deleted)
    return changed(studio, library=True)


@router.post("/{kind}/{name}/restore")
def restore(studio: TheStudio, kind: Kind, name: str) -> State:
    kept, deleted = _libraries(studio.project, kind)
    deleted.move(name, kept)
    return changed(studio, library=True)


def _libraries(project: Project, kind: str) -> tuple[Library[Any], Library[Any]]:
    """The library and its bin."""
    return (project.takes, project.deleted_takes) if kind == "takes" else (project.looks, project.deleted_looks)


def _picture_path(project: Project, kind: str, name: str) -> Path:
    return project.cache / kind / f"{name}.jpg"


def _glb(project: Project, name: str) -> Path:
    path, take = project.takes.file(name).with_suffix(".glb"), project.takes[name]
    if path.exists():
        return path
    scene = project.scenes.open(setup_of(project, take))
    return meshreel.export(scene, [project.looks.load(look) for look in take.looks], path)
