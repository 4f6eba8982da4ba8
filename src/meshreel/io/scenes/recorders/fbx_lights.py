"""FBX lights. The format has no unit for them: an Intensity of 100 is 1 in the program that wrote it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import ufbx
from numpy.typing import NDArray

from .blender_units import strength_of
from .fbx_cameras import aim_keys, aim_targets, aimed
from .fbx_handles import items, kept, lineage, matrix
from .fbx_takes import Take
from .fbx_visibility import Switches
from .recording import LIGHT, Emitter, Json, Recording

_KINDS = {ufbx.LightType.DIRECTIONAL: "sun", ufbx.LightType.AREA: "area"}
# Blender writes this many of its own units as every light's DecayStart.
_BLENDER_DECAY_START = 25
# In metres. Maya's lights fade from here, whatever the file's unit.
_CENTIMETRE = 0.01
# A file omits what equals its writer's default. ufbx does not find those of lights in every file.
_DEFAULT_OUTER_ANGLE = 45.0
_OLD_NAMES = {"HotSpot": "InnerAngle", "Cone angle": "OuterAngle"}


@dataclass(frozen=True, eq=False)
class _Source:
    node: Any
    light: Any
    kind: str
    unit: float  # its strength at an Intensity of 100
    links: dict[str, Any]  # the nodes that it aims at

    @property
    def rest(self) -> dict[str, list[float]]:
        light = self.light
        outer = light.outer_angle or ufbx.find_real(kept(light.props), "OuterAngle", _DEFAULT_OUTER_ANGLE)
        numbers = {"Intensity": 100 * light.intensity, "InnerAngle": light.inner_angle, "OuterAngle": outer}
        return {name: [value] for name, value in numbers.items()} | {"Color": list(light.color)}

    def values(self, properties: Mapping[str, list[float]]) -> Json:
        values = {"colour": properties["Color"], "strength": properties["Intensity"][0] / 100 * self.unit}
        if self.light.type != ufbx.LightType.SPOT:
            return values
        inner, outer = (math.radians(properties[name][0]) / 2 for name in ("InnerAngle", "OuterAngle"))
        return values | {"inner": inner, "outer": max(inner, outer)}


class FbxLights:
    def __init__(self, scene: Any, switches: Switches, recording: Recording) -> None:
        self._switches = switches
        self._recording = recording
        settings = kept(scene.settings)
        from_blender = kept(scene.metadata).exporter == ufbx.Exporter.BLENDER_BINARY
        targets = aim_targets(scene) if len(kept(scene.lights)) else {}
        emitters: dict[object, Emitter] = {}
        for node in items(scene.nodes):
            light = kept(node.light)
            if not (light and light.cast_light and ufbx.find_bool(kept(light.props), "CastLightOnObject", True)):
                continue
            kind = _KINDS.get(light.type, "point")
            unit = _unit(light, kind, settings.unit_meters, from_blender)
            source = _Source(node, light, kind, unit, targets.get(node.element_id, {}))
            values = source.values(source.rest) | {"visible": switches.is_shown(node)}
            traits = {
                "decay": 2 if from_blender else int(light.decay),
                "casts_shadows": ufbx.find_bool(kept(light.props), "CastShadows", from_blender),
                "from_blender": from_blender,
                "groups": [each.name for each in lineage(node).values()],
            }
            if "LookAtProperty" in source.links:
                values["matrix"] = aimed(node, source.links, None, 0)
            else:
                values["matrix"] = _facing(np.array(light.local_direction))
                traits["parent"] = node.typed_id
            emitters[source] = Emitter(node.name, kind, values, traits)
        # Some programs write a grey here into every file, which says nothing of a scene that was never lit.
        if emitters and any(settings.ambient_color):
            emitters[None] = Emitter("Ambient", "ambient", {"colour": list(settings.ambient_color), "strength": 1})
        numbers = recording.add_lights(emitters)
        self._sources = {number: source for source, number in numbers.items() if isinstance(source, _Source)}

    def record(self, take: Take) -> None:
        """Adds the keys of this take's lights to the recording's next clip."""
        for number, source in self._sources.items():
            tracks = {"visible": self._switches.keys(source.node, take)}
            tracks["matrix"] = aim_keys(source.node, source.links, take)
            rest = source.rest
            stated = take.channels.get(source.light.element_id, {})
            keyed = {_OLD_NAMES.get(name, name): own for name, own in stated.items() if name in (*rest, *_OLD_NAMES)}
            for time in take.times if keyed else ():
                now = {name: _evaluated(own, take.start + time, rest[name]) for name, own in keyed.items()}
                for name, value in source.values(rest | now).items():
                    tracks.setdefault(name, []).append((time, value))
            for path, keys in tracks.items():
                for time, value in keys:
                    self._recording.key(number, LIGHT + path, time, value)


def _unit(light: Any, kind: str, metres: float, from_blender: bool) -> float:
    """In Maya and 3ds Max, an intensity of 1 turns a white surface white, up to the distance from which it fades."""
    start = ufbx.find_real(kept(light.props), "DecayStart", 0.0) * metres
    if from_blender:
        return strength_of(kind, 1, start / _BLENDER_DECAY_START or 1)
    return 1 if kind == "sun" else float(np.power(start if start > 0 else _CENTIMETRE, int(light.decay)))


def _facing(direction: NDArray[np.float64]) -> NDArray[np.float64]:  # [3] along an axis -> [4, 4]
    side = np.roll(direction, 1)
    return matrix([side, np.cross(side, direction), -direction, np.zeros(3)])


def _evaluated(curves: list[Any], time: float, rest: list[float]) -> list[float]:
    return [curve.evaluate(time, value) if curve else value for curve, value in zip(curves, rest, strict=False)]
