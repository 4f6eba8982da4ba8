"""Finishes a frame: lights its albedo, and lays on what the keys have along its edges."""

from typing import Any

import warp as wp
from numpy.typing import NDArray

from meshreel.animation.painted.contours import (
    NO_EDGE,
    THIN_LINE,
    Edge,
    edge_at,
    edge_coverage,
    finite_depth,
    sample_of,
    to_float,
    to_pixel,
)
from meshreel.animation.painted.maps import (
    Constants,
    FrameMaps,
    LitFrame,
    WeightedKey,
    diffuse_at,
    from_light,
    is_inside,
    lit_colour,
    point_at,
    project,
    sample_cubic,
    times,
    to_light,
)
from meshreel.animation.painted.propagation import tone_at
from meshreel.geometry.filters import sample
from meshreel.geometry.holdouts import over_caught_shadow
from meshreel.geometry.kernels import Array, Image, kernel, launch, ramp, rgb, rgba
from meshreel.geometry.rasteriser import Raster
from meshreel.geometry.target import Target, load, new_target, read_target, store, upload_target
from meshreel.scene.shading import SRGB_OFFSET

# Pixels this near to an edge show both of its sides.
MIXED = 0.75


@wp.struct
class Bands:
    """Where a frame takes fringes."""

    rim: wp.array2d[int]  # from `Edges.nearest`
    strokes: wp.array2d[int]  # or empty
    outlines: wp.array[float]  # [owners]: their widths


def composite(frame: LitFrame, albedo: Image, keys: Array, bands: Any, under: NDArray[Any]) -> NDArray[Any]:
    """`under` [H or 1, W or 1, 3 or 4] shows where there is no albedo. The frame has its channels and its type."""
    device = frame.gbuffer.device
    pixels = new_target((*albedo.shape, under.shape[2]), device, is_float=under.dtype.kind == "f")
    launch(_composite, albedo.shape, device, frame.maps, albedo, keys, bands, upload_target(under, device), pixels)
    return read_target(pixels)


@wp.func
def behind_pixel(edge: Edge, pixel: wp.vec2i) -> wp.vec2i:
    return wp.where(edge.distance > MIXED, pixel, edge.back)


@wp.func
def fringe_light(frame: FrameMaps, edge: Edge, pixel: wp.vec2i) -> wp.vec3:
    """A fringe is lit as its occluder is."""
    return diffuse_at(frame, wp.where(edge.distance < -MIXED, pixel, edge.front))


@wp.func
def _face_axes(raster: Raster, face: int, corners: wp.vec3i) -> wp.mat33:
    normal = rgb(raster.normals[face])
    along = wp.normalize(raster.positions[corners[1]] - raster.positions[corners[0]])
    return wp.matrix_from_rows(along, wp.cross(normal, along), normal)


@wp.func
def _turned(rotation: wp.mat33, offset: wp.vec2) -> wp.vec2:
    turned = rotation * wp.vec3(offset[0], -offset[1], 0.0)
    return wp.vec2(turned[0], -turned[1])


@wp.func
def _with_fringe(
    frame: FrameMaps,
    keys: wp.array[WeightedKey],
    edge: Edge,
    pixel: wp.vec2i,
    is_rim: bool,
    behind: wp.vec4,
    plain: wp.vec4,
    outline: float,
) -> wp.vec4:
    """A fringe hangs on the occluder's nearest point, turns with it, and slides to the key's own edge."""
    anchor = point_at(frame, edge.front)
    axes = _face_axes(frame.raster, anchor.face, anchor.corners)
    light = fringe_light(frame, edge, pixel)
    size = wp.vec2(float(frame.edges.shape[1]), float(frame.edges.shape[0]))
    # An outline must go on, even where it has to come from afar.
    most_slide = frame.config.most_slide * size[1] * wp.where(outline > 0.0, 4.0, 1.0)
    beyond = point_at(frame, behind_pixel(edge, pixel))
    total = wp.vec4(0.0)
    weights = float(0.0)
    best = float(0.0)
    nearest_best = float(0.0)
    for index in range(keys.shape[0]):
        key = keys[index]
        fringe = wp.where(is_rim, key.maps.rim, key.maps.strokes)
        weight = key.weight * wp.where(key.is_nearest, 1.0, ramp(nearest_best, 0.5, 0.0))
        seen = project(frame, anchor, key)
        if weight == 0.0 or not is_inside(seen.position, key.maps.albedo):
            continue
        rotation = wp.transpose(_face_axes(key.maps.raster, anchor.face, anchor.corners)) * axes
        outwards = wp.normalize(_turned(rotation, edge.outwards))
        scale = wp.where(is_rim, 1.0, wp.clamp(seen.zoom, 0.25, 4.0))
        start = seen.position + scale * _turned(rotation, to_float(pixel - edge.front))
        mattes = wp.where(fringe.mattes.shape[0] > 0, fringe.mattes, key.maps.rim.mattes)
        found = _slide(frame.config, mattes, start, outwards, scale * edge.distance)
        position = wp.vec2(found[0], found[1])
        slid = wp.length(position - start) / (most_slide + 0.3 * wp.abs(edge.distance))
        trust = wp.exp(-found[2] * found[2] - slid * slid * slid * slid)
        there = to_pixel(position, frame.edges.shape[1], frame.edges.shape[0])
        colour = behind
        if fringe.mattes.shape[0] > 0:
            matte = fringe.mattes[there[1], there[0]]
            trust *= wp.where(int(matte[2]) == anchor.owner and is_inside(position, fringe.colour), matte[3], 0.0)
            tone = light
            if key.maps.tones.shape[0] > 0:
                tone = wp.cw_mul(light, tone_at(key.maps, key.tone_shares, seen.position, anchor.owner))
            opacity = sample_cubic(fringe.mattes, position, frame.config.cubic)[0]
            colour = sample_cubic(fringe.colour, position, frame.config.cubic)
            if is_rim and key.maps.outlines[anchor.owner] > 0.0:
                colour = to_light(wp.max(times(colour, tone) + (1.0 - opacity) * from_light(behind), wp.vec4(0.0)))
            else:
                colour = times(colour, wp.cw_mul(tone, tone)) + (1.0 - opacity) * behind
            if is_rim:  # its outer part holds the errors in the key's background, which are right only over that
                apart = wp.length(project(frame, beyond, key).position + to_float(pixel) - beyond.position - position)
                outer = ramp(edge.distance - outline, frame.config.carried - 0.6, frame.config.carried + 0.4)
                colour = wp.lerp(colour, plain, outer * ramp(apart, 0.5, 2.0))
        else:  # a key without strokes fades those of the others, if it is painted there
            trust = key.maps.albedo[there[1], there[0]][3] * ramp(wp.abs(found[2]), 3.0 + edge.distance, edge.distance)
        total += weight * trust * colour
        weights += weight * trust
        best = wp.max(best, trust)
        if key.is_nearest:
            nearest_best = best
    return wp.lerp(plain, total / wp.max(weights, 1e-30), ramp(best, 0.1, 0.6))


