"""Stage 1 under given settings, and what both stages share. Importing this takes seconds, as it brings in diffusers."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from meshreel import limits
from meshreel.diffusion import load
from meshreel.diffusion.ddim import Step, last_steps
from meshreel.diffusion.devices import choose_batch_size
from meshreel.diffusion.distilled import distilled_steps
from meshreel.diffusion.families import THESIS_STEPS, defaults_for
from meshreel.diffusion.model import Model
from meshreel.diffusion.schedules import interpolated_timesteps, solver_steps, strided_timesteps
from meshreel.errors import MeshreelError
from meshreel.geometry.atlas import Atlas
from meshreel.jobs.look import Look, Recipe
from meshreel.jobs.request import Request
from meshreel.methods import surroundings
from meshreel.methods.appearance import Appearance, Guide, Surroundings
from meshreel.methods.batches import Batches
from meshreel.methods.coverage import Coverage
from meshreel.methods.own_texture import own_texture
from meshreel.methods.painting import Painter
from meshreel.methods.placement import Placement, place_sources, side_words
from meshreel.methods.texturing import enlarged_atlas, make_appearance, source_atlas
from meshreel.presets import PRESETS
from meshreel.progress import Progress
from meshreel.scene.binding import matching_faces, recast
from meshreel.scene.parts import label_faces
from meshreel.scene.scene import SceneObject
from meshreel.scene.scenery import find_scenery
from meshreel.scene.shot import Shot
from meshreel.settings import DEFAULT_IP_ADAPTER, DEFAULT_MODEL, Settings

log = logging.getLogger(__name__)


def model_settings(settings: Settings, looks: Sequence[Look]) -> Settings:
    """What the user leaves open comes from the first look, unless they name another model."""
    if looks and settings.model is None:
        recipe = looks[0].recipe
        remembered = {"model": recipe.model, "controlnet": recipe.controlnet, **recipe.extras}
        settings = replace(settings, **{k: v for k, v in remembered.items() if getattr(settings, k) is None})
    if settings.reference or any(look.appearance.guide.reference for look in looks):
        settings = replace(settings, ip_adapter=settings.ip_adapter or DEFAULT_IP_ADAPTER)
    return settings


def open_model(settings: Settings, looks: Sequence[Look]) -> Model:
    settings = model_settings(settings, looks)
    name = settings.model or DEFAULT_MODEL
    if family := looks and load.read_family(name, settings.models_dir):
        for look in looks:
            check_family(look, name, family)
    return load.open_model(settings)


def check_family(look: Look, name: str, family: str) -> None:
    if look.recipe.family != family:
        raise MeshreelError(
            f"{look.name} was made with {look.recipe.model} ({look.recipe.family}), which is not of the family of "
            f"{name} ({family}).\nLeave out --model, or make a new look."
        )


def guidance_for(model: Model, look: Look | None) -> float:
    """The look's, unless another model has taken its place and one of the two is unguided, as few-step models are."""
    if look is None:
        return model.guidance
    own = look.appearance.guide.guidance
    is_same = (model.name, model.extras) == (look.recipe.model, look.recipe.extras)
    return own if is_same or min(own, model.guidance) > 1 else model.guidance


def warn_of_unknown_words(model: Model, prompt: str) -> None:
    known = {word for words in model.words.values() for word in words}
    if known and not known & set(re.findall(r"[^\W\d_]+", prompt.lower())):
        kinds = "".join(f"\n  {kind}: {', '.join(words)}" for kind, words in model.words.items())
        log.warning("The %s model knows none of the prompt's words. It knows:%s", Path(model.name).name, kinds)


def schedule(model: Model, settings: Settings) -> list[Step]:
    scheduler, defaults = model.scheduler, defaults_for(model)
    if model.distilled:
        return distilled_steps(model.scheduler, model.distilled.kind, settings.steps or model.distilled.steps)
    if PRESETS[settings.preset].published:
        return model.schedule(settings.steps or THESIS_STEPS)
    count = settings.steps or defaults.steps[settings.preset]
    if count > scheduler.config.num_train_timesteps / 10:  # strides this short need no second order
        return model.schedule(count)
    if defaults.timesteps and scheduler.config.num_train_timesteps > defaults.timesteps[0]:
        timesteps = interpolated_timesteps(scheduler, count, defaults.timesteps)
    else:
        timesteps = strided_timesteps(scheduler, count, defaults.first_level, defaults.stride_power)
    return solver_steps(scheduler, timesteps, defaults.unguided_below.get(settings.preset, 0.0))


