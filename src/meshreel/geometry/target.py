"""Where a kernel puts a frame's colour: as 8 bits of sRGB, or as the linear, premultiplied floats of a `Frame`."""

from typing import Any

import numpy as np
import warp as wp
from numpy.typing import NDArray

from meshreel.geometry import filters
from meshreel.geometry.kernels import empty, struct, upload
from meshreel.scene.frame import TOE_END, TOE_SLOPE
from meshreel.scene.shading import SRGB_OFFSET, SRGB_POWER

# base ** SRGB_POWER is base ** 2 times this polynomial of its root, to a part in 100,000, at a fraction of pow's cost.
_TERMS = 8
_BASES = np.linspace(0.09, 1, 1000)
_COEFFICIENTS = np.polyfit(np.sqrt(_BASES), _BASES ** (SRGB_POWER - 2), _TERMS - 1)
_REST = wp.constant(wp.types.vector(_TERMS, float)(*_COEFFICIENTS.round(7)))


@wp.struct
class Target:
    """One of the two arrays is empty."""

    pixels: wp.array3d[wp.uint8]
    linear: wp.array3d[float]
    shape: wp.vec3i  # H, W, and 3 or 4


def new_target(shape: tuple[int, int, int], device: str, *, is_float: bool = False) -> Any:
    if is_float:
        return struct(Target, linear=empty(shape, wp.float32, device), shape=wp.vec3i(shape))
    return struct(Target, pixels=empty(shape, wp.uint8, device), shape=wp.vec3i(shape))


def upload_target(colour: NDArray[Any], device: str) -> Any:
    if colour.dtype == np.float32:
        return struct(Target, linear=upload(colour, wp.float32, device), shape=wp.vec3i(colour.shape))
    return struct(Target, pixels=upload(colour, wp.uint8, device), shape=wp.vec3i(colour.shape))


def read_target(target: Any) -> NDArray[Any]:
    return (target.linear if target.pixels is None else target.pixels).numpy()


@wp.func
def _srgb_power(base: float) -> float:
    root = wp.sqrt(base)
    rest = float(0.0)
    for index in range(_TERMS):
        rest = rest * root + _REST[index]
    return wp.min(base * base * rest, 1.0)


@wp.func
def store(target: Target, x: int, y: int, colour: wp.vec4) -> None:
    """`colour` is sRGB, with straight alpha."""
    if target.pixels.shape[0] > 0:
        filters.store(target.pixels, x, y, colour)
        return
    alpha = 1.0
    if target.shape[2] == 4:
        alpha = wp.clamp(colour[3], 0.0, 1.0)
        target.linear[y, x, 3] = alpha
    for channel in range(3):
        value = wp.clamp(colour[channel], 0.0, 1.0)
        light = value / TOE_SLOPE
        if light > TOE_END:
            light = _srgb_power((value + SRGB_OFFSET) / (1.0 + SRGB_OFFSET))
        target.linear[y, x, channel] = alpha * light


@wp.func
def load(target: Target, x: int, y: int) -> wp.vec4:
    """What `store` was given."""
    colour = wp.vec4(1.0)
    if target.pixels.shape[0] > 0:
        for channel in range(target.shape[2]):
            colour[channel] = float(target.pixels[y, x, channel]) / 255.0
        return colour
    if target.shape[2] == 4:
        colour[3] = target.linear[y, x, 3]
    for channel in range(3):
        light = target.linear[y, x, channel] / wp.max(colour[3], 1e-6)
        curve = (1.0 + SRGB_OFFSET) * wp.pow(wp.max(light, TOE_END), 1.0 / SRGB_POWER) - SRGB_OFFSET
        colour[channel] = wp.min(TOE_SLOPE * light, curve)
    return colour
