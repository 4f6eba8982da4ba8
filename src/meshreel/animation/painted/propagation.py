"""Gathers a frame's albedo from every key that sees its surface."""

import warp as wp

from meshreel.animation.painted.blocks import BLOCK, Node, gather_blocks, is_in_block
from meshreel.animation.painted.contours import NO_EDGE, SKY, to_pixel
from meshreel.animation.painted.maps import (
    Constants,
    FrameMaps,
    Guide,
    KeyMaps,
    LitFrame,
    Sighting,
    WeightedKey,
    cubic_weights,
    diffuse_at,
    is_inside,
    light_step,
    point_at,
    project,
    sample_cubic,
    shows,
    times,
)
from meshreel.geometry.filters import sample
from meshreel.geometry.kernels import CPU, Array, Image, empty, kernel, launch, ramp, rgb, rgba

# Within this many pixels of an edge, a cubic's taps may lie on another surface.
NEAR_EDGE = 3.0
# A key that shows the surface this many times larger than the frame is filtered down.
MINIFIED = 1.4


def propagate(frame: LitFrame, keys: Array, rim: Array, *, with_sky: bool, in_blocks: bool = False) -> Image:
    """Its alpha is the greatest opacity with which any key shows the point. `in_blocks` wants opaque keys."""
    shape, device = frame.gbuffer.shape, frame.gbuffer.device
    albedo = empty(shape, wp.vec4, device)
    blocks = empty((0, 0), wp.bool, device)
    if in_blocks and with_sky:
        nodes = empty((-(-shape[0] // BLOCK), -(-shape[1] // BLOCK)), Node, device)
        launch(_trace_nodes, nodes.shape, device, frame.maps, keys, rim, nodes)
        blocks = gather_blocks(nodes, keys, frame.maps.config.cubic, albedo)
    side = BLOCK if device == CPU else 1
    threads = -(-shape[0] // side), -(-shape[1] // side)
    launch(_gather, threads, device, frame.maps, keys, rim, blocks, with_sky, side, albedo)
    return albedo


@wp.func
def _sample_near_edge(key: KeyMaps, seen: Sighting, owner: int, own: wp.vec4, cubic: float) -> wp.vec4:
    """Taps on another surface are replaced by `own`."""
    left = int(seen.position[0] + 2.0) - 3
    top = int(seen.position[1] + 2.0) - 3
    across = cubic_weights(seen.position[0] - float(left + 1), cubic)
    down = cubic_weights(seen.position[1] - float(top + 1), cubic)
    total = own
    for row in range(wp.max(top, 0), wp.min(top + 4, key.albedo.shape[0])):
        for column in range(wp.max(left, 0), wp.min(left + 4, key.albedo.shape[1])):
            if shows(key.guides[row, column], owner, seen.depth, 3.0):
                total += across[column - left] * down[row - top] * (key.albedo[row, column] - own)
    return total


@wp.func
def _sample_minified(albedo: Image, seen: Sighting, width: float) -> wp.vec4:
    size = wp.vec2(float(albedo.shape[1]), float(albedo.shape[0]))
    count = wp.min(int(width) + 1, 4)
    total = wp.vec4(0.0)
    for row in range(count):
        for column in range(count):
            offset = (wp.vec2(float(column) + 0.5, float(row) + 0.5) / float(count) - wp.vec2(0.5)) * width
            total += sample(albedo, wp.cw_div(seen.position + offset + wp.vec2(0.5), size))
    return total / float(count * count)


@wp.func
def showing_pixel(key: KeyMaps, seen: Sighting, owner: int) -> wp.vec2i:
    """The nearest of the four pixels around that shows the point's own surface, or -1."""
    width = key.albedo.shape[1]
    height = key.albedo.shape[0]
    pixel = to_pixel(seen.position, width, height)
    guide = key.guides[pixel[1], pixel[0]]
    if shows(guide, owner, seen.depth, 1.0):
        return pixel
    if wp.abs(guide.distance) < 1.5:
        for corner in range(4):
            other = to_pixel(seen.position + wp.vec2(float(corner % 2) - 0.5, float(corner // 2) - 0.5), width, height)
            if shows(key.guides[other[1], other[0]], owner, seen.depth, 1.5):
                return other
    return wp.vec2i(-1)


@wp.func
def colour_in(key: KeyMaps, seen: Sighting, owner: int, pixel: wp.vec2i, cubic: float) -> wp.vec4:
    clearance = wp.abs(key.guides[pixel[1], pixel[0]].distance)
    if clearance < NEAR_EDGE:
        return _sample_near_edge(key, seen, owner, key.albedo[pixel[1], pixel[0]], cubic)
    if seen.zoom > MINIFIED:
        return _sample_minified(key.albedo, seen, wp.min(0.85 * seen.zoom, clearance))
    return sample_cubic(key.albedo, seen.position, cubic)


@wp.func
def tone_at(key: KeyMaps, shares: wp.vec2, position: wp.vec2, owner: int) -> wp.vec3:
    """What takes the key's colours these shares of the way to those of the keys before and after it."""
    tones = key.tones
    u = wp.clamp((position[0] + 0.5) * float(tones.shape[2]) / float(key.albedo.shape[1]) - 0.5, 0.0, 1e4)
    v = wp.clamp((position[1] + 0.5) * float(tones.shape[1]) / float(key.albedo.shape[0]) - 0.5, 0.0, 1e4)
    side = wp.where(shares[0] > 0.0, 0, 1)
    total = wp.vec4(0.0, 0.0, 0.0, 1e-9)
    for corner in range(4):
        column = wp.min(int(u) + corner % 2, tones.shape[2] - 1)
        row = wp.min(int(v) + corner // 2, tones.shape[1] - 1)
        tone = tones[side, row, column]
        if int(tone[3]) == owner:
            weight = (1.001 - wp.abs(u - float(column))) * (1.001 - wp.abs(v - float(row)))
            total += weight * rgba(rgb(tone), 1.0)
    return wp.vec3(1.0) + shares[side] / total[3] * rgb(total)


@wp.func
def _without_ridge(albedo: Image, pixel: wp.vec2i, across: wp.vec2i, colour: wp.vec4) -> wp.vec4:
    """Dividing by a shadow leaves a light or a dark line, which would stay when the shadow has moved on."""
    last = wp.vec2i(albedo.shape[1] - 1, albedo.shape[0] - 1)
    before = wp.min(wp.max(pixel - across, wp.vec2i(0)), last)
    after = wp.min(wp.max(pixel + across, wp.vec2i(0)), last)
    first = albedo[before[1], before[0]]
    second = albedo[after[1], after[0]]
    return wp.min(wp.max(colour, wp.min(first, second)), wp.max(first, second))


@wp.func
def _quality(guide: Guide, seen: Sighting) -> float:
    resolution = wp.clamp(wp.abs(seen.resolution), 1e-2, 1.5)
    return wp.abs(guide.confidence) * resolution * resolution * wp.where(seen.resolution < 0.0, 0.01, 1.0)


@wp.func
def _likeness(guide: Guide, light: float, config: Constants) -> float:
    unlike = (guide.light - light) / (config.like_light * (guide.light + light))
    return 1.0 / (1.0 + unlike * unlike)


@wp.func
def _tone(key: WeightedKey, seen: Sighting, owner: int) -> wp.vec3:
    if key.maps.tones.shape[0] > 0 and wp.max(key.tone_shares) > 0.0:
        return tone_at(key.maps, key.tone_shares, seen.position, owner)
    return wp.vec3(1.0)


@kernel
def _trace_nodes(frame: FrameMaps, keys: wp.array[WeightedKey], rim: wp.array2d[int], nodes: wp.array2d[Node]) -> None:
    row, column = wp.tid()
    pixel = BLOCK * wp.vec2i(column, row)
    point = point_at(frame, pixel)
    light = diffuse_at(frame, pixel)[1]
    node = Node()
    is_clear = rim[pixel[1], pixel[0]] == NO_EDGE
    best = float(0.0)
    total = float(1e-30)
    for index in range(wp.min(keys.shape[0], 2)):
        key = keys[index]
        if key.is_nearest:
            seen = project(frame, point, key)
            there = to_pixel(seen.position, key.maps.albedo.shape[1], key.maps.albedo.shape[0])
            guide = key.maps.guides[there[1], there[0]]
            if is_inside(seen.position, key.maps.albedo):
                is_clear = is_clear and wp.abs(guide.distance) > NEAR_EDGE + float(BLOCK) * seen.zoom
                if shows(guide, point.owner, seen.depth, 1.0):
                    is_clear = is_clear and seen.zoom <= MINIFIED
                    best = wp.max(best, _quality(guide, seen))
                    weight = key.weight * _quality(guide, seen) * _likeness(guide, light, frame.config)
                    total += weight
                    node.keys = node.keys | (1 << index)
                    node.positions[2 * index] = seen.position[0]
                    node.positions[2 * index + 1] = seen.position[1]
                    node.gains[index] = rgba(weight * _tone(key, seen, point.owner), weight)
    node.gains = node.gains / total
    node.keys = wp.where(is_clear and best >= frame.config.enough, node.keys, 0)
    nodes[row, column] = node


@kernel
def _gather(
    frame: FrameMaps,
    keys: wp.array[WeightedKey],
    rim: wp.array2d[int],
    blocks: wp.array2d[wp.bool],
    with_sky: bool,
    side: int,
    albedo: Image,
) -> None:
    """A thread for each square of pixels, which lies within one block."""
    row, column = wp.tid()
    if is_in_block(blocks, side * column, side * row):
        return
    for y in range(side * row, wp.min(side * (row + 1), albedo.shape[0])):
        for x in range(side * column, wp.min(side * (column + 1), albedo.shape[1])):
            albedo[y, x] = _albedo_at(frame, keys, rim, with_sky, x, y)


@wp.func(inline=True)
def _albedo_at(
    frame: FrameMaps, keys: wp.array[WeightedKey], rim: wp.array2d[int], with_sky: bool, x: int, y: int
) -> wp.vec4:
    config = frame.config
    point = point_at(frame, wp.vec2i(x, y))
    light = diffuse_at(frame, wp.vec2i(x, y))[1]
    total = wp.vec4(0.0)
    opacity = float(0.0)
    best = float(0.0)
    for index in range(wp.where(with_sky or point.owner != SKY, keys.shape[0], 0)):
        key = keys[index]
        weight = key.weight
        if not key.is_nearest:
            weight *= ramp(best, config.enough, 0.0)
            if weight == 0.0:
                break
        seen = project(frame, point, key)
        if not is_inside(seen.position, key.maps.albedo):
            continue
        pixel = showing_pixel(key.maps, seen, point.owner)
        if pixel[0] < 0:
            continue
        guide = key.maps.guides[pixel[1], pixel[0]]
        colour = colour_in(key.maps, seen, point.owner, pixel, config.cubic)
        if colour[3] < 1e-3 or (guide.confidence < 0.0 and rim[y, x] == NO_EDGE and seen.zoom > 0.75):
            continue
        if wp.dot(guide.across_shadow, guide.across_shadow) > 0:
            has_gone = ramp(wp.abs(light_step(frame, wp.vec2i(x, y), guide.across_shadow)), config.sharp_light, 0.0)
            colour = wp.lerp(colour, _without_ridge(key.maps.albedo, pixel, guide.across_shadow, colour), has_gone)
        quality = _quality(guide, seen)
        total += weight * quality * _likeness(guide, light, config) * times(colour, _tone(key, seen, point.owner))
        opacity = wp.max(opacity, wp.min(colour[3], 1.0))
        if key.is_nearest:
            best = wp.max(best, quality * colour[3])
    return wp.max(total, wp.vec4(0.0)) * (opacity / wp.max(total[3], 1e-30))
