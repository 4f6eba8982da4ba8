"""Reads a setup as a render would, and tells the page what it holds and what is wrong with it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from meshreel.apps.studio.fields import CLAY, keywords, mistakes
from meshreel.apps.studio.keys import current_keys
from meshreel.apps.studio.order import look_to_repaint, looks_of, order_of
from meshreel.apps.studio.project import Project
from meshreel.apps.studio.records import Setup, View
from meshreel.apps.studio.scenes import aspect_of, has_own_camera
from meshreel.apps.studio.wording import cause_of
from meshreel.config.kinds import PROMPT, Sun, checked
from meshreel.config.options import Settings
from meshreel.config.prompt_syntax import check_syntax, split_loras
from meshreel.errors import MeshreelError
from meshreel.scene.framing import MOVES
from meshreel.scene.lens import lens_of
from meshreel.scene.matching import match_objects
from meshreel.scene.parts import label_faces
from meshreel.scene.scene import Scene
from meshreel.scene.shot import Shot

# The page lists this many objects and materials. Any other can be clicked.
MOST_NAMES = 500
MOST_NOTES = 5


@dataclass
class Review:
    problems: dict[str, str] = field(default_factory=dict)  # by the fields that cause them
    choices: dict[str, Any] = field(default_factory=dict)  # what the scene offers
    clay: dict[str, Any] | None = None  # it leaves out the fields that are wrong
    plan: dict[str, Any] | None = None  # what Render would do


def review(project: Project, setup: Setup) -> Review:
    found = Review(mistakes(setup.options))
    setup = setup.with_values(dict.fromkeys(found.problems, ""))

    @contextmanager
    def check(place: str, *, may_name_another: bool = False) -> Iterator[None]:
        try:
            yield
        except MeshreelError as error:
            found.problems.setdefault(cause_of(error, place) if may_name_another else place, project.plainly(error))

    with check("model"):
        project.models.chosen(setup.options)
    with check("prompt"):
        check_syntax(split_loras(checked("The prompt", PROMPT, setup.prompt))[0])
    with check("scene"):
        found.choices["clips"] = list(project.scenes.clips(setup.scene).items())
        with check("clip"):
            scene, notes = project.scenes.open_with_notes(setup)
            found.choices |= _choices(scene) | {"notes": [project.plainly(note) for note in notes[:MOST_NOTES]]}
            with check("camera", may_name_another=True):
                shot = project.scenes.shot(setup)
                found.clay = _clay(setup.only(CLAY), shot)
                settings = Settings(**keywords(setup.options))
                with check("frames"):
                    shot.select(settings.frames)
                with check("focus", may_name_another=True):
                    lens_of(shot, settings)
            with check("look"):
                _check_looks(project, setup, scene)
            with check("part"):
                if not looks_of(setup):
                    label_faces(scene.objects, dict(Settings(**keywords(setup.options)).part or ()))
    has_keys = bool(current_keys(setup).paintings)
    if not found.problems and (setup.prompt.strip() or looks_of(setup) or has_keys):
        with check("keys" if has_keys else "render", may_name_another=True):
            order = order_of(project, setup)
            found.plan = {"needs_look": order.needs_look, "bare": order.bare[:MOST_NAMES]}
            if order.needs_look and look_to_repaint(project, setup):
                found.plan["repainted"] = [line.partition("=")[0] for line in setup.repainted]
    return found


def _choices(scene: Scene) -> dict[str, Any]:
    materials = dict.fromkeys(material.name for o in scene.objects for material in o.materials if material.name)
    return {
        "playing": scene.playing,
        "cameras": list(scene.cameras),
        "moves": [move for move in MOVES if move not in scene.cameras],
        "objects": [o.name for o in scene.objects[:MOST_NAMES]],
        "materials": list(materials)[:MOST_NAMES],
    }


def _clay(view: View, shot: Shot) -> dict[str, Any]:
    settings, camera = Settings(**keywords(view.options)), shot.camera(0)
    x, y, z = (-camera.forward).tolist()
    sun = settings.light if isinstance(settings.light, Sun) else None
    return {
        "view": view.model_dump(),
        "count": shot.frame_count,
        "fps": float(shot.fps),
        "aspect": aspect_of(shot),
        "angle": round(math.degrees(math.atan2(x, z))),
        "height": round(math.degrees(math.atan2(y, math.hypot(x, z)))),
        "distance": settings.distance or 1,
        "is_files_camera": has_own_camera(view, shot.scene),
        "sun": sun and {"angle": sun.angle, "height": sun.height, "colour": f"#{bytes(sun.colour).hex()}"},
    }


def _check_looks(project: Project, setup: Setup, scene: Scene) -> None:
    for name in looks_of(setup):
        if all(match is None for match in match_objects(scene.objects, project.looks.load(name).objects)):
            raise MeshreelError("This look was made for other objects, and fits nothing in this scene.")
