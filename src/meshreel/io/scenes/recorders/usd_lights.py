"""UsdLux lights, in the units of its schema, where an intensity is a radiance."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pxr import Sdf, UsdGeom, UsdLux

from .blender_units import blackbody
from .recording import Emitter, Json, Recording
from .usd_materials import texture_of
from .usd_stage import light_prims, lineage

_KINDS = {
    "DistantLight": "sun",
    **dict.fromkeys(("SphereLight", "CylinderLight"), "point"),
    **dict.fromkeys(("RectLight", "DiskLight"), "area"),
    **dict.fromkeys(("DomeLight", "DomeLight_1"), "ambient"),
}
_WHITE = 6500  # kelvin


class UsdLights:
    def __init__(self, stage: Any, world: NDArray[np.float64], recording: Recording) -> None:
        self._world = world
        self._metres = UsdGeom.GetStageMetersPerUnit(stage)
        self._traits = {prim: _traits(prim, recording) for prim in light_prims(stage) if prim.GetTypeName() in _KINDS}

    def shining(self, transforms: Any) -> Iterator[tuple[object, Emitter]]:
        for prim, traits in self._traits.items():
            if UsdGeom.Imageable(prim).ComputeVisibility(transforms.GetTime()) == "invisible":
                continue
            try:
                values = self._values(prim, transforms, traits["from_blender"])
            except (TypeError, ValueError):  # an attribute of a wrong type; the reader reports the NaN
                values = {"colour": math.nan, "strength": math.nan}
            is_spot = "outer" in values
            kind = "point" if is_spot else _KINDS[prim.GetTypeName()]
            yield (prim, is_spot), Emitter(prim.GetName(), kind, values, traits)

    def _values(self, prim: Any, transforms: Any, from_blender: bool) -> Json:
        code = transforms.GetTime()
        kind = _KINDS[prim.GetTypeName()]
        power = float(_input(prim, "intensity", code)) * np.exp2(float(_input(prim, "exposure", code)))
        power *= float(_input(prim, "diffuse", code))
        matrix = np.array(transforms.GetLocalToWorldTransform(prim)).T
        values = {"colour": _colour(prim, code, from_blender), "matrix": self._world @ matrix}
        if kind == "ambient":
            return values | {"strength": power}
        if kind == "sun":
            return values | _sun(prim, code, power, from_blender)
        unit = _blender_unit(prim, transforms) if from_blender else 1
        keeps_its_size = from_blender and kind == "point"
        scales = np.ones(3) if keeps_its_size else np.linalg.norm(matrix[:3, :3], axis=0) / unit
        return values | _lamp(prim, code, power, scales, self._metres * unit) | _cone(prim, code, kind)


def _blender_unit(prim: Any, transforms: Any) -> float:
    """In the stage's units. Blender converts to those by scaling a root that it adds, and leaves its lamps alone."""
    *_, root = lineage(prim)
    is_added = root.GetCustomDataByKey("Blender:generated")
    return float(transforms.GetLocalToWorldTransform(root).GetRow3(0).GetLength()) if is_added else 1


def _traits(prim: Any, recording: Recording) -> Json:
    start = prim.GetStage().GetStartTimeCode()
    traits = {
        "from_blender": any(spec.layer.documentation.startswith("Blender v") for spec in prim.GetPrimStack()),
        "groups": [each.GetName() for each in lineage(prim.GetParent())],
        "casts_shadows": _input(prim, "shadow:enable", start) in (True, None),
    }
    file = _input(prim, "texture:file", start)
    if _KINDS[prim.GetTypeName()] == "ambient" and isinstance(file, Sdf.AssetPath) and file.path:
        traits["texture"] = texture_of(file.resolvedPath, recording) if file.resolvedPath else file.path
    return traits


def _input(prim: Any, name: str, code: Any) -> Any:
    """Before USD 21.02, the names had no prefix."""
    attribute, old = prim.GetAttribute(f"inputs:{name}"), prim.GetAttribute(name)
    if old and old.HasAuthoredValue() and not (attribute and attribute.HasAuthoredValue()):
        attribute = old
    value = attribute.Get(code) if attribute else None
    return prim.GetPrimDefinition().GetAttributeFallbackValue(f"inputs:{name}") if value is None else value


def _colour(prim: Any, code: Any, from_blender: bool) -> NDArray[np.float64]:
    colour = np.array(_input(prim, "color", code), np.float64).reshape(3)
    kelvin = _input(prim, "colorTemperature", code)
    if not _input(prim, "enableColorTemperature", code) or kelvin == _WHITE:
        return colour
    if from_blender or not math.isfinite(kelvin):
        return colour * blackbody(kelvin)
    return colour * UsdLux.BlackbodyTemperatureAsRgb(kelvin) / UsdLux.BlackbodyTemperatureAsRgb(_WHITE)


def _sun(prim: Any, code: Any, power: float, from_blender: bool) -> Json:
    radius = np.clip(math.radians(_input(prim, "angle", code)) / 2, 0, math.pi / 2)
    if from_blender:  # it writes a quarter of the strength, and half of the angle
        power *= 4
        radius *= 2
    is_irradiance = _input(prim, "normalize", code) or not radius
    return {"strength": power / math.pi if is_irradiance else power * math.sin(radius) ** 2, "radius": radius}


def _lamp(prim: Any, code: Any, power: float, scales: NDArray[np.float64], metres: float) -> Json:
    """Its intensity is its radiance times the area that it shows. A convex body shows a quarter of its surface."""
    shape = prim.GetTypeName()
    if shape == "RectLight":
        shown = abs(_input(prim, "width", code) * _input(prim, "height", code)) * scales[0] * scales[1]
    elif shape == "DiskLight":
        shown = math.pi * _input(prim, "radius", code) ** 2 * scales[0] * scales[1]
    elif shape == "SphereLight":
        shown = math.pi * _input(prim, "radius", code) ** 2 * scales.prod() ** (2 / 3)
    else:
        width = 2 * _input(prim, "radius", code) * math.sqrt(scales[1] * scales[2])
        shown = math.pi * abs(width * _input(prim, "length", code)) * scales[0] / 4
    if _input(prim, "normalize", code):
        intensity = power if _KINDS[shape] == "area" else power / 4
    else:
        is_point = shape == "SphereLight" and not _input(prim, "radius", code)
        intensity = power if is_point else power * shown
    return {"strength": intensity / math.pi * metres**2, "radius": math.sqrt(shown / math.pi) * metres}


def _cone(prim: Any, code: Any, kind: str) -> Json:
    """None is needed where it cuts nothing off."""
    degrees = _input(prim, "shaping:cone:angle", code)
    if degrees is None or degrees >= (90 if kind == "area" else 180):
        return {}
    outer = math.radians(degrees)
    return {"outer": outer, "inner": outer * (1 - (_input(prim, "shaping:cone:softness", code) or 0))}
