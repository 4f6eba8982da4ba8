"""From a setup to the arguments of `render`. The checks, the job and the shown command all take them from here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import meshreel
from meshreel.apps.studio.fields import export_keywords, keywords
from meshreel.apps.studio.keys import current_keys
from meshreel.apps.studio.project import Project
from meshreel.apps.studio.records import Export, Setup
from meshreel.config.methods import METHODS
from meshreel.io.inputs import Inputs
from meshreel.io.numbering import first_frame, shifted, with_first_frame
from meshreel.runtime.makers import check_options
from meshreel.scene.matching import match_objects

# They shape a new look, and a render refuses or passes over them.
FOR_A_NEW_LOOK = ("part", "environment")


@dataclass(frozen=True)
class Order:
    scene: meshreel.Scene
    prompt: str
    looks: dict[str, meshreel.Look]  # by id
    options: dict[str, Any]
    needs_look: bool  # one has to be made first, for all objects or for those that the looks leave bare
    needs_model: bool
    bare: tuple[str, ...]  # those objects, if there are looks


def order_of(project: Project, setup: Setup, export: Export | None = None) -> Order:
    """It raises whatever `render` would, and loads no model."""
    scene = project.scenes.open(setup)
    options = keywords(setup.options) | export_keywords(export.options if export else {})
    settings = with_first_frame(meshreel.Settings(**options), scene)
    if (first := first_frame(settings)) and settings.frames:
        options["frames"] = shifted(settings.frames, first)
    looks = {name: project.looks.load(name) for name in looks_of(setup)}
    if paintings := current_keys(setup).paintings:
        options["keys"] = str(project.paintings.folder_of({first + n: name for n, name in paintings.items()}))
    prompt = setup.recipe["prompt"]
    bare: list[int] = []
    if looks:
        plain = {name: value for name, value in options.items() if name not in FOR_A_NEW_LOOK}
        bare = Inputs.read(scene, None, list(looks.values()), meshreel.Settings(**plain)).uncovered
        if not bare:
            options = plain
            # Each look keeps its own words, unless the user has written others.
            prompt = "" if prompt.split() in [project.looks[name].prompt.split() for name in looks] else prompt
    inputs = Inputs.read(scene, prompt, list(looks.values()), meshreel.Settings(**options))
    check_options(inputs)
    needs_look = inputs.needs_model and inputs.needs_look
    names = tuple(scene.objects[index].name for index in bare)
    return Order(scene, prompt, looks, options, needs_look, inputs.needs_model, names)


def look_to_repaint(project: Project, setup: Setup) -> meshreel.Look | None:
    """The picked one, if only objects of its own have new words, and a model made it."""
    if not (setup.repainted and setup.looks[0] in project.looks):
        return None
    look = project.looks.load(setup.looks[0])
    return look if not look.is_painted and holds_all(project.scenes.open(setup), [look]) else None


def holds_all(scene: meshreel.Scene, looks: Sequence[meshreel.Look]) -> bool:
    matches = [match_objects(scene.objects, look.objects) for look in looks]
    return all(any(match[index] is not None for match in matches) for index in range(len(scene.objects)))


def looks_of(setup: Setup) -> tuple[str, ...]:
    method = METHODS.get(setup.options.get("method", meshreel.Settings.method).strip().lower())
    return setup.looks_in_use if method is None or method.needs_look else ()
