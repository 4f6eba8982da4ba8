"""Propagates keyframes' residuals to a frame, by projecting each of its surface points into them."""

from collections.abc import Mapping
from dataclasses import dataclass

import warp as wp

from meshreel.animation.residual import Keyframe, KeyMaps, add_scaled, high_pass
from meshreel.animation.silhouette import offset_length, overhang_fade
from meshreel.config.presets import PropagationConfig, overhang_radius
from meshreel.geometry.filters import fill_holes, nearest_offsets, pixel_centre, sample
from meshreel.geometry.gbuffer import SUPERSAMPLING, GBuffer
from meshreel.geometry.kernels import Image, Mask, empty, kernel, launch, rgb, rgba, struct
from meshreel.geometry.projection import project_point
from meshreel.geometry.rasteriser import Raster, barycentrics, face_of


@dataclass(frozen=True, eq=False)
class Residual:
    """What the model adds to a frame's static render, on the canvas."""

    surface: Image  # continued smoothly where there is no surface
    overhang: Image


@wp.struct
class _PixelPoint:
    face: int  # -1 where the pixel shows no surface
    weights: wp.vec3
    offset: wp.vec2  # from the point, which lies on one of the pixel's samples, to its centre
    facing: float
    pixel_size: float


@wp.struct
class _Sums:
    surface: Image
    confidence: Mask
    overhang: Image  # and its weight


def propagate(gbuffer: GBuffer, shaded: Image, keys: Mapping[Keyframe, float], config: PropagationConfig) -> Residual:
    """`shaded` is the G-buffer's own render of the texture."""
    shape, device, radius = gbuffer.shape, gbuffer.device, overhang_radius(gbuffer.size)
    to_subject = nearest_offsets(gbuffer.subject_alpha, radius)
    points = empty(shape, _PixelPoint, device)
    sums = struct(
        _Sums,
        surface=empty(shape, wp.vec4, device),
        confidence=empty(shape, float, device),
        overhang=empty(shape, wp.vec4, device),
    )
    launch(_start, shape, device, gbuffer.raster, points, sums)
    for key, weight in keys.items():
        launch(_gather, shape, device, points, to_subject, float(radius), key.gbuffer.raster, key.maps, weight, sums)
    launch(
        _normalise, shape, device, to_subject, float(radius), config.least_weight, config.least_overhang_weight, sums
    )
    surface = fill_holes(sums.surface, sums.confidence)
    # Keyframes differ in their finest detail, which a blend of them dulls. It gets back the contrast that they had.
    blended = empty(shape, wp.vec4, device)
    launch(add_scaled, shape, device, shaded, surface, 1.0, blended)
    detail, contrast = high_pass(blended, gbuffer)
    launch(_restore_contrast, shape, device, detail, contrast, config.faint**2 / 10, config.most_gain, surface)
    overhang = empty(shape, wp.vec4, device)
    launch(_extend_inwards, shape, device, sums.overhang, gbuffer.subject_alpha, overhang)
    return Residual(surface, overhang)


@kernel
def _start(raster: Raster, points: wp.array2d[_PixelPoint], sums: _Sums) -> None:
    y, x = wp.tid()
    point = _PixelPoint()
    point.face = -1
    for index in range(SUPERSAMPLING * SUPERSAMPLING):
        column = SUPERSAMPLING * x + index % SUPERSAMPLING
        row = SUPERSAMPLING * y + index // SUPERSAMPLING
        face = face_of(raster.samples[row, column])
        if point.face < 0 and face >= 0:
            point.face = face
            point.weights = barycentrics(raster, face, column, row)
            own = project_point(raster, face, point.weights)
            point.offset = pixel_centre(x, y, points.shape[1], points.shape[0]) - own.coordinates
            point.facing = own.facing
            point.pixel_size = own.pixel_size
    points[y, x] = point
    sums.surface[y, x] = wp.vec4(0.0)
    sums.confidence[y, x] = 0.0
    sums.overhang[y, x] = wp.vec4(0.0)


@wp.func
def _border_fade(coordinates: wp.vec2) -> float:
    return wp.clamp(30.0 * wp.min(wp.min(coordinates, wp.vec2(1.0) - coordinates)) + 0.1, 0.0, 1.0)


