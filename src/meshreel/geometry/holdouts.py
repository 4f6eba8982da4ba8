"""Holdouts and shadow catchers hide what is behind them, and then count as background."""

from functools import lru_cache
from typing import Any

import numpy as np
import warp as wp

from meshreel.geometry.kernels import Array, Image, kernel, launch, upload
from meshreel.geometry.rasteriser import EMPTY, SUPERSAMPLING, Raster, face_of, follower_of, sample_at_depth
from meshreel.geometry.target import Target
from meshreel.scene.scene import SceneObject
from meshreel.scene.shading import SRGB_POWER

HOLDOUT, CATCHER = 1, 2
# A sample of a shadow catcher has infinite depth, and this less its drawn face in place of a face.
FIRST_CATCHER = -3


def hold_out(raster: Any, objects: tuple[SceneObject, ...], samples: Array) -> None:
    if (roles := _roles(objects, str(samples.device))) is not None:
        launch(_hold_out, samples.shape, samples.device, raster, roles, samples)


@lru_cache(8)
def _roles(objects: tuple[SceneObject, ...], device: str) -> Array | None:  # [F]
    roles = np.array([CATCHER if o.is_shadow_catcher else HOLDOUT if o.is_holdout else 0 for o in objects], np.int32)
    return upload(np.repeat(roles, [len(o.faces) for o in objects]), wp.int32, device) if roles.any() else None


@kernel
def _hold_out(raster: Raster, roles: wp.array[int], samples: wp.array2d[wp.int64]) -> None:
    y, x = wp.tid()
    face = face_of(samples[y, x])
    if face < 0:
        return
    own = face
    if follower_of(raster, face) >= 0:
        own = raster.followers[follower_of(raster, face)].first_face
    if roles[own] == HOLDOUT:
        samples[y, x] = EMPTY
    elif roles[own] == CATCHER:
        samples[y, x] = sample_at_depth(wp.inf, FIRST_CATCHER - face)


@wp.func
def _is_catcher(raster: Raster, column: int, row: int) -> bool:
    return face_of(raster.samples[row, column]) <= FIRST_CATCHER


@wp.func
def _darkening(raster: Raster, shadow: Image, x: int, y: int) -> float:
    """Beside a surface it comes from the neighbours, since a pixel has the light of its first sample."""
    if _is_catcher(raster, SUPERSAMPLING * x, SUPERSAMPLING * y):
        return shadow[y, x][1]
    if face_of(raster.samples[SUPERSAMPLING * y, SUPERSAMPLING * x]) < 0:
        return 0.0
    total = wp.vec2(0.0, 1e-9)
    for row in range(wp.max(y - 1, 0), wp.min(y + 2, shadow.shape[0])):
        for column in range(wp.max(x - 1, 0), wp.min(x + 2, shadow.shape[1])):
            if _is_catcher(raster, SUPERSAMPLING * column, SUPERSAMPLING * row):
                total += wp.vec2(shadow[row, column][1], 1.0)
    return total[0] / total[1]


@wp.func
def over_caught_shadow(raster: Raster, shadow: Image, target: Target, x: int, y: int, alpha: float) -> float:
    """A pixel's alpha with black behind it, as opaque as darkens the background to the shadow of a `Lighting`."""
    if shadow.shape[0] == 0 or alpha >= 1.0:
        return alpha
    kept = wp.max(1.0 - _darkening(raster, shadow, x, y), 0.0)
    if target.pixels.shape[0] > 0 or target.shape[2] == 3:  # it is laid over an encoded picture
        kept = wp.pow(kept, 1.0 / SRGB_POWER)
    return 1.0 - (1.0 - alpha) * kept
