"""Finds what was painted past a silhouette, such as outlines and fur, and takes it off the surface behind.

A stroke is joined to its edge, and is unlike what lies behind: as another key shows it, or as it is farther out.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import warp as wp
from numpy.typing import NDArray

from meshreel.animation.painted.contours import NO_EDGE, SKY, THIN_LINE, Edge, edge_at, edge_in, to_float, to_pixel
from meshreel.animation.painted.maps import (
    FrameMaps,
    Fringe,
    KeyMaps,
    WeightedKey,
    diffuse_at,
    light_step,
    lit_colour,
    times,
    to_light,
)
from meshreel.animation.painted.paintings import Painting
from meshreel.animation.painted.propagation import tone_at
from meshreel.animation.painted.tones import seen_clearly
from meshreel.geometry.kernels import Array, Image, Mask, empty, kernel, launch, ramp, rgb, rgba, struct, upload

# Nearer to its edge than this, a pixel differs by being antialiased.
FIRST_STEP = 1.4
# An object has strokes if this share of its edge has one. So it has if some are longer, and together wider, than this
# share of the picture's height. A few pixels' are chance.
COMMON, LONG, FEWEST = 0.2, 0.012, 6
# An object has an outline if this share of its edge has a line. It is no wider than this share of the picture's height.
MOST = 0.45
WIDEST_OUTLINE = 0.008
UNDECIDED = -1.0
# Beside an edge, light that is not modelled may darken a colour to this share.
SHADE = 0.72
INK = 0.24  # no channel of it is brighter


@wp.struct
class Evidence:
    frame: FrameMaps
    key: KeyMaps
    neighbours: wp.array[WeightedKey]
    is_consistent: bool  # they are the same painting, so that they alone can tell
    reach: float


@dataclass(frozen=True, eq=False)
class Strokes:
    outlines: NDArray[np.float32]  # [owners]: the width that at least half of its edge has
    stroked: NDArray[np.bool_]  # [owners]
    reach: int = 0
    fringe: Any = None


def lift_strokes(painting: Painting, evidence: Any, owner_count: int, picture: Image, key: Any) -> Strokes:
    """`picture` and `key` start as copies of the painting's, and lose the strokes."""
    shape, device = picture.shape, str(picture.device)
    edges = painting.frame.edges
    lengths = wp.zeros(shape, float, device=device)
    launch(_measure_strokes, shape, device, evidence, picture, edges.fronts, lengths)
    fronts = edges.fronts.numpy()
    found = lengths.numpy()[fronts != SKY]
    owners = fronts[fronts != SKY]
    decided, lined, drawn, long = (
        np.bincount(owners[found > least], minlength=owner_count)
        for least in (UNDECIDED, 0, THIN_LINE, 2 + LONG * shape[0])
    )
    stroked = (drawn > FEWEST + COMMON * decided) | (long > FEWEST + LONG * (shape[0] + decided))
    # A dark object shows little of its outline, so less evidence will do where most others have one.
    usual = COMMON / 2 if lined.sum() > MOST * decided.sum() else MOST
    outlines = np.where(lined > FEWEST + usual * decided, THIN_LINE, 0).astype(np.float32)
    for owner in np.flatnonzero(stroked & (outlines > 0)):
        outlines[owner] = np.clip(
            np.median(found[(owners == owner) & (found >= 0)]), THIN_LINE, 1 + WIDEST_OUTLINE * shape[0]
        )
    if not stroked.any():
        return Strokes(outlines, stroked)
    reach = min(painting.reach, int(1.5 * found[stroked[owners]].max()) + 3)
    chosen: Array = upload(stroked, wp.bool, device)
    near = wp.zeros(shape, float, device=device)
    launch(_mark_surroundings, shape, device, evidence.frame, edges.fronts, chosen, lengths, near)
    fringe = struct(Fringe, colour=empty(shape, wp.vec4, device), mattes=empty(shape, wp.vec4, device))
    inputs = evidence, edges.nearest(reach + 2, chosen), near, upload(outlines, float, device)
    launch(_lift, shape, device, *inputs, picture, key, fringe)
    return Strokes(outlines, stroked, reach, fringe)


@wp.struct
class _Behind:
    albedo: wp.vec4
    difference: float  # of the pixel from the most similar thing that may be there, or UNDECIDED


@wp.func
def _difference(first: wp.vec4, second: wp.vec4, light: wp.vec3) -> float:
    """Apart from what a little more or less light would explain."""
    gain = wp.clamp(wp.dot(rgb(first), rgb(second)) / wp.max(wp.length_sq(rgb(second)), 1e-6), SHADE, 1.0 / SHADE)
    return wp.max(wp.abs(times(first - rgba(gain * rgb(second), second[3]), light)))


