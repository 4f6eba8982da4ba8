"""Propagates keyframes' residuals to a frame, by projecting each of its surface points into its own layer's."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import warp as wp

from meshreel.animation.crops import Box, LayerMesh
from meshreel.animation.residual import Keyframe, KeyMaps
from meshreel.config.presets import PropagationConfig
from meshreel.geometry.filters import sample
from meshreel.geometry.gbuffer import SAMPLE_SHARE, SUPERSAMPLING, GBuffer, pixel_size, signed_facing
from meshreel.geometry.kernels import Array, Image, empty, full, kernel, launch, ramp, rgb, rgba, struct, upload
from meshreel.geometry.projection import STEEPEST, project_point
from meshreel.geometry.rasteriser import Raster, barycentrics, depth_of, drawn_face, face_of, interpolate
from meshreel.geometry.texture import sample_level
from meshreel.scene.arrays import Bools

# An overhang ends this many pixels from the silhouette, so that an offset fits in a byte.
LONGEST = 127
NO_ANCHOR = 2**31 - 1
# Surface that no keyframe sees takes the mip level that has about 2 to this power pixels on a side.
COARSE = 4
# A block has this many pixels on a side, and one residual if each is under this share of a keyframe's pixel.
BLOCK, BLOCK_SCALE = 2, 0.3


@wp.struct
class Residual:
    """What keyframes add to a window of a frame."""

    origin: wp.vec2i
    surface: Image  # premultiplied by each layer's coverage
    overhang: wp.array2d[wp.vec3]  # the offset to the pixel that it grows from, and its opacity; or empty


@wp.struct
class _Frame:
    raster: Raster
    faces: wp.array[wp.vec2i]
    keys: wp.array[KeyMaps]
    slots: wp.array2d[int]  # [layers, most blended]: into `keys`, or -1
    weights: wp.array2d[float]


@wp.struct
class _Point:
    """The surface at one sample of a frame."""

    layer: int
    face: int  # among its layer's
    weights: wp.vec3
    offset: wp.vec2  # to its pixel's centre, in pixels
    facing: float
    density: float  # the side of its face, in pixels, if it were parallel to the picture


def face_table(meshes: Sequence[LayerMesh], is_painted: Bools, device: str) -> Array:  # [F] of vec2i
    """Each of the scene's faces' layer, or -1 where it takes no residual, and its number there."""
    table = np.full((len(is_painted), 2), -1, np.int32)
    for layer, mesh in enumerate(meshes):
        table[mesh.faces, 0] = layer
        table[mesh.faces, 1] = np.arange(len(mesh.faces))
    table[is_painted, 0] = -1
    return upload(table, wp.vec2i, device)


def propagate(
    gbuffer: GBuffer,
    faces: Array,
    layers: Mapping[int, Mapping[Keyframe, float]],
    window: Box,
    config: PropagationConfig,
) -> Any:  # a Residual
    """`faces` is the `face_table`. The work follows the window's pixels, whatever the number of layers."""
    device = gbuffer.device
    keys = {key: slot for slot, key in enumerate(dict.fromkeys(key for own in layers.values() for key in own))}
    slots = np.full((max(layers) + 1, max(map(len, layers.values()))), -1, np.int32)
    weights = np.zeros(slots.shape, np.float32)
    for layer, own in layers.items():
        slots[layer, : len(own)] = [keys[key] for key in own]
        weights[layer, : len(own)] = list(own.values())
    frame = struct(
        _Frame,
        raster=gbuffer.raster,
        faces=faces,
        keys=wp.array([key.maps for key in keys], KeyMaps, device=device),
        slots=upload(slots, wp.int32, device),
        weights=upload(weights, wp.float32, device),
    )
    left, top = (np.multiply(window[:2], gbuffer.size) // BLOCK * BLOCK).astype(int).tolist()
    right, bottom = np.ceil(np.multiply(window[2:], gbuffer.size)).astype(int).tolist()
    shape, origin = (bottom - top, right - left), wp.vec2i(left, top)
    residual = struct(Residual, origin=origin, surface=empty(shape, wp.vec4, device))
    launch(_gather, (-(-shape[0] // BLOCK), -(-shape[1] // BLOCK)), device, frame, config.least_weight, residual)
    if any(key.maps.reach for key in keys):
        # A feature transform that spreads from the silhouettes, by columns and then by rows, each as far as its fur.
        in_column, nearest = (full(shape, NO_ANCHOR, wp.int32, device) for _ in range(2))
        launch(_spread_in_columns, shape, device, frame, origin, in_column)
        launch(_spread_in_rows, shape, device, in_column, nearest)
        residual.overhang = empty(shape, wp.vec3, device)
        launch(_grow, shape, device, frame, nearest, config.least_overhang_weight, residual)
    return residual


@wp.func
def _sample_at(raster: Raster, pixel: wp.vec2i, index: int) -> wp.int64:
    return raster.samples[
        SUPERSAMPLING * pixel[1] + index // SUPERSAMPLING, SUPERSAMPLING * pixel[0] + index % SUPERSAMPLING
    ]


@wp.func
def _layer_of(frame: _Frame, at: wp.int64) -> int:
    """-1 for all that has no keyframes in this frame."""
    if face_of(at) < 0:
        return -1
    layer = frame.faces[face_of(at)][0]
    if layer < 0 or layer >= frame.slots.shape[0]:
        return -1
    return wp.where(frame.slots[layer, 0] < 0, -1, layer)


@wp.func
def _point_at(frame: _Frame, pixel: wp.vec2i, index: int) -> _Point:
    raster = frame.raster
    within = wp.vec2i(index % SUPERSAMPLING, index // SUPERSAMPLING)
    at = _sample_at(raster, pixel, index)
    face = face_of(at)
    point = _Point()
    point.layer = frame.faces[face][0]
    point.face = frame.faces[face][1]
    place = SUPERSAMPLING * pixel + within
    point.weights = barycentrics(raster, face, place[0], place[1])
    point.offset = wp.vec2(0.5) - wp.vec2(float(within[0]) + 0.5, float(within[1]) + 0.5) / float(SUPERSAMPLING)
    position = interpolate(raster.positions, raster.faces[face], point.weights)
    point.facing = wp.abs(signed_facing(raster, drawn_face(raster, face, place[0], place[1]), position))
    point.density = wp.sqrt(raster.normals[face][3]) / pixel_size(raster, depth_of(at))
    return point


@wp.func
def _key_scale(key: Raster, point: _Point, size: float) -> float:
    """The keyframe's pixels in one of the frame's, where its own have this size. A copy may be larger or smaller."""
    scale = wp.sqrt(key.normals[point.face][3]) / (size * point.density)
    return wp.where(wp.isnan(scale), 1.0, wp.clamp(scale, 1e-3, 1e3))


@wp.func
def _fur_scale(scale: float) -> float:
    """Fur is magnified less than the keyframe that holds it, as it would blur into a glow."""
    return wp.max(scale, wp.sqrt(scale))


@wp.func
def _trilinear(texels: wp.array[Any], levels: wp.array[wp.vec3i], coordinates: wp.vec2, scale: float) -> Any:
    if scale <= 1.0:
        return sample_level(texels, levels[0], coordinates)
    last = levels.shape[0] - 1
    level = wp.min(wp.log2(scale), float(last))
    finer = sample_level(texels, levels[int(level)], coordinates)
    coarser = sample_level(texels, levels[wp.min(int(level) + 1, last)], coordinates)
    return wp.lerp(finer, coarser, level - float(int(level)))


@wp.func
def _per_pixel(key: KeyMaps) -> wp.vec2:
    return wp.vec2(1.0 / float(key.distance.shape[1]), 1.0 / float(key.distance.shape[0]))


@wp.func
def _border_fade(coordinates: wp.vec2) -> float:
    return wp.clamp(30.0 * wp.min(wp.min(coordinates, wp.vec2(1.0) - coordinates)) + 0.1, 0.0, 1.0)


@wp.func
def _residual_at(frame: _Frame, point: _Point, least_weight: float) -> wp.vec4:
    """And the scale of the finest keyframe that gave it."""
    total = wp.vec3(0.0)
    finest = float(0.0)
    confidence = float(0.0)
    strength = float(0.0)
    for index in range(frame.slots.shape[1]):
        slot = frame.slots[point.layer, index]
        if slot >= 0:
            key = frame.keys[slot]
            weight = frame.weights[point.layer, index]
            strength += weight
            seen = project_point(key.raster, point.face, point.weights)
            if seen.visible:
                scale = _key_scale(key.raster, point, seen.pixel_size)
                coordinates = seen.coordinates + scale * wp.cw_mul(point.offset, _per_pixel(key))
                squarely = seen.facing / wp.max(point.facing, 0.05)
                value = _trilinear(key.surface, key.levels, coordinates, scale * wp.sqrt(squarely))
                # A keyframe counts less where it saw the surface at more of a slant, and near its border.
                share = weight * wp.min(squarely * squarely, 1.0) * _border_fade(coordinates) * value[3]
                total += share * rgb(value)
                finest = wp.max(finest, scale)
                confidence += share
    least = least_weight * strength
    if confidence >= least:
        return rgba(total * (strength / confidence), finest)
    around = wp.vec4(0.0)
    for index in range(frame.slots.shape[1]):
        slot = frame.slots[point.layer, index]
        if slot >= 0:
            key = frame.keys[slot]
            coordinates = project_point(key.raster, point.face, point.weights).coordinates
            level = key.levels[wp.max(key.levels.shape[0] - 1 - COARSE, 0)]
            around += frame.weights[point.layer, index] * sample_level(key.surface, level, coordinates)
    return rgba(total / least_weight + (1.0 - confidence / least) * rgb(around), finest)


@kernel
def _gather(frame: _Frame, least_weight: float, residual: Residual) -> None:
    """A thread for each block of pixels, which share the residual of one surface where that is much magnified."""
    block_y, block_x = wp.tid()
    value = wp.vec4(0.0)
    known_layer = int(-1)
    known_depth = float(0.0)
    for y in range(BLOCK * block_y, wp.min(BLOCK * block_y + BLOCK, residual.surface.shape[0])):
        for x in range(BLOCK * block_x, wp.min(BLOCK * block_x + BLOCK, residual.surface.shape[1])):
            pixel = residual.origin + wp.vec2i(x, y)
            if value[3] > BLOCK_SCALE:
                known_layer = -1
            total = wp.vec4(0.0)
            for index in range(SUPERSAMPLING * SUPERSAMPLING):
                at = _sample_at(frame.raster, pixel, index)
                layer = _layer_of(frame, at)
                if layer >= 0:
                    depth = depth_of(at)
                    if layer != known_layer or wp.abs(depth - known_depth) > STEEPEST * pixel_size(frame.raster, depth):
                        known_layer = layer
                        known_depth = depth
                        value = _residual_at(frame, _point_at(frame, pixel, index), least_weight)
                    total += value
            residual.surface[y, x] = SAMPLE_SHARE * total


@wp.func
def _exposed(frame: _Frame, pixel: wp.vec2i, layer: int, depth: float) -> wp.vec2:
    """The shares of a pixel that show this layer, and that show something else farther away than `depth`."""
    shares = wp.vec2(0.0)
    for index in range(SUPERSAMPLING * SUPERSAMPLING):
        at = _sample_at(frame.raster, pixel, index)
        if _layer_of(frame, at) == layer:
            shares[0] += SAMPLE_SHARE
        elif depth_of(at) > depth:
            shares[1] += SAMPLE_SHARE
    return shares


@kernel
def _spread_in_columns(frame: _Frame, origin: wp.vec2i, in_column: wp.array2d[int]) -> None:
    """An anchor is a pixel that wholly shows an actor, beside one that shows something behind it."""
    y, x = wp.tid()
    pixel = origin + wp.vec2i(x, y)
    at = _sample_at(frame.raster, pixel, 0)
    layer = _layer_of(frame, at)
    if layer < 0:
        return
    is_on_edge = bool(False)
    for side in range(4):
        # The farthest sample of the pixel to the left, above, below and to the right.
        column = SUPERSAMPLING * pixel[0] + wp.vec4i(-SUPERSAMPLING, 0, 0, 2 * SUPERSAMPLING - 1)[side]
        row = SUPERSAMPLING * pixel[1] + wp.vec4i(0, -SUPERSAMPLING, 2 * SUPERSAMPLING - 1, 0)[side]
        samples = frame.raster.samples
        beside = samples[wp.clamp(row, 0, samples.shape[0] - 1), wp.clamp(column, 0, samples.shape[1] - 1)]
        if beside > at and _layer_of(frame, beside) != layer:
            is_on_edge = True
    if not is_on_edge or _exposed(frame, pixel, layer, 0.0)[0] < 1.0:
        return
    point = _point_at(frame, pixel, 0)
    reach = float(0.0)
    for index in range(frame.slots.shape[1]):
        slot = frame.slots[layer, index]
        if slot >= 0:
            key = frame.keys[slot]
            size = project_point(key.raster, point.face, point.weights).pixel_size
            reach = wp.max(reach, key.reach / _fur_scale(_key_scale(key.raster, point, size)))
    if reach > 0.0:
        radius = wp.min(int(reach) + 2, LONGEST)
        for row in range(wp.max(y - radius, 0), wp.min(y + radius + 1, in_column.shape[0])):
            wp.atomic_min(in_column, row, x, wp.abs(y - row) << 16 | (y - row + LONGEST) << 8 | radius)


@kernel
def _spread_in_rows(in_column: wp.array2d[int], nearest: wp.array2d[int]) -> None:
    y, x = wp.tid()
    code = in_column[y, x]
    if code != NO_ANCHOR:
        down = (code >> 8 & 255) - LONGEST
        radius = code & 255
        across = int(wp.sqrt(float(radius * radius - down * down)))
        for column in range(wp.max(x - across, 0), wp.min(x + across + 1, nearest.shape[1])):
            right = x - column
            wp.atomic_min(
                nearest, y, column, (right * right + down * down) << 16 | (down + LONGEST) << 8 | right + LONGEST
            )


@wp.func
def _face_axes(raster: Raster, face: int) -> wp.mat33:
    corners = raster.faces[face]
    along = wp.normalize(raster.positions[corners[1]] - raster.positions[corners[0]])
    normal = rgb(raster.normals[face])
    return wp.matrix_from_rows(along, wp.cross(normal, along), normal)


@wp.func
def _overhang_at(anchor: _Point, outwards: wp.vec3, distance: float, key: KeyMaps) -> wp.vec2:
    """Its opacity and 1, times its weight.

    It has its root at the nearest point of the keyframe's own silhouette. `outwards` turns with the anchor's face.
    """
    seen = project_point(key.raster, anchor.face, anchor.weights)
    scale = _key_scale(key.raster, anchor, seen.pixel_size)
    pixel = _per_pixel(key)
    start = seen.coordinates + scale * wp.cw_mul(anchor.offset, pixel)
    right = wp.vec2(2.0 * pixel[0], 0.0)
    down = wp.vec2(0.0, 2.0 * pixel[1])
    gradient = 0.25 * wp.vec2(
        sample(key.distance, start + right) - sample(key.distance, start - right),
        sample(key.distance, start + down) - sample(key.distance, start - down),
    )
    depth = -sample(key.distance, start)
    turned = outwards @ _face_axes(key.raster, anchor.face)
    across = wp.vec2(turned[0], -turned[1])
    wanted = distance * _fur_scale(scale)
    root = start + wp.cw_mul(depth * wp.normalize(gradient), pixel)
    spot = root + wp.cw_mul(wanted * wp.normalize(across), pixel)
    # Where another limb is nearer than the root, what grows there is that limb's.
    is_own = ramp(sample(key.distance, spot) + 1.0, 0.4 * wanted, 0.7 * wanted)
    opacity = is_own * _trilinear(key.matte, key.levels, spot, scale)
    agreement = wp.max(wp.dot(gradient, across), 0.0)
    slide = 16.0 * depth * pixel[1]
    weight = agreement * agreement * _border_fade(start) / (1.0 + slide * slide)
    return weight * wp.vec2(opacity, 1.0)


@kernel
def _grow(frame: _Frame, nearest: wp.array2d[int], least_weight: float, residual: Residual) -> None:
    y, x = wp.tid()
    residual.overhang[y, x] = wp.vec3(0.0)
    code = nearest[y, x]
    if code == NO_ANCHOR:
        return
    pixel = residual.origin + wp.vec2i(x, y)
    offset = wp.vec2i((code & 255) - LONGEST, (code >> 8 & 255) - LONGEST)
    at = _sample_at(frame.raster, pixel + offset, 0)
    shares = _exposed(frame, pixel, _layer_of(frame, at), depth_of(at))
    if shares[1] == 0.0:
        return
    anchor = _point_at(frame, pixel + offset, 0)
    away = wp.vec3(-float(offset[0]), float(offset[1]), 0.0)
    outwards = _face_axes(frame.raster, face_of(at)) @ wp.normalize(away)
    distance = wp.length(away) - 0.75
    total = wp.vec2(0.0)
    strength = float(0.0)
    for index in range(frame.slots.shape[1]):
        slot = frame.slots[anchor.layer, index]
        if slot >= 0:
            weight = frame.weights[anchor.layer, index]
            total += weight * _overhang_at(anchor, outwards, distance, frame.keys[slot])
            strength += weight
    opacity = strength * total[0] / wp.max(total[1], least_weight * strength)
    residual.overhang[y, x] = wp.vec3(float(offset[0]), float(offset[1]), opacity * (shares[0] + shares[1]))
