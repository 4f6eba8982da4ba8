"""Stage 1: place the source views, unwrap the meshes, and paint them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from meshreel.config import limits
from meshreel.config.presets import MultiviewConfig, TexGenConfig
from meshreel.config.prompt import Prompt
from meshreel.config.resolve import Config
from meshreel.scene.matching import matching_faces, recast
from meshreel.scene.parts import label_faces
from meshreel.scene.scene import Material, Scene, SceneObject
from meshreel.scene.scenery import find_scenery
from meshreel.scene.shot import Shot
from meshreel.texturing.coverage import MOST_ADDED, Coverage
from meshreel.texturing.environment import paint_environment
from meshreel.texturing.look import Look
from meshreel.texturing.multiview import add_views, paint_multiview
from meshreel.texturing.own_texture import own_texture
from meshreel.texturing.painting import Layout, Painter, enlarged_atlas, source_atlas
from meshreel.texturing.texgen import paint_texgen
from meshreel.texturing.viewpoints import place_sources, side_words

# The pictures to start from: one for each material, or under None one for all.
Textures = Mapping[Material | None, NDArray[np.uint8]]


def paint_look(
    painter: Painter,
    shot: Shot,
    only: Sequence[int] | None = None,
    cameras: Scene | None = None,
    textures: Textures | None = None,
) -> Look:
    """For the shot's objects, or `only` some. `cameras` holds the user's own source views."""
    model, config, scene = painter.model, painter.config, shot.scene
    whole_shot = shot
    is_set = False
    if only is not None:
        is_set = bool(find_scenery(scene.pose(0))[only].all())
        shot = replace(shot, scene=recast(scene, [scene.objects[index] for index in only]))
    placement = place_sources(shot, cameras, config.preset.placement, all_round=not is_set)
    objects = placement.first[0].pose.objects
    atlas = source_atlas([*placement.first, *placement.further], config.native_size, painter.progress)
    layout = Layout(*regional_prompt(config, scene, objects), atlas, placement.first, [""] * len(placement.first))
    if isinstance(texturing := config.preset.texturing, TexGenConfig):
        return paint_texgen(painter, layout, texturing)
    if placement.all_round:
        layout = replace(layout, sides=side_words(placement.first, config.front))
    base = None
    if textures is not None:
        base = own_texture(objects, atlas, lambda material: textures.get(material, textures.get(None)))
        base = base.to(model.geometry_device)
    look = paint_multiview(painter, layout, texturing, base)
    if placement.further and (base is None or config.repaint):
        look = add_views(painter, look, placement.further, atlas, texturing)
    return replace(look, environment=paint_environment(model, look, whole_shot, config, painter.progress))


def extend_look(painter: Painter, look: Look, shot: Shot) -> Look:
    """With further views for what the shot shows."""
    room = limits.SOURCE_VIEWS - len(look.sources)
    further = Coverage.of_look(shot, look).further_views(look.sources, min(MOST_ADDED, room))
    if not further:
        return look
    texturing = painter.config.preset.texturing
    assert isinstance(texturing, MultiviewConfig)
    return add_views(painter, look, further, enlarged_atlas(look.atlas, further, look.source_size[1]), texturing)


def regional_prompt(config: Config, scene: Scene, objects: Sequence[SceneObject]) -> tuple[Prompt, NDArray[np.uint8]]:
    """The prompt with the words of --part, and each face's region. `objects` are the scene's, or copies of them."""
    texts, regions = label_faces(scene.objects, config.parts)
    face_regions = np.append(regions, np.uint8(0))[matching_faces(objects, scene.objects)]
    return replace(config.prompt, regional_texts=texts), face_regions
