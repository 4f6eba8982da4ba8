"""Which of the ways to make frames a render's inputs call for, and which options cannot go with it."""

from collections.abc import Iterator
from typing import Protocol

from meshreel.config.finish import PLAIN, Finish
from meshreel.config.kinds import Sun
from meshreel.config.methods import METHODS
from meshreel.errors import MeshreelError
from meshreel.io.inputs import Inputs
from meshreel.io.journal import Journal
from meshreel.runtime.farm import Farm
from meshreel.runtime.render import Render
from meshreel.scene.frame import Frame
from meshreel.scene.names import listing


class FrameMaker(Protocol):
    def frames(self, start: int = 0, journal: Journal | None = None, finish: Finish = PLAIN) -> Iterator[Frame]: ...

    def describe(self) -> dict[str, object]: ...

    def fingerprint(self) -> str: ...


def frame_maker(run: Render) -> FrameMaker:
    """Keys go over what is generated, if anything is."""
    generated = generating(run)
    if generated and not run.inputs.keys:
        return generated
    from meshreel.runtime.keys import KeyRender

    return KeyRender(run.inputs, run.progress, generated)


def generating(run: Render) -> FrameMaker | None:
    """From a prompt or looks. It gives the inputs' `extra_frames` first."""
    inputs = run.inputs
    if inputs.needs_model:
        return Farm(run) if inputs.settings.workers or inputs.settings.ray else run
    if not inputs.looks:
        return None
    from meshreel.runtime.painted_looks import LookRender

    return LookRender(inputs, run.progress)


def check_options(inputs: Inputs, *, saves_look: bool = False) -> None:
    """None may be passed over in silence."""
    settings = inputs.settings
    method = METHODS[settings.method]
    for option, value in {"look": inputs.looks, "save-look": saves_look, "texture": settings.texture}.items():
        if value and not method.needs_look:
            raise MeshreelError(f"--method {method.name} draws without a look. Leave out either it or --{option}.")
    for option, value in {"sources": settings.sources, "texture": settings.texture}.items():
        if value and inputs.looks:
            raise MeshreelError(f"--{option} is for making a look. Leave out either it or --look.")
    if isinstance(settings.light, Sun) and not inputs.takes_light:
        raise MeshreelError(
            "With this method and preset the model draws whole frames, in its own light. Leave out --light."
        )
    if settings.part and inputs.looks and not inputs.uncovered:
        raise MeshreelError(
            "--look covers every object. To repaint a part, use `meshreel look --look FILE --part ...`."
        )
    if inputs.keys and not method.has_independent_frames:
        raise MeshreelError(f"The frames of {settings.method} depend on each other. Leave out either it or --keys.")
    if inputs.prompt and inputs.looks and not (inputs.generated_looks or inputs.uncovered):
        raise MeshreelError("The look was made from keys and covers every object, so leave out the prompt.")
    if inputs.needs_model:
        return
    if inputs.looks and inputs.uncovered:
        bare = listing([inputs.shot.scene.objects[index].name for index in inputs.uncovered])
        raise MeshreelError(
            f"No look fits {bare}. Give a prompt or another --look for that, or leave it out with --hide."
        )
    if saves_look:
        raise MeshreelError("This render makes no look. `meshreel look --keys` makes one from the keys.")
    for option in ("part", "plate", "texture", "reference", "environment", "workers", "ray"):
        if getattr(settings, option):
            raise MeshreelError(
                f"--{option} is for a model, which painted frames do not need. Leave it out, or give a prompt."
            )
