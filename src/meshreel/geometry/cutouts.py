"""The alpha test that cuts leaves and hair out of their cards, for the rasteriser and for rays."""

from functools import lru_cache
from typing import Any

import numpy as np
import warp as wp

from meshreel.geometry.kernels import struct, upload
from meshreel.scene.arrays import Bools
from meshreel.scene.cutouts import WRAPS, list_cutouts, pack_alphas
from meshreel.scene.scene import SceneObject

CLAMP, MIRROR, CLIP = (WRAPS.index(name) for name in ("clamp", "mirror", "clip"))


@wp.struct
class _Picture:
    first: int  # among the texels
    size: wp.vec2i
    wrap: wp.vec2i
    cutoff: float  # of 255


@wp.struct
class Cutouts:
    """All are empty for a mesh that has none."""

    texels: wp.array[wp.uint8]
    pictures: wp.array[_Picture]
    face_pictures: wp.array[int]  # [F], or -1
    uvs: wp.array2d[wp.vec2]  # [F, 3]


def cut_faces(objects: tuple[SceneObject, ...]) -> Bools:  # [F]
    return list_cutouts(objects)[1] >= 0


@lru_cache(8)
def bind_cutouts(objects: tuple[SceneObject, ...], device: str) -> Any:
    if not any(o.has_cutouts for o in objects):
        return Cutouts()
    cutouts, face_pictures = list_cutouts(objects)
    texels, rows = pack_alphas(cutouts)
    pictures = [
        struct(_Picture, first=row[0], size=wp.vec2i(row[1:3]), wrap=wp.vec2i(row[3:]), cutoff=255 * cutout.cutoff)
        for cutout, row in zip(cutouts, rows, strict=True)
    ]
    return struct(
        Cutouts,
        texels=upload(texels, wp.uint8, device),
        pictures=wp.array(pictures, _Picture, device=device),
        face_pictures=upload(face_pictures, wp.int32, device),
        uvs=upload(np.concatenate([o.cutout_uvs for o in objects]), wp.vec2, device),
    )


@wp.func
def is_cut(cutouts: Cutouts, face: int) -> bool:
    """Whether any of the face may be missing."""
    if face >= cutouts.face_pictures.shape[0]:
        return False
    return cutouts.face_pictures[face] >= 0


@wp.func
def _wrapped(index: int, count: int, wrap: int) -> int:
    """-1 where there is no texel."""
    if index >= 0 and index < count:
        return index
    if wrap == CLAMP:
        return wp.clamp(index, 0, count - 1)
    if wrap == CLIP:
        return -1
    twice = (index % (2 * count) + 2 * count) % (2 * count)
    if wrap == MIRROR:
        return wp.min(twice, 2 * count - 1 - twice)
    return twice % count


@wp.func
def is_solid(cutouts: Cutouts, face: int, weights: wp.vec3) -> bool:
    """Of a face that `is_cut`. There are no mip levels, in which thin leaves would fade below the cutoff."""
    picture = cutouts.pictures[cutouts.face_pictures[face]]
    uv = weights[0] * cutouts.uvs[face, 0] + weights[1] * cutouts.uvs[face, 1] + weights[2] * cutouts.uvs[face, 2]
    x = wp.clamp(uv[0] * float(picture.size[0]) - 0.5, -1e9, 1e9)
    y = wp.clamp(uv[1] * float(picture.size[1]) - 0.5, -1e9, 1e9)
    left = wp.floor(x)
    top = wp.floor(y)
    taps = wp.vec4(0.0)
    for corner in range(4):
        column = _wrapped(int(left) + corner % 2, picture.size[0], picture.wrap[0])
        row = _wrapped(int(top) + corner // 2, picture.size[1], picture.wrap[1])
        if column >= 0 and row >= 0:
            taps[corner] = float(cutouts.texels[picture.first + row * picture.size[0] + column])
    upper = taps[0] + (x - left) * (taps[1] - taps[0])
    lower = taps[2] + (x - left) * (taps[3] - taps[2])
    return upper + (y - top) * (lower - upper) >= picture.cutoff