@wp.func
def _slide(config: Constants, mattes: Image, start: wp.vec2, outwards: wp.vec2, wanted: float) -> wp.vec3:
    """Along `outwards` to the `wanted` distance from the key's edge. Also gives by how much that is missed."""
    size = wp.vec2(float(mattes.shape[1]), float(mattes.shape[0]))
    slack = config.slack + 0.05 * wp.abs(wanted)
    longest = 4.0 * config.most_slide * size[1]
    position = start
    miss = float(0.0)
    step = int(0)
    while step < 3:
        position += wp.clamp(miss, -longest, longest) * outwards
        miss = wanted - sample(mattes, wp.cw_div(position + wp.vec2(0.5), size))[1]
        miss -= wp.clamp(miss, -slack, slack)
        step += wp.where(miss == 0.0, 3, 1)
    return wp.vec3(position[0], position[1], miss / (0.3 + 0.5 * slack))


@kernel
def _composite(
    frame: FrameMaps,
    albedo: Image,
    keys: wp.array[WeightedKey],
    bands: Bands,
    under: Target,
    pixels: Target,
) -> None:
    y, x = wp.tid()
    pixel = wp.vec2i(x, y)
    colour = lit_colour(frame, albedo, pixel)
    for band in range(wp.where(bands.strokes.shape[0] > 0, 2, 1)):
        nearest = wp.where(band == 0, bands.rim, bands.strokes)[y, x]
        if nearest != NO_EDGE:
            edge = edge_at(frame.edges, nearest, x, y)
            front = sample_of(frame.raster, edge.front)
            outline = bands.outlines[frame.owners[wp.int32(front)]]
            rim = frame.config.rim
            share = ramp(edge.distance + outline, -rim - 0.5, -rim + 0.5)
            share *= ramp(edge.distance - wp.min(outline, THIN_LINE), rim + 0.5, rim - 0.5)
            if band == 1:
                is_behind = finite_depth(sample_of(frame.raster, pixel)) > 0.9 * finite_depth(front)
                share = wp.where(edge.distance > 0.0 and is_behind, 1.0, 0.0)
            if share > 0.0:
                plain = to_light(colour)
                behind = plain
                if band == 0:
                    behind = to_light(lit_colour(frame, albedo, behind_pixel(edge, pixel)))
                    if wp.abs(edge.distance) < MIXED:
                        occluder = to_light(lit_colour(frame, albedo, edge.front))
                        plain = wp.lerp(behind, occluder, edge_coverage(edge.distance))
                fringed = _with_fringe(frame, keys, edge, pixel, band == 0, behind, plain, outline)
                colour = from_light(wp.lerp(plain, fringed, share))
    opacity = wp.clamp(colour[3], 0.0, 1.0)
    result = rgba((1.0 + SRGB_OFFSET) * rgb(colour) - wp.vec3(SRGB_OFFSET * opacity), opacity)
    result[3] = over_caught_shadow(frame.raster, frame.shadow, pixels, x, y, opacity)
    if opacity < 0.999:
        result = _over(result, load(under, wp.min(x, under.shape[1] - 1), wp.min(y, under.shape[0] - 1)))
    store(pixels, x, y, result)


@wp.func
def _over(colour: wp.vec4, below: wp.vec4) -> wp.vec4:
    """`colour` is premultiplied. The other and the result are not."""
    if colour[3] < 1e-3:
        return below
    total = colour + (1.0 - colour[3]) * below[3] * rgba(rgb(below), 1.0)
    return rgba(rgb(total) / total[3], total[3])
