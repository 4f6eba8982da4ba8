"""How a shot is lit: the lights, the sky around them, and how each material answers. Colours are linear."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from meshreel.scene.arrays import Ints
from meshreel.scene.lights import BLACK, Light, Lights, Vector
from meshreel.scene.scene import SceneObject

WHITE: Vector = (1.0, 1.0, 1.0)
# sRGB is a pure power of light once this offset is added, so light can multiply a colour without decoding it.
SRGB_OFFSET, SRGB_POWER = 0.055, 2.4


@dataclass(frozen=True)
class Response:
    amount: float = 1.0  # 0 for a surface that is painted flat, or that glows
    hardness: float = 1.0  # n.l is multiplied by this and capped at 1, which makes cel shading
    specular: Vector = BLACK
    roughness: float = 0.4


@dataclass(frozen=True)
class Shading(Lights):
    """light = fill + ambient * openness + gradient . bent normal + the direct lights. Its own lights stand still."""

    fill: Vector = BLACK  # bounced light, which nothing occludes
    gradient: tuple[Vector, Vector, Vector] = (BLACK, BLACK, BLACK)  # of the ambient, along X, Y and Z
    reach: float = 1.0  # of ambient occlusion, in metres
    level: float = 1.0  # the light of a surface whose response has no amount
    distance: Vector = WHITE  # multiplies the background
    # The scene's own lights, which may move, are added at these gains.
    direct_gain: Vector = BLACK
    ambient_gain: Vector = BLACK
    from_file: Lights = Lights()  # what they were when these gains were found, for a scene that has none
    responses: Mapping[str, Response] = field(default_factory=dict)  # by `material_groups`' names

    @property
    def is_flat(self) -> bool:
        return replace(self, from_file=Lights()) == FLAT

    def with_scene(self, own: Lights | None) -> Lights:
        own = own or self.from_file
        scaled = tuple(tinted(light, self.direct_gain) for light in own.direct) if any(self.direct_gain) else ()
        return Lights(self.direct + scaled, vector(np.multiply(own.ambient, self.ambient_gain) + self.ambient))


FLAT = Shading(fill=WHITE)


def vector(values: ArrayLike) -> Vector:
    x, y, z = np.broadcast_to(values, 3).tolist()
    return float(x), float(y), float(z)


def tinted(light: Light, gain: ArrayLike) -> Light:
    return replace(light, colour=vector(np.asarray(gain, float) * light.colour))


def material_groups(objects: Sequence[SceneObject]) -> tuple[list[str], Ints]:
    """The names of the materials, or of objects without one, and each face's [F] number among them."""
    numbers: dict[str, int] = {}
    parts = []
    for o in objects:
        names = [material.name or o.name for material in o.materials] or [o.name]
        own = np.array([numbers.setdefault(name, len(numbers)) for name in names])
        parts.append(own[np.zeros(len(o.faces), int) if o.face_materials is None else o.face_materials])
    return list(numbers), np.concatenate(parts)
