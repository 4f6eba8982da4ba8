"""Changes to shots. Each names its shot, so that an edit from a tab that lags behind lands where it was made."""

from typing import Annotated, Literal

from fastapi import APIRouter, Body

from meshreel.apps.studio import edits
from meshreel.apps.studio.keys import current_keys, measured_keys, with_keys
from meshreel.apps.studio.records import Setup
from meshreel.apps.studio.routes import State, TheStudio, changed
from meshreel.apps.studio.scenes import aspect_of
from meshreel.io.images import GENERATED

router = APIRouter(prefix="/shots/{shot}")
Name = Annotated[str, Body(embed=True, max_length=200)]


@router.post("/values")
def set_values(studio: TheStudio, shot: str, values: dict[str, str]) -> State:
    project = studio.project
    project.shots.change(shot, lambda setup: edits.with_typed(project, setup, values), gesture=sorted(values))
    return changed(studio)


@router.post("/rename")
def rename(studio: TheStudio, shot: str, name: Name) -> State:
    studio.project.shots.update(shot, name=name.strip())
    return changed(studio)


@router.post("/duplicate")
def duplicate(studio: TheStudio, shot: str) -> State:
    shots = studio.project.shots
    shots.open(shots.add(shots[shot].setup))
    return changed(studio)


@router.post("/look/use/{look}")
def use_look(studio: TheStudio, shot: str, look: str) -> State:
    studio.project.shots.change(shot, lambda setup: edits.with_look(studio.project, setup, look))
    return changed(studio)


@router.post("/look/add/{look}")
def add_look(studio: TheStudio, shot: str, look: str) -> State:
    """For other objects than those of the looks in use."""
    studio.project.looks.file(look)
    studio.project.shots.change(shot, lambda setup: setup.with_looks(tuple(dict.fromkeys((*setup.looks_in_use, look)))))
    return changed(studio)


@router.post("/look/remove/{look}")
def remove_look(studio: TheStudio, shot: str, look: str) -> State:
    studio.project.shots.change(shot, lambda setup: setup.but(looks=tuple(n for n in setup.looks if n != look)))
    return changed(studio)


@router.post("/look/keep")
def keep_looks(studio: TheStudio, shot: str) -> State:
    studio.project.shots.change(shot, lambda setup: edits.with_looks_kept(studio.project, setup))
    return changed(studio)


@router.post("/look/revert")
def revert_words(studio: TheStudio, shot: str) -> State:
    studio.project.shots.change(shot, lambda setup: edits.with_looks_words(studio.project, setup))
    return changed(studio)


@router.post("/keys/suggest")
def suggest_keys(studio: TheStudio, shot: str) -> State:
    from meshreel.animation.painted.choice import choose_keys

    setup = studio.project.shots[shot].setup
    framed = studio.project.scenes.shot(setup)
    is_painted = setup.options.get("background", GENERATED).strip().lower() == GENERATED
    choice = choose_keys(framed, aspect_of(framed), with_background=is_painted)

    def suggest(now: Setup) -> Setup:
        keys = measured_keys(studio.project.scenes, setup.but(keys=now.keys))
        return with_keys(now, keys.but(suggested=choice.frames, coverage=choice.coverage))

    studio.project.shots.change(shot, suggest)
    return changed(studio)


@router.post("/keys/remove/{frame}")
def remove_key(studio: TheStudio, shot: str, frame: int) -> State:
    def remove(setup: Setup) -> Setup:
        keys = current_keys(setup)
        return with_keys(setup, keys.but(paintings={n: name for n, name in keys.paintings.items() if n != frame}))

    studio.project.shots.change(shot, remove)
    return changed(studio)


@router.post("/keys/return/{index}")
def return_to_keys(studio: TheStudio, shot: str, index: int) -> State:
    studio.project.shots.change(shot, lambda setup: edits.with_view_of_keys(setup, index))
    return changed(studio)


@router.post("/{action}")
def act(studio: TheStudio, shot: str, action: Literal["open", "undo", "redo", "delete", "restore"]) -> State:
    getattr(studio.project.shots, action)(shot)
    return changed(studio)
