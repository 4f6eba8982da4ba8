"""A Blender material's base colour, emission and opacity. What its nodes do not state plainly is marked to be baked."""

from contextlib import suppress
from typing import Any

import bpy
import numpy as np

from .blender_checks import lost_link
from .blender_nodes import Source, UntraceableError, opacity_of, placement_of, surface_shader
from .colours import curve_bytes
from .recording import Json, Recording

# Pictures that Blender reads and meshreel does not.
_UNREAD = (".exr", ".hdr", ".psd", ".jp2", ".dpx", ".cin", ".tx", ".rgb")


def material_of(material: Any, recording: Recording) -> Json:
    """`primvar` names the attribute that colours it, and `untraced` holds "colour" or "opacity"."""
    if material is None:
        return {"name": "", "uses_vertex_colours": True}
    if material.original.is_missing:
        return {"name": material.name, "refusal": lost_link(material.original)}
    return recording.once(material.original, lambda: _material(material, recording))


def file_of(image: Any, recording: Recording) -> Json | str:
    if not image.packed_file:
        return bpy.path.abspath(image.filepath, library=image.library)
    return recording.once(image.original, lambda: recording.array(np.frombuffer(image.packed_file.data, np.uint8)))


def _material(material: Any, recording: Recording) -> Json:
    result: Json = {"name": material.name, "colour": list(material.diffuse_color), "untraced": []}
    if not (shader := surface_shader(material)) or not shader.node:
        return result
    try:
        result |= _colours(shader, recording)
    except UntraceableError:
        result |= _nearest_colour(material, recording)
        result["untraced"].append("colour")
    try:
        result |= _opacity(shader, recording)
    except UntraceableError:
        result["untraced"].append("opacity")
    return result


def _colours(shader: Source, recording: Recording) -> Json:
    match shader.kind:
        case "BSDF_PRINCIPLED":
            glow = _emission(shader.input("Emission Color"), shader.input("Emission Strength"), recording)
            return _base(shader.input("Base Color"), recording) | glow
        case "BSDF_DIFFUSE" | "BSDF_GLOSSY" | "BSDF_GLASS" | "BSDF_TRANSLUCENT" | "BSDF_TOON":
            return _base(shader.input("Color"), recording)
        case "EMISSION":
            return {"colour": [0, 0, 0, 1]} | _emission(shader.input("Color"), shader.input("Strength"), recording)
        case "MIX_SHADER":
            shown = [part for part in (shader.input(1), shader.input(2)) if part.kind != "BSDF_TRANSPARENT"]
            if len(shown) == 1:
                return _colours(shown[0], recording)
    raise UntraceableError


def _base(source: Source, recording: Recording) -> Json:
    if source.kind == "VERTEX_COLOR" and source.socket.name == "Color":
        return {"colour": [1] * 4, "uses_vertex_colours": True, "primvar": source.node.layer_name}
    if source.kind == "TEX_IMAGE":
        return {"colour": [1] * 4, "texture": _colour_texture(source, recording)}
    return {"colour": _rgba(source)}


def _emission(colour: Source, strength: Source, recording: Recording) -> Json:
    if not (factor := float(strength.constant.mean())):
        return {}
    if colour.kind == "TEX_IMAGE":
        return {"emission": [factor] * 3, "emission_texture": _colour_texture(colour, recording)}
    return {"emission": [factor * part for part in _rgba(colour)[:3]]}


def _rgba(source: Source) -> list[float]:
    return np.resize(source.constant, 4).tolist()


def _colour_texture(source: Source, recording: Recording) -> Json:
    image = source.node.image
    if not image or source.socket.name != "Color" or image.colorspace_settings.name != "sRGB":
        raise UntraceableError
    return _texture(source, recording)


def _texture(source: Source, recording: Recording) -> Json:
    image = source.node.image
    if image.source != "FILE" or image.filepath.lower().endswith(_UNREAD):
        raise UntraceableError
    return placement_of(source) | {"file": file_of(image, recording)}


def _nearest_colour(material: Any, recording: Recording) -> Json:
    """Until it is baked: the base colour of its first Principled BSDF."""
    for node in material.node_tree.nodes:
        if node.type == "BSDF_PRINCIPLED":
            with suppress(UntraceableError):
                return _base(Source(node, None).input("Base Color"), recording)
            return {"colour": list(node.inputs["Base Color"].default_value)}
    return {}


def _opacity(shader: Source, recording: Recording) -> Json:
    scalar = opacity_of(shader)
    if not scalar.picture:
        return {}
    curve = curve_bytes(scalar.values)
    opacity = {"texture": _texture(scalar.picture, recording), "channel": scalar.channel}
    if set(curve) == {0, 255} and curve == bytes(sorted(curve)):  # a threshold comes after the picture's filter
        return {"opacity": opacity | {"cutoff": (curve.index(255) - 0.5) / 255}}
    return {"opacity": opacity | {"curve": curve.hex()}}
