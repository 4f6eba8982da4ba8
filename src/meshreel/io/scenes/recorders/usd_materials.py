"""UsdPreviewSurface materials: base colour, emission and opacity, with their pictures. Also renderers' holdouts."""

from typing import Any

import numpy as np
from pxr import Ar, Usd, UsdGeom, UsdShade

from .colours import LEVELS, curve_bytes, decode_srgb, uv_transform
from .recording import Json, Recording

_WRAPS = {"black": "clip", "clamp": "clamp", "mirror": "mirror"}
_CHANNELS = {"r": "red", "g": "green", "b": "blue", "a": "alpha"}
# USD has no holdouts of its own. These are the primvars of RenderMan, Arnold, Karma and Omniverse, with their values.
_ROLES = {
    "is_holdout": {"ri:attributes:Ri:Matte": 1, "arnold:matte": 1, "karma:object:holdoutmode": 1, "holdoutObject": 1},
    "is_shadow_catcher": {"karma:object:holdoutmode": 2, "isMatteObject": 1},
}
# A cycle of nodes ends here.
_MOST_TRANSFORMS = 16


def role_of(prim: Any) -> Json:
    """`is_holdout` or `is_shadow_catcher`, if the prim or one above it says so."""
    primvars = UsdGeom.PrimvarsAPI(prim).FindPrimvarsWithInheritance()
    named = {primvar.GetPrimvarName(): primvar for primvar in primvars}
    for role, switches in _ROLES.items():
        for name in switches.keys() & named.keys():
            if np.array_equal(np.ravel(named[name].Get(Usd.TimeCode.EarliestTime())), [switches[name]]):
                return {role: True}
    return {}


def material_of(prim: Any, recording: Recording) -> Json:
    """Without a surface shader, it shows its display colour. `primvar` names any other that colours it."""
    material = UsdShade.MaterialBindingAPI(prim).ComputeBoundMaterial()[0]
    if not material:
        return {"name": "", "uses_vertex_colours": True}
    return recording.once(material.GetPath(), lambda: _material(material, recording))


def texture_of(path: str, recording: Recording) -> Json | str:
    """The resolved path, or the file's bytes if it lies in a package."""
    if not (packed := Ar.IsPackageRelativePath(path) and Ar.GetResolver().OpenAsset(Ar.ResolvedPath(path))):
        return path
    return recording.once(path, lambda: recording.array(np.frombuffer(packed.GetBuffer(), np.uint8)))


def _material(material: Any, recording: Recording) -> Json:
    result: Json = {"name": material.GetPrim().GetName()}
    if not (shader := material.ComputeSurfaceSource()[0]):
        return result | {"uses_vertex_colours": True}
    for name, factor, picture in (
        ("diffuseColor", "colour", "texture"),
        ("emissiveColor", "emission", "emission_texture"),
    ):
        node, _ = _upstream(shader, name)
        if texture := _texture(node, recording):
            result |= {factor: list(_value(node, "scale", (1, 1, 1)))[:3], picture: texture}
        elif node and factor == "colour" and (primvar := _value(node, "varname")):
            result |= {"uses_vertex_colours": True, "primvar": primvar}
        elif (value := _value(shader, name)) is not None:
            result[factor] = list(value)
    if "colour" in result:
        result["colour"].append(1)
    return result | _opacity(shader, recording)


def _opacity(shader: Any, recording: Recording) -> Json:
    node, output = _upstream(shader, "opacity")
    if not (texture := _texture(node, recording)):
        return {}
    index = "rgba".index(output) if output in _CHANNELS else 0
    is_encoded = output != "a" and _value(node, "sourceColorSpace") == "sRGB"
    levels = decode_srgb(LEVELS) if is_encoded else LEVELS
    curve = levels * _value(node, "scale", [1] * 4)[index] + _value(node, "bias", [0] * 4)[index]
    opacity = {"texture": texture, "channel": _CHANNELS.get(output, "grey"), "curve": curve_bytes(curve).hex()}
    return {"opacity": opacity | {"cutoff": _value(shader, "opacityThreshold") or None}}


def _texture(node: Any, recording: Recording) -> Json | None:
    if not (file := node and _value(node, "file")):
        return None
    transform = np.eye(3)
    source, _ = _upstream(node, "st")
    for _ in range(_MOST_TRANSFORMS):
        if source and source.GetShaderId() == "UsdTransform2d":
            transform = transform @ _transform(source)
            source = _upstream(source, "in")[0]
    return {
        "file": texture_of(file.resolvedPath, recording) if file.resolvedPath else file.path,
        "uv_set": _value(source, "varname", "") if source else "",
        "transform": transform[:2].tolist(),
        "wrap": [_WRAPS.get(_value(node, name), "repeat") for name in ("wrapS", "wrapT")],
    }


def _transform(node: Any) -> Any:  # [3, 3]
    angle = np.radians(_value(node, "rotation", 0))
    return uv_transform(_value(node, "translation", (0, 0)), angle, _value(node, "scale", (1, 1)))


def _upstream(shader: Any, name: str) -> tuple[Any, str]:
    """The shader that feeds an input, and the name of its output. None if the input holds a value."""
    for source in _sources(shader, name):
        if UsdShade.Output.IsOutput(source):
            return UsdShade.Shader(source.GetPrim()), source.GetBaseName()
    return None, ""


def _value(shader: Any, name: str, default: Any = None) -> Any:
    values = (source.Get(Usd.TimeCode.EarliestTime()) for source in _sources(shader, name))
    return next((value for value in values if value is not None), default)


def _sources(shader: Any, name: str) -> Any:
    socket = shader.GetInput(name)
    return socket.GetValueProducingAttributes() if socket else ()
