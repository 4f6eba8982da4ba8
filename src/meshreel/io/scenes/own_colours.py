"""The pictures of a scene's own materials, for `--texture own`."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from meshreel.errors import MeshreelError, errors_of
from meshreel.io.images import read_image
from meshreel.scene.materials import ImageFile, Material
from meshreel.scene.names import listing
from meshreel.scene.scene import Scene, SceneObject

log = logging.getLogger(__name__)

# Of all the pictures together: 3 GB, or sixty of 4096 x 4096.
MOST_TEXELS = 1_000_000_000


def with_baked_colours(scene: Scene) -> Scene:
    """Blender bakes the node materials that cannot be followed."""
    if scene.bake and any(material.needs_baking for material in _shown_materials(scene.objects)):
        with errors_of(scene.name):
            baked = {o.name: o for o in scene.bake()}
        scene = replace(scene, objects=tuple(_recoloured(o, baked.get(o.name, o)) for o in scene.objects), bake=None)
    if names := {material.name: None for material in _shown_materials(scene.objects) if material.needs_baking}:
        log.warning("The nodes of %s could not be baked, so only a plain base colour counts.", listing(list(names)))
    return scene


def read_pictures(scene: Scene) -> dict[ImageFile | None, NDArray[np.uint8]]:  # [H, W, 3] each
    decode = cache(lambda data: np.asarray(read_image(data, "One of its textures").convert("RGB")))
    pictures: dict[ImageFile | None, NDArray[np.uint8]] = {}
    files = (texture.file for material in _shown_materials(scene.objects) for texture in material.textures)
    texels = 0
    try:
        for file in dict.fromkeys(files):
            pictures[file] = decode(file())
            texels += pictures[file].size // 3
            if texels > MOST_TEXELS:
                raise MeshreelError(f"Its textures are over the limit of {MOST_TEXELS:,} texels. Scale them down.")
    except (MeshreelError, OSError, ValueError, KeyError) as error:
        raise MeshreelError(f"{scene.name}: {error}") from error
    return pictures


def _shown_materials(objects: Sequence[SceneObject]) -> list[Material]:
    shown = (o for o in objects if not (o.is_holdout or o.is_shadow_catcher))
    return [material for o in shown for slot, material in enumerate(o.materials) if len(o.faces_of(slot))]


def _recoloured(o: SceneObject, baked: SceneObject) -> SceneObject:
    """It keeps its own faces and cut-outs. A concave polygon may be split otherwise at rest."""
    if not any(material.needs_baking for material in o.materials) or len(o.materials) != len(baked.materials):
        return o
    if (o.vertex_count, len(o.faces)) != (baked.vertex_count, len(baked.faces)):
        return o
    materials = [
        replace(new, opacity=old.opacity, cutout=old.cutout) if old.needs_baking else old
        for old, new in zip(o.materials, baked.materials, strict=True)
    ]
    corners = _same_corners(o, baked)
    uv_sets = {name: uvs.reshape(-1, 2)[corners] for name, uvs in baked.uv_sets.items()}
    return replace(o, materials=tuple(materials), uv_sets={**uv_sets, **o.uv_sets})


def _same_corners(o: SceneObject, other: SceneObject) -> NDArray[np.intp]:  # [F, 3]
    """For each corner, the other's at the same vertex in the nearest face by number, as one of its polygon's is."""
    count = len(o.faces)
    own, others = ((each.faces * 2 * count + np.arange(count)[:, None]) for each in (o, other))
    order = others.ravel().argsort()
    keys = others.ravel()[order]
    return order[np.searchsorted((keys[1:] + keys[:-1]) / 2, own)]
