"""From `model=` or a look to a closed model, or to none."""

import logging
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path

from meshreel.config.methods import METHODS, Method
from meshreel.config.options import Settings
from meshreel.config.presets import Preset, TexGenConfig
from meshreel.config.resolve import NO_MODEL, OBJECT, ModelFacts
from meshreel.diffusion.closed import load
from meshreel.diffusion.closed.names import is_workflow
from meshreel.diffusion.closed.request import ImageModel, identity_of
from meshreel.errors import MeshreelError
from meshreel.io.inputs import Inputs
from meshreel.runtime.object_identity import Watch
from meshreel.texturing.illustrator import Illustrator

log = logging.getLogger(__name__)

SMALLEST_SIDE, LARGEST_SIDE = 16, 4096
NEEDS_LATENTS = "works inside the network, and {} gives only pictures. Leave it out, or use Stable Diffusion."


def may_open(name: str) -> bool:
    """Whether a look may choose this model. It is a file from anyone, and a workflow can run any code."""
    return not (is_workflow(name) or name.startswith(OBJECT) or name == NO_MODEL)


def open_closed(settings: Settings) -> Illustrator:
    return illustrator_of(load.open_closed(settings))


def illustrator_of(model: object) -> Illustrator:
    if not isinstance(model, ImageModel) or isinstance(model, type):
        raise MeshreelError(
            "model= takes a name, what `load_model` returns, or an object with `size` and `generate(request)`, "
            f"not {model!r:.60}."
        )
    if not isinstance(model.size, Integral) or not SMALLEST_SIDE <= model.size <= LARGEST_SIDE:
        raise MeshreelError(
            f"A model's `size` is one side in pixels, from {SMALLEST_SIDE} to {LARGEST_SIDE}, not {model.size!r:.40}."
        )
    result = Illustrator(
        model=model,
        name=f"{OBJECT}{type(model).__name__}",
        identify=lambda: repr((type(model).__qualname__, identity_of(model))),
        native_size=int(model.size),
    )
    if isinstance(model, load.BUILT_IN):
        result.name = model.name
        result.controlnet_name = model.controlnet_name
        result.extras = model.extras
    elif identity_of(model) is None:
        watch = Watch.of(model)
        result.identify = partial(watch.identity, model)
        result.on_drawn = partial(watch.after_drawing, model)
    return result


def without_model(inputs: Inputs) -> Illustrator:
    """For the looks' own textures and surroundings."""
    settings = inputs.settings
    made_by = Path(inputs.generated_looks[0].provenance.model).name if inputs.generated_looks else NO_MODEL
    remedy = "Name one with --model."
    if settings.model is None:
        remedy = f"A look never runs a workflow or a Python object by itself, and this one is from {made_by}. {remedy}"
    needs = {
        "A prompt": inputs.prompt,
        "An object that no look fits": inputs.uncovered,
        **{f"--{name}": getattr(settings, name) for name in ("plate", "part", "environment", "reference")},
    }
    for what, is_asked in needs.items():
        if is_asked:
            raise MeshreelError(f"{what} needs a model.\n{remedy}")
    if settings.model is None:
        log.info("The look is rendered without keyframes, since no --model is given and it is from %s.", made_by)
    side = inputs.ranked_looks[0].source_size[1]
    return Illustrator(model=None, name=NO_MODEL, identify=lambda: NO_MODEL, native_size=side, remedy=remedy)


def closed_facts(model: Illustrator, inputs: Inputs, preset: Preset) -> ModelFacts:
    """After refusing what cannot work without latents."""
    settings = inputs.settings
    if isinstance(preset.texturing, TexGenConfig) and model.model:
        raise MeshreelError(f"--preset {preset.name} {NEEDS_LATENTS.format(model.name)}")
    if METHODS[settings.method].needs_latents:
        raise MeshreelError(f"--method {settings.method} {NEEDS_LATENTS.format(model.name)}")
    if settings.reference and not getattr(model.model, "takes_references", True):
        raise MeshreelError(f"{model.name} takes no reference picture. Leave out --reference, or use another model.")
    # A model that is loaded by its name speaks of --guidance itself.
    for name in ["reference_strength"] if may_open(model.name) else ["guidance", "reference_strength"]:
        if getattr(settings, name) is not None:
            log.warning("--%s does not reach %s, which keeps its own.", name.replace("_", "-"), model.name)
    return ModelFacts(model.name, model.extras, 1, 1, 0, model.native_size, model.vae_factor)


def closed_method(model: Illustrator, method: Method) -> Method:
    if model.model is None:
        return METHODS["static-texture"]
    return replace(method, function=method.closed_function or method.function)
