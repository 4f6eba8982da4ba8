"""An FBX material's base colour, emission and opacity, with their pictures."""

from typing import Any

import numpy as np
import ufbx

from .colours import uv_transform
from .fbx_handles import items, kept
from .recording import Json, Recording


def read_material(material: Any, recording: Recording) -> Json:
    from_blender = kept(kept(material.scene).metadata).exporter == ufbx.Exporter.BLENDER_BINARY
    return recording.once(material.element_id, lambda: _material(material, from_blender, recording))


def _material(material: Any, from_blender: bool, recording: Recording) -> Json:
    pbr, classic = kept(material.pbr), kept(material.fbx)
    base, glow, strength = kept(pbr.base_color), kept(pbr.emission_color), kept(pbr.emission_factor)
    result: Json = {"name": material.name, "colour": [*base.value_vec4[:3], 1]}
    if texture := _texture(base, from_blender, recording):
        result |= {"colour": [1, 1, 1, 1], "texture": texture}
    factor = strength.value_vec4[0] if strength.has_value else 1
    result["emission"] = [factor * part for part in glow.value_vec4[:3]]
    if texture := _texture(glow, from_blender, recording):
        result |= {"emission": [factor] * 3, "emission_texture": texture}
    # Whatever these are called, exporters link them to a picture that is white where the surface is.
    for slot in (pbr.opacity, classic.transparency_color, classic.transparency_factor):
        if texture := _texture(kept(slot), from_blender, recording):
            is_colour = texture["file"] == result.get("texture", {}).get("file")
            result["opacity"] = {"texture": texture, "channel": "alpha" if is_colour else "alpha or grey"}
            break
    return result


def _texture(slot: Any, from_blender: bool, recording: Recording) -> Json | None:
    """Of a layered texture, the first picture."""
    if not (linked := kept(slot.texture)):
        return None
    texture = next(iter(items(linked.file_textures)), linked)
    file = texture.relative_filename or texture.absolute_filename
    if len(content := np.frombuffer(texture.content, np.uint8)):
        file = recording.once(file or texture.element_id, lambda: recording.array(content))
    return {
        "file": file,
        "uv_set": texture.uv_set,
        "transform": _transform(texture, from_blender)[:2].tolist(),
        "wrap": ["clamp" if mode == ufbx.WrapMode.CLAMP else "repeat" for mode in (texture.wrap_u, texture.wrap_v)],
    }


def _transform(texture: Any, from_blender: bool) -> Any:  # [3, 3]
    """Blender writes the inverse of its scale and of its angle, and that in radians."""
    stated = kept(texture.uv_transform)
    scale = np.array(stated.scale[:2])
    angle = 2 * np.arctan2(*stated.rotation[2:])
    if from_blender:
        scale = 1 / np.where(scale, scale, 1)
        angle = -np.degrees(angle)
    return uv_transform(stated.translation[:2], angle, scale)
