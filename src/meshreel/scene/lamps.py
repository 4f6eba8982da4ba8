"""A file's lights as the nodes of a rig carry them, and what they give at any time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from meshreel.scene.arrays import Floats
from meshreel.scene.lights import Light, Lights, Vector
from meshreel.scene.rig import Rig

# Far above any real light, and far enough below float32's end for sums of them.
BRIGHTEST = 1e12
# How many vertices stand for the scene, where a lamp's distance from it is needed.
SAMPLED_VERTICES = 256


@dataclass(frozen=True, eq=False)
class Lamp:
    """Any of a file's lights. It shines along its node's -Z."""

    node: int
    kind: Literal["sun", "point", "area", "ambient"]
    # Tracks may replace them: colour and strength, and perhaps a radius, and a cone's inner and outer angles.
    parameters: Mapping[str, ArrayLike]
    gain: float | Floats = 1.0  # takes colour times strength to the units of a `Light`
    decay: int = 2  # the power of the distance by which it fades in the program that made it
    casts_shadows: bool = True
    from_blender: bool = False
    groups: Sequence[str] = ()  # names of parents and collections that the rig does not hold

    @property
    def label(self) -> str:
        return "spot" if "outer" in self.parameters else self.kind


class RiggedLights:
    """A `LightPath`."""

    def __init__(self, rig: Rig, lamps: Sequence[Lamp]) -> None:
        self._rig = rig
        self._lamps = lamps
        self._vertices = np.zeros((1, 3))
        if rig.meshes and any(lamp.decay != 2 for lamp in lamps):
            vertices = rig.pose(0)[0]
            self._vertices = vertices[:: len(vertices) // SAMPLED_VERTICES + 1].copy()

    def __call__(self, time: float) -> Lights:
        to_world = self._rig.world_matrices(time)
        visible = self._rig.visibility(time)
        direct = []
        ambient = np.zeros(3)
        for lamp in self._lamps:
            value = {name: self._rig.value((lamp.node, name), rest, time) for name, rest in lamp.parameters.items()}
            colour = value["colour"] * value["strength"] * lamp.gain if visible[lamp.node] else np.zeros(3)
            if lamp.kind == "ambient":
                ambient += colour.clip(0)
                continue
            position = to_world[lamp.node, :3, 3]
            if lamp.kind != "sun" and lamp.decay != 2:
                # With the inverse square law, it is then as bright as it was at the scene's median distance.
                colour = colour * np.median(np.linalg.norm(self._vertices - position, axis=1)) ** (2 - lamp.decay)
            axes = to_world[lamp.node, :3, :3]
            scales = np.linalg.norm(axes, axis=0)
            has_axis = scales[2] > 0
            if not has_axis and (lamp.kind != "point" or "outer" in value):
                colour = np.zeros(3)
            direct.append(
                Light(
                    kind=lamp.kind,
                    colour=_vector(colour.clip(0, BRIGHTEST)),
                    position=Light.position if lamp.kind == "sun" else _vector(position),
                    direction=_vector(-axes[:, 2] / scales[2]) if has_axis else Light.direction,
                    radius=_radius(lamp, value),
                    cone=_cone(lamp, value, scales) if "outer" in value else None,
                    casts_shadows=lamp.casts_shadows,
                )
            )
        return Lights(tuple(direct), _vector(ambient.clip(0, BRIGHTEST)))


def _radius(lamp: Lamp, value: Mapping[str, Floats]) -> float:
    radius = max(0.0, value["radius"].item()) if "radius" in value else 0.0
    return min(radius, math.pi / 2) if lamp.kind == "sun" else radius


def _cone(lamp: Lamp, value: Mapping[str, Floats], scales: Floats) -> tuple[float, float]:
    outer = min(max(value["outer"].item(), 0.0), math.pi)
    inner = min(max(value["inner"].item(), 0.0), outer)
    if not (lamp.from_blender and outer):
        return inner, outer
    # Blender's exporters take the blend for a share of the angle. Its renderers take it for a share of 1 - cosine,
    # and stretch the cone with its object.
    inner = math.acos(1 - inner / outer * (1 - math.cos(outer)))
    width = math.sqrt(scales[0] * scales[1])
    inner, outer = (math.atan2(width * math.sin(angle), scales[2] * math.cos(angle)) for angle in (inner, outer))
    return inner, outer


def _vector(values: Floats) -> Vector:
    x, y, z = values.tolist()
    return x, y, z
