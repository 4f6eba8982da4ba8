"""Mip-mapped 8-bit pictures. Each level has a border of one texel, so that a look-up neither wraps nor clamps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import warp as wp
from numpy.typing import NDArray
from PIL import Image as Pillow

from meshreel.geometry.kernels import struct, upload

_LOW_BYTES = wp.constant(wp.uint64(0x00FF00FF00FF00FF))
_HALVES = wp.constant(wp.uint64(0x0080008000800080))
# The share of the way from one level to the next over which they are blended.
_BLEND = 0.3


@wp.struct
class Pyramids:
    texels: wp.array[wp.uint32]
    levels: wp.array2d[wp.vec3i]  # [pictures, levels]: the first texel, and the width and height within the border


def upload_pyramids(pictures: Sequence[NDArray[np.uint8]], device: str, wraps: tuple[bool, bool]) -> Any:
    """The pictures have one size. `wraps` says whether they repeat across, and down."""
    across, down = ("wrap" if wrap else "edge" for wrap in wraps)
    texels = []
    levels = []
    count = 0
    for pixels in pictures:
        image = Pillow.fromarray(pixels).convert("RGBX")
        for _ in range((max(image.size) - 1).bit_length() + 1):
            words = np.frombuffer(image.tobytes(), np.uint32).reshape(image.size[::-1])
            bordered = np.pad(np.pad(words, ((0, 0), (1, 1)), across), ((1, 1), (0, 0)), down)  # type: ignore[call-overload]
            texels.append(bordered.ravel())
            levels.append((count, *image.size))
            count += bordered.size
            image = image.resize((-(-image.width // 2), -(-image.height // 2)), Pillow.Resampling.BOX)
    return struct(
        Pyramids,
        texels=upload(np.concatenate(texels), wp.uint32, device),
        levels=upload(np.array(levels, np.int32).reshape(len(pictures), -1, 3), wp.vec3i, device),
    )


@wp.func
def _spread(texel: wp.uint32) -> wp.uint64:
    """Red, blue, green and alpha, each in the low half of 16 bits. One multiplication then weights all four."""
    wide = wp.uint64(texel)
    return (wide | (wide << wp.uint64(24))) & _LOW_BYTES


@wp.func
def _mix(first: wp.uint64, second: wp.uint64, share: int) -> wp.uint64:
    """`share` is in 256ths."""
    return ((first * wp.uint64(256 - share) + second * wp.uint64(share) + _HALVES) >> wp.uint64(8)) & _LOW_BYTES


@wp.func
def _bilinear(texels: wp.array[wp.uint32], level: wp.vec3i, uv: wp.vec2) -> wp.uint64:
    x = int(uv[0] * float(256 * level[1]) + 128.5)
    y = int(uv[1] * float(256 * level[2]) + 128.5)
    above = level[0] + (y >> 8) * (level[1] + 2) + (x >> 8)
    below = above + level[1] + 2
    upper = _mix(_spread(texels[above]), _spread(texels[above + 1]), x & 255)
    lower = _mix(_spread(texels[below]), _spread(texels[below + 1]), x & 255)
    return _mix(upper, lower, y & 255)


@wp.func
def packed_sample(pyramids: Pyramids, picture: int, uv: wp.vec2, level: float) -> wp.uint64:
    """`uv` must lie within 0..1. Up to 256 samples may be added before they are unpacked.

    Two levels are blended only midway between them, which spares most samples the second look-up.
    """
    within = wp.clamp(level + 0.5 - 0.5 * _BLEND, 0.0, float(pyramids.levels.shape[1] - 1))
    finer = int(within)
    share = int(256.0 * (1.0 - (float(finer + 1) - within) / _BLEND))
    colour = _bilinear(pyramids.texels, pyramids.levels[picture, finer], uv)
    if share > 0:
        colour = _mix(colour, _bilinear(pyramids.texels, pyramids.levels[picture, finer + 1], uv), share)
    return colour


@wp.func
def unpacked(total: wp.uint64, weight: float) -> wp.vec4:
    """RGBA in 0..1, times `weight`."""
    red = float(wp.uint16(total))
    blue = float(wp.uint16(total >> wp.uint64(16)))
    green = float(wp.uint16(total >> wp.uint64(32)))
    return wp.vec4(red, green, blue, float(wp.uint16(total >> wp.uint64(48)))) * (weight * (1.0 / 255.0))
