"""Colours, opacities and texture transforms as recordings hold them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .recording import Json

# The values of an 8-bit channel.
LEVELS = np.linspace(0, 1, 256)


def decode_srgb(encoded: ArrayLike) -> NDArray[Any]:
    values = np.asarray(encoded, np.float32).clip(0, 1)
    return np.where(values < 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


def under_vertex_colours(materials: Sequence[Json], colours: NDArray[Any] | None) -> list[Json]:
    """For formats that do not say when they show: they take the place of a plain grey, such as a default material's."""
    is_painted = colours is not None and (colours < 0.99).any()
    return [
        material | {"colour": [1] * 4, "uses_vertex_colours": True} if is_painted and _is_grey(material) else material
        for material in materials
    ]


def _is_grey(material: Json) -> bool:
    return "texture" not in material and np.ptp(material.get("colour", [1])[:3]) <= 0.01


def uv_transform(offset: ArrayLike, angle: float, scale: ArrayLike) -> NDArray[np.float64]:  # [3, 3]
    """Scales, turns from u towards v by `angle` in radians, and then moves."""
    sin, cos = np.sin(angle), np.cos(angle)
    linear = np.array([[cos, -sin], [sin, cos]]) * np.array(scale)
    return np.vstack([np.c_[linear, np.array(offset)], [0, 0, 1]])


def curve_bytes(opacities: ArrayLike) -> bytes:  # [256], one for each of the `LEVELS`
    return bytes((255 * np.nan_to_num(opacities).clip(0, 1)).round().astype(np.uint8))
