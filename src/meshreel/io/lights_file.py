"""Lights as JSON, for a look's header."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from meshreel.config import limits
from meshreel.scene.lights import Light, Lights, Vector
from meshreel.scene.shading import Response, Shading


def build_lights(header: Mapping[str, Any]) -> Shading:
    """From what `dataclasses.asdict` made of them."""
    x, y, z = map(_vector, header["gradient"])
    reach, level, _ = _vector([header["reach"], header["level"], 0])
    return Shading(
        **vars(_lights(header)),
        **{name: _vector(header[name]) for name in ("fill", "distance", "direct_gain", "ambient_gain")},  # type: ignore[arg-type]
        gradient=(x, y, z),
        reach=reach,
        level=level,
        from_file=_lights(header["from_file"]),
        responses={name: _response(entry) for name, entry in dict(header["responses"]).items()},
    )


def _lights(entry: Mapping[str, Any]) -> Lights:
    if len(entry["direct"]) > limits.LIGHTS:
        raise ValueError("it has too many lights")
    return Lights(tuple(map(_light, entry["direct"])), _vector(entry["ambient"]))


def _response(entry: Mapping[str, Any]) -> Response:
    amount, hardness, roughness = _vector([entry["amount"], entry["hardness"], entry["roughness"]])
    return Response(amount, hardness, _vector(entry["specular"]), roughness)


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
