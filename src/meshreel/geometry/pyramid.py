"""Mip-mapped 8-bit pictures. Each level has a border of one texel, so that a look-up neither wraps nor clamps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import warp as wp
from numpy.typing import NDArray
from PIL import Image as Pillow

from meshreel.geometry.kernels import struct, upload


@wp.struct
class Pyramids:
    texels: wp.array[wp.vec4ub]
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
        texels=upload(np.concatenate(texels).view(np.uint8).reshape(-1, 4), wp.vec4ub, device),
        levels=upload(np.array(levels, np.int32).reshape(len(pictures), -1, 3), wp.vec3i, device),
    )


@wp.func
def _bilinear(texels: wp.array[wp.vec4ub], level: wp.vec3i, uv: wp.vec2) -> wp.vec4:
    x = uv[0] * float(level[1]) + 0.5
    y = uv[1] * float(level[2]) + 0.5
    left = int(x)
    top = int(y)
    above = level[0] + top * (level[1] + 2) + left
    below = above + level[1] + 2
    upper = wp.lerp(wp.vec4(texels[above]), wp.vec4(texels[above + 1]), x - float(left))
    lower = wp.lerp(wp.vec4(texels[below]), wp.vec4(texels[below + 1]), x - float(left))
    return wp.lerp(upper, lower, y - float(top))


@wp.func
def trilinear(pyramids: Pyramids, picture: int, uv: wp.vec2, level: float) -> wp.vec4:
    """Opaque RGBA in 0..1. `uv` must lie within 0..1."""
    within = wp.clamp(level, 0.0, float(pyramids.levels.shape[1] - 1))
    finer = int(within)
    colour = _bilinear(pyramids.texels, pyramids.levels[picture, finer], uv)
    if within > float(finer):
        coarser = _bilinear(pyramids.texels, pyramids.levels[picture, finer + 1], uv)
        colour = wp.lerp(colour, coarser, within - float(finer))
    return colour * (1.0 / 255.0)
