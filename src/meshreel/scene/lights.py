"""The lights at one instant.

Colours are linear RGB, scaled so that a white, matte surface that faces a light has that colour. For a lamp, the
surface stands one metre away. That is irradiance over pi.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

type Vector = tuple[float, float, float]
BLACK: Vector = (0.0, 0.0, 0.0)


@dataclass(frozen=True, kw_only=True)
class Light:
    # A "point" may be a spot. An "area" is a disc that shines from one side.
    kind: Literal["sun", "point", "area"]
    colour: Vector
    position: Vector = BLACK  # not for a sun
    direction: Vector = (0.0, -1.0, 0.0)  # of unit length, the way in which it shines
    radius: float = 0.0  # in metres, or for a sun in radians
    cone: tuple[float, float] | None = None  # a spot fades out between these angles from its axis, in radians
    casts_shadows: bool = True


@dataclass(frozen=True)
class Lights:
    direct: tuple[Light, ...] = ()
    ambient: Vector = BLACK  # the same from every direction


# A file's lights keep their order and their number over time. One that is switched off is black.
LightPath = Callable[[float], Lights]
