"""Stage 1: place the source views, unwrap the meshes, and paint them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from meshreel.config.presets import TexGenConfig
from meshreel.config.prompt import Prompt
from meshreel.config.resolve import Config
from meshreel.diffusion.sampling import sample
from meshreel.errors import MeshreelError
from meshreel.geometry.atlas import NO_SURFACE, Atlas
from meshreel.geometry.tensors import to_bytes
from meshreel.scene.matching import matching_faces, recast
from meshreel.scene.parts import label_faces
from meshreel.scene.scene import Scene, SceneObject
from meshreel.scene.shot import Shot, make_shot
from meshreel.texturing.conditioning import Conditioner
from meshreel.texturing.environment import paint_environment
from meshreel.texturing.illustrator import Illustrator
from meshreel.texturing.look import Look, Trajectory
from meshreel.texturing.own_texture import Textures, own_texture, with_own_detail
from meshreel.texturing.painting import Layout, Painter, source_atlas
from meshreel.texturing.patches import pack
from meshreel.texturing.placement import place_all, place_given
from meshreel.texturing.surface_painting import one_text, paint_surfaces, with_latents_matched, with_sources
from meshreel.texturing.surfaces import find_surfaces
from meshreel.texturing.texgen import paint_texgen
from meshreel.texturing.viewpoints import given_sources, place_sources


def paint_look(
    painter: Painter,
    shot: Shot,
    only: Sequence[int] | None = None,
    cameras: Scene | None = None,
    textures: Textures | None = None,
) -> Look:
    """For the shot's objects, or `only` some. `cameras` holds the user's own source views."""
    config, scene = painter.config, shot.scene
    objects = _chosen(scene, only)
    if isinstance(texturing := config.preset.texturing, TexGenConfig):
        own = shot if only is None else replace(shot, scene=recast(scene, objects))
        sources = place_sources(own, cameras, config.preset.placement).first
        atlas = source_atlas(sources, config.native_size, painter.progress)
        words = regional_prompt(config, scene, sources[0].pose.objects)
        return paint_texgen(painter, Layout(*words, atlas, sources, [""] * len(sources)), texturing)
    look = _paint_by_surface(painter, shot, objects, cameras, textures)
    return replace(look, environment=paint_environment(painter.model, look, shot, config, painter.progress))


def count_views(shot: Shot, config: Config, only: Sequence[int] | None = None) -> tuple[int, int]:
    """Of a new look that is painted by surface: at most this many take the whole schedule, and this many refine."""
    objects = _chosen(shot.scene, only)
    _, regions = regional_prompt(config, shot.scene, objects)
    placed = place_all(find_surfaces(shot, objects, regions)[0], config)
    whole = sum(len(views) - views.tile_count for views in placed)
    return whole, sum(map(len, placed)) - whole


def regional_prompt(config: Config, scene: Scene, objects: Sequence[SceneObject]) -> tuple[Prompt, NDArray[np.uint8]]:
    """The prompt with the words of --part, and each face's region. `objects` are the scene's, or copies of them."""
    texts, regions = label_faces(scene.objects, config.parts)
    face_regions = np.append(regions, np.uint8(0))[matching_faces(objects, scene.objects)]
    return replace(config.prompt, regional_texts=texts), face_regions


def _chosen(scene: Scene, only: Sequence[int] | None) -> tuple[SceneObject, ...]:
    return scene.objects if only is None else tuple(scene.objects[index] for index in only)


def _paint_by_surface(
    painter: Painter, shot: Shot, objects: tuple[SceneObject, ...], cameras: Scene | None, textures: Textures | None
) -> Look:
    config = painter.config
    given = given_sources(cameras, shot) if cameras else []
    objects = given[0].pose.objects if given else objects
    prompt, regions = regional_prompt(config, shot.scene, objects)
    if cameras and cameras.objects:
        shot = make_shot(cameras, next(iter(cameras.cameras)))
    # The user's cameras may be aimed at any copy, so then each has texels of its own.
    surfaces, twins = find_surfaces(shot, objects, regions, np.arange(len(regions)) if given else None)
    if not surfaces:
        raise MeshreelError(NO_SURFACE)
    placed = place_given(surfaces, config, given) if given else place_all(surfaces, config)
    base = None
    if textures is not None:
        base = partial(own_texture, objects, textures=textures)
    painted = paint_surfaces(painter, prompt, surfaces, placed, base)
    patches = [own.patch for own in painted]
    if textures is not None and not config.repaint:
        poses = (surface.layout_pose for surface in surfaces)
        patches = [with_own_detail(*pair, textures, len(surfaces)) for pair in zip(patches, poses, strict=True)]
    atlas, texture = pack(patches, len(regions))
    backdrops = (own.backdrop for own, surface in zip(painted, surfaces, strict=True) if not surface.region)
    backdrop = next(backdrops, None)
    look = Look(
        full_prompt=prompt,
        provenance=painter.provenance,
        atlas=Atlas(atlas.uvs[twins], atlas.size),
        texture=texture,
        backdrop=to_bytes(_empty_picture(painter, one_text(prompt, 0)) if backdrop is None else backdrop),
        sources=(),
        trajectory=Trajectory.none(),
        sides=(),
        face_regions=regions,
    )
    return with_latents_matched(painter, with_sources(look, [s for own in painted for s in own.sources]), 0)


def _empty_picture(painter: Painter, prompt: Prompt) -> Tensor:  # [3, H, W]
    """The backdrop of a look in which every face has words of its own."""
    model = painter.model
    if isinstance(model, Illustrator):
        return torch.full((3, *painter.size), 0.5)
    conditioning = Conditioner(model, prompt).for_depths(torch.zeros(1, 1, *painter.size))
    predict = partial(model.predict, conditioning=conditioning)
    return model.decode(sample(painter.screen_noise(range(1)), painter.steps, predict))[0]
