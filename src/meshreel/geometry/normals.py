"""Smooth normals."""

import math

import warp as wp

from meshreel.geometry.gbuffer import GBuffer, side_seen
from meshreel.geometry.kernels import Array, empty, kernel, launch, ramp, rgb
from meshreel.geometry.rasteriser import Raster

# A corner turns from smooth to flat within this angle of the crease's. A sharp limit would flicker.
CREASE, BLEND = math.radians(36), math.radians(4)


def corner_normals(gbuffer: GBuffer, crease: float = CREASE) -> Array:  # [F, 3] of vec3, in camera space
    """They face the camera, and are flat where they would stray from their face's by more than `crease`."""
    cosines = wp.vec2(math.cos(min(crease + BLEND, math.pi)), math.cos(max(crease - BLEND, 0)))
    raster, device = gbuffer.raster, gbuffer.device
    sums = wp.zeros(len(raster.positions), wp.vec3, device=device)
    normals = empty((len(raster.faces), 3), wp.vec3, device)
    launch(_sum_normals, len(raster.faces), device, raster, sums)
    launch(_pick_normals, len(raster.faces), device, raster, sums, cosines, normals)
    return normals


@wp.func
def smooth_normal(normals: wp.array2d[wp.vec3], face: int, weights: wp.vec3) -> wp.vec3:
    return wp.normalize(weights[0] * normals[face, 0] + weights[1] * normals[face, 1] + weights[2] * normals[face, 2])


@kernel
def _sum_normals(raster: Raster, sums: wp.array[wp.vec3]) -> None:
    face = wp.tid()
    for corner in range(3):
        wp.atomic_add(sums, raster.faces[face][corner], rgb(raster.normals[face]))


@kernel
def _pick_normals(raster: Raster, sums: wp.array[wp.vec3], cosines: wp.vec2, normals: wp.array2d[wp.vec3]) -> None:
    face = wp.tid()
    flat = rgb(raster.normals[face])
    side = side_seen(raster, face)
    for corner in range(3):
        smooth = wp.normalize(sums[raster.faces[face][corner]])
        normals[face, corner] = side * wp.lerp(flat, smooth, ramp(wp.dot(smooth, flat), cosines[0], cosines[1]))