@kernel
def _gather(
    points: wp.array2d[_PixelPoint],
    to_subject: wp.array2d[wp.vec2i],
    radius: float,
    key: Raster,
    maps: KeyMaps,
    weight: float,
    sums: _Sums,
) -> None:
    y, x = wp.tid()
    point = points[y, x]
    if point.face >= 0:
        seen = project_point(key, point.face, point.weights)
        if seen.visible:
            coordinates = seen.coordinates + point.offset
            # A keyframe counts less where it saw the surface at more of a slant, and near its border.
            squarely = wp.min(seen.facing / wp.max(point.facing, 0.05), 1.0)
            share = weight * squarely * squarely * _border_fade(coordinates)
            sums.surface[y, x] = sums.surface[y, x] + share * sample(maps.surface, coordinates)
            sums.confidence[y, x] = sums.confidence[y, x] + share * sample(maps.confidence, coordinates)
    offset = to_subject[y, x]
    length = offset_length(offset)
    if length > 0.0 and length <= radius:
        anchor = points[y + offset[1], x + offset[0]]
        outwards = wp.vec2(float(offset[0]) / float(points.shape[1]), float(offset[1]) / float(points.shape[0]))
        grown = _overhang_at(anchor, -outwards / length, length - 0.5, radius, key, maps)
        sums.overhang[y, x] = sums.overhang[y, x] + weight * grown


@wp.func
def _overhang_at(
    anchor: _PixelPoint, outwards: wp.vec2, distance: float, radius: float, key: Raster, maps: KeyMaps
) -> wp.vec4:
    """It hangs on the nearest point of the subject, and slides out or in to the keyframe's own silhouette."""
    seen = project_point(key, anchor.face, anchor.weights)
    start = seen.coordinates + anchor.offset
    scale = anchor.pixel_size / seen.pixel_size
    wanted = distance * wp.where(wp.isnan(scale), 1.0, wp.clamp(scale, 0.25, 4.0))
    reach = wanted + 0.5
    spot = start
    miss = float(0.0)
    for _ in range(3):
        spot = start + outwards * reach
        miss = wanted - sample(maps.distance, spot)
        reach += wp.clamp(miss, -radius / 2.0, radius / 2.0)
    slide = (reach - wanted) / (radius / 3.0)
    grown = sample(maps.overhang, spot)
    return grown / wp.max(grown[3], 0.01) * (_border_fade(start) * wp.exp(-miss * miss / 2.0 - slide * slide))


@kernel
def _normalise(
    to_subject: wp.array2d[wp.vec2i], radius: float, least_weight: float, least_overhang_weight: float, sums: _Sums
) -> None:
    y, x = wp.tid()
    confidence = sums.confidence[y, x]
    sums.surface[y, x] = sums.surface[y, x] / wp.max(confidence, 1e-9)
    sums.confidence[y, x] = wp.min(confidence / least_weight, 1.0)
    fade = overhang_fade(offset_length(to_subject[y, x]) - 0.5, radius)
    sums.overhang[y, x] = sums.overhang[y, x] * (fade / wp.max(sums.overhang[y, x][3], least_overhang_weight))


@kernel
def _restore_contrast(detail: Image, contrast: Image, floor: float, most_gain: float, surface: Image) -> None:
    y, x = wp.tid()
    value = surface[y, x]
    gain = wp.sqrt((value[3] + floor) / (wp.max(contrast[y, x][0], 0.0) + floor))
    surface[y, x] = rgba(rgb(value + detail[y, x] * (wp.clamp(gain, 1.0, most_gain) - 1.0)), 0.0)


@kernel
def _extend_inwards(overhang: Image, subject_alpha: Mask, extended: Image) -> None:
    """By a pixel, for the uncovered part of the pixels on the silhouette."""
    y, x = wp.tid()
    value = overhang[y, x]
    if subject_alpha[y, x] > 0.5:
        count = float(0.0)
        for row in range(wp.max(y - 1, 0), wp.min(y + 2, overhang.shape[0])):
            for column in range(wp.max(x - 1, 0), wp.min(x + 2, overhang.shape[1])):
                if subject_alpha[row, column] <= 0.5:
                    value += overhang[row, column]
                    count += 1.0
        value /= wp.max(count, 1.0)
    extended[y, x] = value