@wp.func
def _behind(evidence: Evidence, pixel: wp.vec2i, edge: Edge) -> _Behind:
    key = evidence.key
    own = key.albedo[pixel[1], pixel[0]]
    owner = key.guides[pixel[1], pixel[0]].owner
    light = diffuse_at(evidence.frame, pixel)
    behind = _Behind()
    behind.albedo = own
    least = float(wp.inf)
    # A palette from farther out, or in a narrow place from less far.
    along = wp.vec2(-edge.outwards[1], edge.outwards[0])
    total = wp.vec4(0.0)
    count = float(0.0)
    previous = own
    variety = float(0.0)
    reach = evidence.reach
    while count == 0.0 and reach > wp.max(1.3 * edge.distance, 0.2 * evidence.reach):
        for index in range(int(0), 15):
            out = reach * (1.0 + 0.3 * float(index % 3)) - edge.distance
            spot = to_float(pixel) + out * edge.outwards + 0.35 * reach * float(index // 3 - 2) * along
            there = to_pixel(spot, key.albedo.shape[1], key.albedo.shape[0])
            guide = key.guides[there[1], there[0]]
            if guide.owner == owner and wp.abs(guide.distance) > 0.6 * reach:
                least = wp.min(least, _difference(own, key.albedo[there[1], there[0]], light))
                if count > 0.0:
                    variety = wp.max(variety, _difference(previous, key.albedo[there[1], there[0]], light))
                previous = key.albedo[there[1], there[0]]
                total += previous
                count += 1.0
        reach /= 3.0
    if count > 0.0:
        behind.albedo = total / count
    from_keys = float(wp.inf)
    for side in range(evidence.neighbours.shape[0]):
        clearance = wp.min(2.0 * edge.distance + 4.0, evidence.reach)
        other = wp.vec4(0.0)
        if evidence.neighbours[side].weight > 0.0:
            other = seen_clearly(evidence.frame, pixel, evidence.neighbours[side], clearance)
        if other[3] > 0.0:
            if key.tones.shape[0] > 0:
                tone = tone_at(key, wp.vec2(float(1 - side), float(side)), to_float(pixel), owner)
                other = times(other, wp.cw_div(wp.vec3(1.0), tone))
            if _difference(own, other, light) < from_keys:
                from_keys = _difference(own, other, light)
                behind.albedo = other
    least = wp.where(evidence.is_consistent and from_keys < wp.inf, from_keys, wp.min(least, from_keys))
    # On a pattern, with no other key to ask, only ink and the occluder's own colour are sure to be no part of it.
    is_sure = from_keys < wp.inf or (count >= 4.0 and variety < evidence.frame.config.faint)
    inner = to_pixel(to_float(edge.front) - 3.0 * edge.outwards, key.albedo.shape[1], key.albedo.shape[0])
    is_fur = _difference(own, key.albedo[inner[1], inner[0]], light) < evidence.frame.config.drawn
    is_ink = wp.max(rgb(times(own, light))) < INK * own[3]
    is_own = key.guides[edge.front[1], edge.front[0]].owner == owner
    if is_own and edge.distance > 1.0 + WIDEST_OUTLINE * float(key.albedo.shape[0]):
        least = 0.0
    # Nor is a shadow that is a little off where we think it is.
    width = wp.max(2, int(0.25 * evidence.reach))
    is_sure = (
        is_sure and wp.abs(light_step(evidence.frame, pixel, wp.vec2i(width, 0))) < evidence.frame.config.sharp_light
    )
    is_sure = (
        is_sure and wp.abs(light_step(evidence.frame, pixel, wp.vec2i(0, width))) < evidence.frame.config.sharp_light
    )
    if not (is_sure or is_ink or (is_fur and not is_own)):
        least = wp.inf
    behind.difference = wp.where(least < wp.inf, least, UNDECIDED)
    return behind


@wp.func
def _is_lined(picture: Image, edge: Edge, place: wp.vec2, least: float) -> bool:
    """Whether the pixels on an edge are no mix of its two sides."""
    inner = to_pixel(place - 2.0 * edge.outwards, picture.shape[1], picture.shape[0])
    outer = to_pixel(place + 2.0 * edge.outwards, picture.shape[1], picture.shape[0])
    low = wp.min(picture[inner[1], inner[0]], picture[outer[1], outer[0]])
    high = wp.max(picture[inner[1], inner[0]], picture[outer[1], outer[0]])
    front = picture[edge.front[1], edge.front[0]]
    back = picture[edge.back[1], edge.back[0]]
    return wp.max(wp.max(low - wp.min(front, back), wp.max(front, back) - high)) > 0.6 * least


@kernel
def _measure_strokes(evidence: Evidence, picture: Image, fronts: wp.array2d[int], lengths: Mask) -> None:
    """Marches out from each edge. What is still unlike its surroundings at the end is no stroke."""
    y, x = wp.tid()
    if fronts[y, x] == SKY:
        return
    edge = edge_in(evidence.frame.edges, wp.vec2i(x, y), x, y)
    start = wp.vec2(float(x), float(y)) - edge.distance * edge.outwards
    length = wp.where(_is_lined(picture, edge, start, evidence.frame.config.drawn), THIN_LINE, 0.0)
    front = evidence.key.guides[edge.front[1], edge.front[0]]
    back = evidence.key.guides[edge.back[1], edge.back[0]]
    if back.depth - front.depth < wp.min(front.tolerance, back.tolerance):  # they touch, and darken each other
        lengths[y, x] = wp.where(length > 0.0, length, UNDECIDED)
        return
    edge.distance = FIRST_STEP
    while edge.distance < evidence.reach:
        pixel = to_pixel(start + edge.distance * edge.outwards, fronts.shape[1], fronts.shape[0])
        difference = UNDECIDED
        if evidence.key.guides[pixel[1], pixel[0]].distance > 0.75:
            difference = _behind(evidence, pixel, edge).difference
        if difference < 0.5 * (evidence.frame.config.faint + evidence.frame.config.drawn):
            lengths[y, x] = wp.where(difference == UNDECIDED and length == 0.0, UNDECIDED, length)
            return
        length = edge.distance + 0.5
        edge.distance += 1.0 + 0.1 * edge.distance


@kernel
def _mark_surroundings(
    frame: FrameMaps, fronts: wp.array2d[int], chosen: wp.array[wp.bool], lengths: Mask, near: Mask
) -> None:
    """A stroke may bend away from the march, so all around its middle is looked at."""
    y, x = wp.tid()
    if lengths[y, x] > THIN_LINE and chosen[fronts[y, x]]:
        outwards = edge_in(frame.edges, wp.vec2i(x, y), x, y).outwards
        middle = to_pixel(wp.vec2(float(x), float(y)) + 0.6 * lengths[y, x] * outwards, near.shape[1], near.shape[0])
        radius = int(0.7 * lengths[y, x]) + 1
        for row in range(wp.max(middle[1] - radius, 0), wp.min(middle[1] + radius + 1, near.shape[0])):
            for column in range(wp.max(middle[0] - radius, 0), wp.min(middle[0] + radius + 1, near.shape[1])):
                near[row, column] = 1.0


@kernel
def _lift(
    evidence: Evidence,
    nearest: wp.array2d[int],
    near: Mask,
    outlines: wp.array[float],
    picture: Image,
    key: KeyMaps,
    fringe: Fringe,
) -> None:
    y, x = wp.tid()
    pixel = wp.vec2i(x, y)
    fringe.colour[y, x] = wp.vec4(0.0)
    fringe.mattes[y, x] = wp.vec4(0.0, evidence.reach + 2.0, float(SKY), 0.0)
    if nearest[y, x] == NO_EDGE:
        return
    frame = evidence.frame
    edge = edge_at(frame.edges, nearest[y, x], x, y)
    front = evidence.key.guides[edge.front[1], edge.front[0]]
    guide = evidence.key.guides[y, x]
    outline = outlines[front.owner]
    matte = float(0.0)
    if edge.distance > 0.0 and guide.depth > 0.9 * front.depth and (near[y, x] > 0.0 or edge.distance < outline + 1.0):
        behind = _behind(evidence, pixel, edge)
        matte = ramp(behind.difference, frame.config.faint, frame.config.drawn)
        if behind.difference == UNDECIDED:
            matte = ramp(edge.distance, outline + 0.5, outline - 0.5)
        if matte > 0.0 and edge.distance > 0.75:
            key.albedo[y, x] = behind.albedo
        guide.confidence *= wp.where(matte > 0.0, 0.01, 0.3)
        key.guides[y, x] = guide
    if matte > 0.0:
        painted = picture[y, x]
        if edge.distance > 0.75:
            picture[y, x] = lit_colour(frame, key.albedo, pixel)
        # It is at least as opaque as it darkens, or over a darker background it would give less than black.
        kept = wp.cw_div(rgb(to_light(painted)), rgb(to_light(picture[y, x])) + wp.vec3(1e-6))
        matte = wp.max(matte, 1.0 - wp.min(kept))
        unlit = wp.cw_div(wp.vec3(1.0), diffuse_at(frame, edge.front))
        fringe.colour[y, x] = to_light(times(painted, unlit)) - (1.0 - matte) * to_light(times(picture[y, x], unlit))
    is_painted = wp.max(wp.max(matte, picture[y, x][3]), picture[edge.front[1], edge.front[0]][3]) > 0.0
    fringe.mattes[y, x] = wp.vec4(matte, edge.distance, float(front.owner), wp.where(is_painted, 1.0, 0.0))