def batches_for(model: Model, size: tuple[int, int], settings: Settings) -> Batches:
    tokens = size[0] * size[1] // model.vae_factor**2
    return Batches(settings.batch_size or choose_batch_size(model.device, tokens), model.features.give_way)


def place(request: Request, shot: Shot, *, all_round: bool = True) -> Placement:
    return place_sources(shot, request.sources, PRESETS[request.settings.preset], all_round=all_round)


def stage_one(model: Model, request: Request, guide: Guide, progress: Progress) -> Look:
    """A look for the objects that the request's own looks leave bare."""
    settings, shot, all_round = request.settings, request.shot, True
    if request.looks:
        bare = request.uncovered
        all_round = not find_scenery(shot.scene.pose(0))[bare].all()
        shot = replace(shot, scene=recast(shot.scene, [shot.scene.objects[index] for index in bare]))
    placement, painter = place(request, shot, all_round=all_round), _painter(model, request, progress)
    sources, objects = [*placement.first, *placement.further], placement.first[0].pose.objects
    guide, parts = with_parts(guide, request, objects)
    atlas = source_atlas(sources, model.native_size, progress)
    if PRESETS[settings.preset].published:
        appearance = make_appearance(
            model, sources, atlas, guide, parts, painter.steps, request.seed, painter.batches, progress
        )
    else:
        base = None
        if (textures := request.textures) is not None:
            base = own_texture(objects, atlas, lambda material: textures.get(material, textures.get(None)))
            base = base.to(model.geometry_device)
        sides = side_words(placement.first, settings.front) if placement.all_round else [""] * len(placement.first)
        appearance = painter.paint(placement.first, sides, atlas, guide, parts, base, settings.repaint)
        if placement.further and (base is None or settings.repaint):
            appearance = painter.extend(appearance, placement.further, atlas)
        strip = surroundings_for(model, appearance, request.seed, settings, guide, progress)
        appearance = replace(appearance, surroundings=strip)
    return Look(
        Recipe(model.name, model.controlnet_name, model.family, settings.preset, request.seed, model.extras),
        appearance,
    )


def with_parts(guide: Guide, request: Request, objects: Sequence[SceneObject]) -> tuple[Guide, NDArray[np.uint8]]:
    """The guide with the words of --part, and each face's among them. `objects` are the scene's, or copies of them."""
    own = request.shot.scene.objects
    texts, labels = label_faces(own, dict(request.settings.part or ()))
    return replace(guide, parts=texts), np.append(labels, np.uint8(0))[matching_faces(objects, own)]


def rework(model: Model, request: Request, extend: bool, progress: Progress) -> Look:
    """The request's look with its texture replaced, or with further views for its shot, or both."""
    (look,), painter = request.looks, _painter(model, request, progress)
    check_family(look, model.name, model.family)
    appearance = look.appearance
    if request.textures:
        texture, (width, height) = request.textures[None], appearance.atlas.size
        if abs(texture.shape[1] * height / (texture.shape[0] * width) - 1) > 0.01:
            raise MeshreelError(
                f"{request.settings.texture} is {texture.shape[1]}x{texture.shape[0]}, but the look's texture is "
                f"{width}x{height}.\nPaint the one that `meshreel export -o texture.png` writes, at any scale."
            )
        appearance = painter.retexture(appearance, texture)
    if extend:
        shot, room = shot_for(request.shot, appearance), limits.SOURCE_VIEWS - len(appearance.sources)
        if further := Coverage(shot).further_views(appearance.sources, min(8, room)):
            atlas: Atlas = enlarged_atlas(appearance.atlas, further, appearance.source_size[1])
            appearance = painter.extend(appearance, further, atlas)
    return Look(look.recipe, appearance)


def shot_for(shot: Shot, appearance: Appearance) -> Shot:
    """The shot with a look's own meshes in place of the scene's."""
    return replace(shot, scene=recast(shot.scene, appearance.objects))


def surroundings_for(
    model: Model, appearance: Appearance, seed: int, settings: Settings, guide: Guide, progress: Progress
) -> Surroundings:
    """Under another prompt than the look's, they take the whole schedule, and keep nothing of its backdrop."""
    steps = schedule(model, settings)
    if guide.prompt == appearance.guide.prompt:
        steps = list(last_steps(steps, surroundings.DENOISE))
    batches = batches_for(model, (model.native_size, model.native_size), settings)
    return surroundings.paint_surroundings(model, appearance, guide, steps, seed, batches, progress)


def _painter(model: Model, request: Request, progress: Progress) -> Painter:
    settings = request.settings
    batches = batches_for(model, (model.native_size, model.native_size), settings)
    return Painter(model, schedule(model, settings), request.seed, batches, progress)
