"""KHR_lights_punctual."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from meshreel.io.scenes.gltf.document import Document, Json
from meshreel.io.scenes.gltf.schema import LIGHT, check_types
from meshreel.io.scenes.lamps import are_finite, report_damaged
from meshreel.io.scenes.recorders.blender_units import strength_of
from meshreel.scene.lamps import Lamp
from meshreel.scene.names import distinct
from meshreel.scene.tracks import Track

EXTENSION = "KHR_lights_punctual"
LUMENS_PER_WATT = 683
# What Blender's lighting modes (Standard, Unitless, Raw) write for a sun of 1 W/m2 and for a lamp of 1 W.
# The first gives the specification's lux and candela.
_BLENDER_MODES: tuple[dict[str, float], ...] = (
    {"sun": LUMENS_PER_WATT, "point": LUMENS_PER_WATT / (4 * math.pi)},
    {"sun": 1, "point": 1 / (4 * math.pi)},
    {"sun": 1, "point": 1},
)


def light_index(node: Json) -> Any:
    extension = node.get("extensions", {}).get(EXTENSION)
    return extension.get("light") if isinstance(extension, dict) else None


def read_lamps(document: Document, present: Mapping[int, Json]) -> dict[str, Lamp]:
    """`present` has the scene's nodes, by their numbers in the rig."""
    from_blender = "Blender I/O" in str(document.json["asset"].get("generator"))
    names, lamps, damaged = [], [], []
    for number, node in present.items():
        if (index := light_index(node)) is None:
            continue
        try:
            light = _light(document, index)
            lamps.append(_lamp(light, number, from_blender))
            names.append(str(node.get("name") or light.get("name") or "Light"))
        except (ValueError, LookupError, OverflowError):
            damaged.append(str(node.get("name") or "Light"))
    report_damaged(damaged)
    mode = max(_BLENDER_MODES, key=lambda mode: _fit(lamps, mode)) if from_blender else _BLENDER_MODES[0]
    lamps = [replace(lamp, gain=strength_of(lamp.kind, 1, 1) / mode[lamp.kind]) for lamp in lamps]
    return dict(zip(distinct(names), lamps, strict=True))


def mended(lamp: Lamp, tracks: Mapping[str, Track]) -> dict[str, Track]:
    """Blender converts a light's own values, but its keys only in part.

    The light's own values are those of some frame, so keys are known by which of them they hold.
    """
    result = dict(tracks)
    if lamp.from_blender and "strength" in tracks:
        result["strength"] = _blender_strength(lamp, tracks["strength"])
    if lamp.from_blender and (inner := _blender_inner(lamp, tracks.get("inner"), tracks.get("outer"))):
        result["inner"] = inner
    return result


def _blender_strength(lamp: Lamp, track: Track) -> Track:
    """A sun's keys stay in W/m2, and a lamp's are not divided by 4 pi."""
    per_watt = strength_of(lamp.kind, 1, 1) / np.asarray(lamp.gain).max()
    factor = per_watt / LUMENS_PER_WATT if lamp.kind == "point" and per_watt > 2 else per_watt
    converted = replace(track, values=track.values * factor)
    stated = np.asarray(lamp.parameters["strength"]).max()
    return track if _holds(track, stated) and not _holds(converted, stated) else converted


def _blender_inner(lamp: Lamp, inner: Track | None, outer: Track | None) -> Track | None:
    """The inner angle's keys are the spot's blend, and there are none if only its size changes."""
    keyed = inner or outer
    if not keyed or not (widest := np.asarray(lamp.parameters["outer"]).max()):
        return None
    blend = 1 - np.asarray(lamp.parameters["inner"]).max() / widest
    if inner and not _holds(inner, blend):
        return inner
    sizes = np.array([outer(time) if outer else [widest] for time in keyed.times])
    interpolation = "STEP" if keyed.interpolation == "STEP" else "LINEAR"
    return Track(keyed.times, sizes * (1 - (inner.keys if inner else blend)), interpolation)


def _holds(track: Track, value: float) -> bool:
    return bool(np.isclose(track.keys, value, 1e-5, 1e-7).any())


def _light(document: Document, index: object) -> Json:
    extensions = document.json.get("extensions", {})
    check_types(extensions, {EXTENSION: {}})
    lights = extensions[EXTENSION]["lights"]
    if not isinstance(lights, list) or type(index) is not int or index < 0:
        raise ValueError("no such light")
    check_types(lights[index], LIGHT)
    return dict(lights[index])


def _lamp(light: Json, node: int, from_blender: bool) -> Lamp:
    if light["type"] not in ("directional", "point", "spot"):
        raise ValueError("an unknown type of light")
    red, green, blue = light.get("color", (1, 1, 1))[:3]
    parameters = {"colour": (red, green, blue), "strength": light.get("intensity", 1)}
    if light["type"] == "spot":
        spot = light.get("spot", {})
        parameters |= {"inner": spot.get("innerConeAngle", 0), "outer": spot.get("outerConeAngle", math.pi / 4)}
    if not are_finite(parameters.values()):
        raise ValueError("NaN or infinity")
    return Lamp(node, "sun" if light["type"] == "directional" else "point", parameters, from_blender=from_blender)


def _fit(lamps: list[Lamp], mode: Mapping[str, float]) -> int:
    """The file does not name its mode. But Blender keeps watts in float32 and writes float64, so only the right
    mode gives watts that float32 holds exactly."""
    watts = np.array([np.asarray(lamp.parameters["strength"]).max() / mode[lamp.kind] for lamp in lamps])
    return int(np.isclose(watts, watts.astype(np.float32), rtol=1e-13, atol=0).sum())
