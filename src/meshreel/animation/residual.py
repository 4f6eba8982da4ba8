"""A keyframe's residual and overhang, made ready to be propagated."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import warp as wp

from meshreel.animation.detail import added_detail, log_ratio
from meshreel.animation.silhouette import overhang_matte, signed_distance
from meshreel.config.presets import PropagationConfig, overhang_radius
from meshreel.geometry.filters import fill_holes, local_maximum, pixel_centre
from meshreel.geometry.gbuffer import SUPERSAMPLING, GBuffer, pixel_size
from meshreel.geometry.kernels import Image, Mask, empty, kernel, launch, ramp, rgb, rgba, struct, upload
from meshreel.geometry.projection import STEEPEST
from meshreel.geometry.rasteriser import Raster, depth_of, face_of
from meshreel.geometry.texture import mip_levels, sample_level
from meshreel.scene.arrays import Ints


@wp.struct
class KeyMaps:
    raster: Raster  # of the layer alone
    levels: wp.array[wp.vec3i]  # of the next two, which are mip-mapped
    surface: wp.array[wp.vec4]  # the residual, continued smoothly where there is no surface, and its confidence
    matte: wp.array[float]  # of the overhang
    distance: Mask  # signed, from the silhouette
    reach: float  # of the overhang, in pixels


@dataclass(frozen=True, eq=False)
class Keyframe:
    maps: Any  # KeyMaps


def make_keyframe(
    gbuffer: GBuffer, picture: Image, start: Image, parts: Ints | None, config: PropagationConfig, *, is_actor: bool
) -> Keyframe:
    """`start` is what the model was given, with an alpha of 0 where that was a guess.

    Each of the layer's `parts` [F] keeps its colour. Without them, the start is a plate, which is restyled.
    """
    shape, device, radius = gbuffer.shape, gbuffer.device, overhang_radius(gbuffer.size)
    edges, confidence = empty(shape, float, device), empty(shape, float, device)
    launch(_find_depth_edges, shape, device, gbuffer.raster, gbuffer.alpha, edges)
    distance = signed_distance(gbuffer.alpha, 4 * radius)
    has_own_floor = is_actor and len(gbuffer.scenery)
    from_subject = signed_distance(gbuffer.subject_alpha, radius) if has_own_floor else distance
    launch(_weigh, shape, device, edges, gbuffer.alpha, distance, from_subject, start, radius, confidence)
    if parts is None:
        residual = log_ratio(picture, start, confidence)
    else:
        numbers = upload(parts.astype(np.int32), wp.int32, device)
        residual = added_detail(picture, start, confidence, gbuffer, numbers, int(parts.max()) + 1, config)
    matte, reach = wp.zeros(shape, float, device=device), 0.0
    if is_actor:
        matte, reach = overhang_matte(picture, start, distance, radius, config)
    levels = mip_levels(gbuffer.size)
    count = int(levels[-1, 0]) + 1
    maps = struct(
        KeyMaps,
        raster=gbuffer.raster,
        levels=upload(levels, wp.vec3i, device),
        surface=empty(count, wp.vec4, device),
        matte=empty(count, float, device),
        distance=distance,
        reach=reach,
    )
    launch(_store, shape, device, fill_holes(residual, confidence), confidence, matte, maps)
    for finer, coarser in itertools.pairwise(levels.tolist()):
        launch(_minify, (coarser[2], coarser[1]), device, wp.vec3i(*finer), wp.vec3i(*coarser), maps)
    return Keyframe(maps)


@kernel
def _find_depth_edges(raster: Raster, alpha: Mask, edges: Mask) -> None:
    """Where the depths in a pixel and its neighbours span more than any one surface could."""
    y, x = wp.tid()
    nearest = float(wp.inf)
    farthest = float(0.0)
    own = float(0.0)
    if alpha[y, x] > 0.0:
        for row in range(SUPERSAMPLING * wp.max(y - 1, 0), SUPERSAMPLING * wp.min(y + 2, alpha.shape[0])):
            for column in range(SUPERSAMPLING * wp.max(x - 1, 0), SUPERSAMPLING * wp.min(x + 2, alpha.shape[1])):
                if face_of(raster.samples[row, column]) >= 0:
                    depth = depth_of(raster.samples[row, column])
                    nearest = wp.min(nearest, depth)
                    farthest = wp.max(farthest, depth)
                    if row // SUPERSAMPLING == y and column // SUPERSAMPLING == x:
                        own = wp.max(own, depth)
    edges[y, x] = wp.where(farthest - nearest > 2.0 * STEEPEST * pixel_size(raster, own), 1.0, 0.0)


@kernel
def _weigh(
    edges: Mask, alpha: Mask, distance: Mask, from_subject: Mask, start: Image, radius: int, confidence: Mask
) -> None:
    y, x = wp.tid()
    rim = wp.max(1, radius // 8)
    value = float(0.0)
    if alpha[y, x] == 1.0:
        # A pixel at an edge mixes two surfaces, which part when the view changes. On the rim, one is the backdrop.
        value = (1.0 - 0.9 * edges[y, x]) * (1.0 - 0.7 * local_maximum(edges, x, y, rim))
        inside = -wp.where(from_subject[y, x] < 0.0, from_subject[y, x], distance[y, x])
        value *= ramp(inside, 0.4, 1.0 + float(rim)) * wp.lerp(0.1, 1.0, start[y, x][3])
        # What the subject grows over a floor that is one mesh with it must not stay behind when it moves on.
        if from_subject[y, x] > 0.0:
            value *= ramp(from_subject[y, x], 0.5 * float(radius), float(radius))
    confidence[y, x] = value


@kernel
def _store(residual: Image, confidence: Mask, matte: Mask, maps: KeyMaps) -> None:
    y, x = wp.tid()
    maps.surface[y * matte.shape[1] + x] = rgba(rgb(residual[y, x]), confidence[y, x])
    maps.matte[y * matte.shape[1] + x] = matte[y, x]


@kernel
def _minify(finer: wp.vec3i, coarser: wp.vec3i, maps: KeyMaps) -> None:
    y, x = wp.tid()
    centre = pixel_centre(x, y, coarser[1], coarser[2])
    maps.surface[coarser[0] + y * coarser[1] + x] = sample_level(maps.surface, finer, centre)
    maps.matte[coarser[0] + y * coarser[1] + x] = sample_level(maps.matte, finer, centre)
