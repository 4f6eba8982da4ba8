"""Runs the two stages under given settings. Importing this takes seconds, as it brings in diffusers."""

import logging
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import torch

from meshreel.diffusion.ddim import last_steps
from meshreel.diffusion.devices import choose_batch_size, geometry_device
from meshreel.diffusion.load import load_model, read_family
from meshreel.diffusion.model import Model
from meshreel.errors import MeshreelError
from meshreel.geometry.images import to_bytes
from meshreel.jobs.look import Look, Recipe
from meshreel.jobs.video import Pixels
from meshreel.methods.appearance import Guide
from meshreel.methods.dressing import Dressing
from meshreel.methods.feature_texture import FeatureTexture
from meshreel.methods.generative_rendering import generative_rendering
from meshreel.methods.per_frame import draw_each, per_frame
from meshreel.methods.placement import automatic_sources, given_sources
from meshreel.methods.plan import Plan
from meshreel.methods.prompting import Prompter
from meshreel.methods.texturing import make_appearance, source_atlas
from meshreel.progress import Progress
from meshreel.scene.scene import Scene, Viewpoint
from meshreel.scene.shot import Shot
from meshreel.settings import DEFAULT_MODEL, Settings

log = logging.getLogger(__name__)

# Past this many times its native area, a model repeats things and attention becomes very slow.
LARGEST_GOOD_AREA = 4


def open_model(settings: Settings, look: Look | None) -> Model:
    name, controlnet = settings.model or DEFAULT_MODEL, settings.controlnet
    if look and settings.model is None:
        name, controlnet = look.recipe.model, controlnet or look.recipe.controlnet
    if look:
        check_family(look, name, read_family(name))
    return load_model(name, controlnet, settings.device)


def check_family(look: Look, name: str, family: str) -> None:
    if look.recipe.family != family:
        raise MeshreelError(
            f"{look.name} was made with {look.recipe.model} ({look.recipe.family}), which is not of the family of "
            f"{name} ({family}).\nLeave out --model, or make a new look."
        )


def warn_of_unknown_words(model: Model, prompt: str) -> None:
    known = {word for words in model.words.values() for word in words}
    if known and not known & set(re.findall(r"[^\W\d_]+", prompt.lower())):
        kinds = "".join(f"\n  {kind}: {', '.join(words)}" for kind, words in model.words.items())
        log.warning("The %s model knows none of the prompt's words. It knows:%s", Path(model.name).name, kinds)


def source_views(shot: Shot, sources: Scene | None) -> list[Viewpoint]:
    return given_sources(sources, shot) if sources else automatic_sources(shot)


def stage_one(
    model: Model, shot: Shot, sources: Scene | None, guide: Guide, settings: Settings, progress: Progress
) -> Look:
    batch_size = _batch_size(model, (model.native_size, model.native_size), settings)
    appearance = make_appearance(
        model, source_views(shot, sources), guide, model.schedule(settings.steps), settings.seed, batch_size, progress
    )
    return Look(Recipe(model.name, model.controlnet_name, model.family, settings.preset, settings.seed), appearance)


def stage_two(
    model: Model,
    shot: Shot,
    look: Look | None,
    sources: Scene | None,
    guide: Guide,
    settings: Settings,
    numbers: Sequence[int],
    progress: Progress,
) -> Iterator[Pixels]:
    """A method that needs no look takes the atlas that stage 1 would make, so that its noise is the same."""
    device = geometry_device(model.device)
    if look is None:
        uvs = torch.from_numpy(source_atlas(source_views(shot, sources), model.native_size).uvs).to(device)
    else:
        check_family(look, model.name, model.family)
        dressing = Dressing(shot.scene.objects, look.appearance, device)
        uvs = dressing.uvs
    plan, steps = Plan(model, shot, uvs, settings.seed), model.schedule(settings.steps)
    if plan.size[0] * plan.size[1] > LARGEST_GOOD_AREA * model.native_size**2:
        log.warning(
            "%s draws best near %d px. At %dx%d it is slow and may repeat details.",
            model.name,
            model.native_size,
            *plan.size,
        )
    batch_size = _batch_size(model, plan.size, settings)
    if settings.method == "generative-rendering":
        frames = generative_rendering(
            model, plan, Prompter(model, guide), steps, settings.consistency, numbers, batch_size, progress
        )
    elif settings.method == "per-frame":
        frames = draw_each(plan, partial(per_frame, model, plan, Prompter(model, guide), steps), numbers, batch_size)
    elif settings.method == "static-texture":
        frames = (plan.finish(number, dressing.static(plan.view(number))) for number in numbers)
    else:
        draw = FeatureTexture(model, plan, dressing, guide, last_steps(steps, settings.denoise), settings.consistency)
        frames = draw_each(plan, draw, numbers, batch_size)
    return (to_bytes(frame.image[:3]) for frame in frames)


def _batch_size(model: Model, size: tuple[int, int], settings: Settings) -> int:
    return settings.batch_size or choose_batch_size(model.device, size[0] * size[1] // model.vae_factor**2)
