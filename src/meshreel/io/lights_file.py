"""Lights as JSON, for a look's header."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from meshreel.config import limits
from meshreel.scene.lights import Light, Lights, Vector


def build_lights(header: Mapping[str, Any]) -> Lights:
    """From what `dataclasses.asdict` made of them."""
    if len(header["direct"]) > limits.LIGHTS:
        raise ValueError("it has too many lights")
    return Lights(tuple(map(_light, header["direct"])), _vector(header["ambient"]))


def _light(entry: Mapping[str, Any]) -> Light:
    if entry["kind"] not in ("sun", "point", "area"):
        raise ValueError("a light is of no known kind")
    inner, outer, radius = _vector([*(entry["cone"] or (0, 0)), entry["radius"]])
    return Light(
        kind=entry["kind"],
        colour=_vector(entry["colour"]),
        position=_vector(entry["position"]),
        direction=_vector(entry["direction"]),
        radius=radius,
        cone=(inner, outer) if entry["cone"] else None,
        casts_shadows=bool(entry["casts_shadows"]),
    )


def _vector(values: Iterable[Any]) -> Vector:
    x, y, z = map(float, values)
    if not math.isfinite(x + y + z):
        raise ValueError("a light holds NaN or infinity")
    return x, y, z
