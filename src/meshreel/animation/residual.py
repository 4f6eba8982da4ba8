"""A keyframe's residual, which is its picture minus its static render, made ready to be propagated."""

from dataclasses import dataclass
from typing import Any

import warp as wp

from meshreel.animation.silhouette import overhang, overhang_fade, signed_distance
from meshreel.config.presets import PropagationConfig, overhang_radius
from meshreel.geometry.filters import local_maximum, local_mean
from meshreel.geometry.gbuffer import SUPERSAMPLING, GBuffer, pixel_size
from meshreel.geometry.kernels import Image, Mask, empty, kernel, launch, rgb, rgba, struct
from meshreel.geometry.projection import STEEPEST
from meshreel.geometry.rasteriser import Raster, depth_of, face_of


@wp.struct
class KeyMaps:
    surface: Image  # the residual and the picture's contrast, times `confidence`
    confidence: Mask
    overhang: Image  # the residual outside the subject, times the fourth channel
    distance: Mask  # signed, from the subject's silhouette


@dataclass(frozen=True, eq=False)
class Keyframe:
    gbuffer: GBuffer
    maps: Any  # KeyMaps


def make_keyframe(gbuffer: GBuffer, picture: Image, static: Image, config: PropagationConfig) -> Keyframe:
    shape, device, radius = gbuffer.shape, gbuffer.device, overhang_radius(gbuffer.size)
    residual = empty(shape, wp.vec4, device)
    launch(add_scaled, shape, device, picture, static, -1.0, residual)
    edges = empty(shape, float, device)
    launch(_find_depth_edges, shape, device, gbuffer.raster, gbuffer.alpha, edges)
    distance = signed_distance(gbuffer)
    maps = struct(
        KeyMaps,
        surface=empty(shape, wp.vec4, device),
        confidence=empty(shape, float, device),
        overhang=overhang(picture, residual, distance, radius, config),
        distance=distance,
    )
    contrast = high_pass(picture, gbuffer)[1]
    launch(_weigh, shape, device, residual, contrast, edges, gbuffer.alpha, gbuffer.subject_alpha, radius, maps)
    return Keyframe(gbuffer, maps)


def high_pass(picture: Image, gbuffer: GBuffer) -> tuple[Image, Image]:
    """What is finer than a few pixels inside the silhouette, and its local mean square, which is the contrast."""
    shape, device = gbuffer.shape, gbuffer.device
    radius = max(1, overhang_radius(gbuffer.size) // 8)
    inside = empty(shape, float, device)
    launch(_wholly_covered, shape, device, gbuffer.alpha, inside)
    detail = local_mean(picture, inside, 2 * radius)
    squares = empty(shape, wp.vec4, device)
    launch(_subtract_mean, shape, device, picture, inside, detail, squares)
    return detail, local_mean(squares, inside, 6 * radius)


@kernel
def add_scaled(first: Image, second: Image, scale: float, result: Image) -> None:
    y, x = wp.tid()
    result[y, x] = first[y, x] + scale * second[y, x]


@kernel
def _wholly_covered(alpha: Mask, inside: Mask) -> None:
    y, x = wp.tid()
    inside[y, x] = wp.floor(alpha[y, x])


@kernel
def _subtract_mean(picture: Image, inside: Mask, mean_then_detail: Image, squares: Image) -> None:
    y, x = wp.tid()
    detail = rgb(picture[y, x] - mean_then_detail[y, x]) * inside[y, x]
    mean_then_detail[y, x] = rgba(detail, 0.0)
    squares[y, x] = wp.vec4(wp.length_sq(detail) / 3.0)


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
    residual: Image, contrast: Image, edges: Mask, alpha: Mask, subject_alpha: Mask, radius: int, maps: KeyMaps
) -> None:
    y, x = wp.tid()
    # Over scenery too, what lies just past the subject belongs to it, and must not stay behind when it moves on.
    overhanging = wp.where(subject_alpha[y, x] == 0.0, overhang_fade(maps.distance[y, x], float(radius)), 0.0)
    # A pixel at an edge mixes two surfaces, which part when the view changes.
    near_edge = local_maximum(edges, x, y, wp.max(1, radius // 8))
    confidence = wp.pow(alpha[y, x], 8.0) * (1.0 - 0.9 * edges[y, x]) * (1.0 - 0.7 * near_edge)
    confidence *= 1.0 - 0.9 * overhanging
    maps.confidence[y, x] = confidence
    maps.surface[y, x] = confidence * rgba(rgb(residual[y, x]) * (1.0 - overhanging), wp.max(contrast[y, x][0], 0.0))
    maps.overhang[y, x] = wp.pow(1.0 - subject_alpha[y, x], 4.0) * rgba(rgb(maps.overhang[y, x]), 1.0)
