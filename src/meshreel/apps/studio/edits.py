"""The changes that the page makes to a setup. Each gives a new one."""

from collections.abc import Mapping

from meshreel.apps.studio.fields import known
from meshreel.apps.studio.keys import FRAMING, current_keys, with_keys
from meshreel.apps.studio.order import FOR_A_NEW_LOOK, holds_all
from meshreel.apps.studio.project import Project
from meshreel.apps.studio.records import RECIPE, Setup, TakeRecord
from meshreel.config.resolve import NO_MODEL
from meshreel.errors import MeshreelError
from meshreel.scene.framing import Stance

# These mean nothing in another scene.
_OF_A_SCENE = ("clip", "up", "camera", "frames", *Stance._fields)


def with_typed(project: Project, setup: Setup, values: Mapping[str, str]) -> Setup:
    """A value that is wrong is kept as it was typed, and the review says what is wrong with it."""
    if values.get("scene", setup.scene) != setup.scene:
        setup = in_scene(project, setup, values["scene"])
    typed = known(values) | {name: values[name] for name in values.keys() & {"prompt"}}
    if typed.get("model") == project.models.default:
        typed["model"] = ""
    return setup.with_values(typed)


def in_scene(project: Project, setup: Setup, scene: str) -> Setup:
    """An animation that came with the character is what the user wants to see."""
    cleared = dict.fromkeys(_OF_A_SCENE if setup.looks_in_use else (*_OF_A_SCENE, "part"), "")
    return setup.but(scene=scene).with_values(cleared | {"clip": next(iter(project.scenes.lent_clips(scene)), "")})


def with_look(project: Project, setup: Setup, name: str) -> Setup:
    """The fields then show its words. Its model is chosen only if the studio offers that."""
    look = project.looks[name]
    values = {option: look.options.get(option, "") for option in RECIPE if option != "model"}
    if look.made_by in project.models.names and NO_MODEL not in (look.made_by, setup.options.get("model")):
        values["model"] = look.made_by
    return with_typed(project, setup, values | {"prompt": look.prompt}).with_looks((name,))


def with_looks_words(project: Project, setup: Setup) -> Setup:
    return with_typed(project, setup, setup.looks_recipe)


def with_looks_kept(project: Project, setup: Setup) -> Setup:
    """Under other words. What only a new look would heed is put back, unless some object needs one."""
    if holds_all(project.scenes.open(setup), [project.looks.load(name) for name in setup.looks]):
        setup = setup.with_values({name: setup.looks_recipe.get(name, "") for name in FOR_A_NEW_LOOK})
    return setup.with_looks(setup.looks)


def with_view_of_keys(setup: Setup, index: int) -> Setup:
    if not 0 <= index < len(setup.keys):
        raise MeshreelError("Those keys have been removed.")
    view = setup.keys[index].view
    return setup.but(scene=view.scene).with_values(dict.fromkeys(FRAMING, "") | view.options)


def setup_of(project: Project, take: TakeRecord, before: Setup | None = None) -> Setup:
    """Keys for other views stay as they were `before`."""
    if take.is_damaged:
        raise MeshreelError("This take's record is damaged, so its settings are lost.")
    options = known(take.options)
    model = options.pop("model", None) or next((project.looks[n].made_by for n in take.looks if n in project.looks), "")
    setup = Setup(scene=take.scene, prompt=take.prompt, options=options, keys=before.keys if before else ())
    setup = with_typed(project, setup, {"model": model if model in project.models.names else ""})
    return with_keys(setup, current_keys(setup).but(paintings=take.paintings)).with_looks(take.looks)
