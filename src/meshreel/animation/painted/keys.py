"""Makes a painting ready to be propagated: parts what lies on its surfaces from what goes with its edges."""

from dataclasses import dataclass
from typing import Any

import warp as wp

from meshreel.animation.painted.composite import MIXED, behind_pixel, fringe_light
from meshreel.animation.painted.contours import NO_EDGE, SKY, THIN_LINE, edge_at, edge_coverage, to_float, to_pixel
from meshreel.animation.painted.maps import FrameMaps, Fringe, KeyMaps, lit_colour, shows, times, to_light
from meshreel.animation.painted.paintings import Painting
from meshreel.animation.painted.strokes import Evidence, Strokes, lift_strokes
from meshreel.animation.painted.tones import measure_tones
from meshreel.geometry.kernels import Array, Image, empty, kernel, launch, ramp, struct, upload
from meshreel.scene.camera import Camera


@dataclass(frozen=True, eq=False)
class Key:
    camera: Camera
    is_opaque: bool
    strokes: Strokes
    maps: Any  # KeyMaps


def make_key(painting: Painting, neighbours: Array) -> Key:
    """`neighbours` are the previous and the next painting, as `WeightedKey`s for this one's frame."""
    frame, raw = painting.frame, painting.maps
    shape, device = frame.gbuffer.shape, frame.gbuffer.device
    assert frame.gbuffer.pose
    tones = measure_tones(painting, neighbours)

    def with_maps(albedo: Array, guides: Array) -> Any:
        return struct(KeyMaps, raster=raw.raster, albedo=albedo, guides=guides, tones=tones.grids)

    evidence = struct(
        Evidence,
        frame=frame.maps,
        key=with_maps(raw.albedo, raw.guides),
        neighbours=neighbours,
        is_consistent=tones.is_consistent,
        reach=float(painting.reach),
    )
    picture = wp.clone(painting.picture)
    maps = with_maps(wp.clone(raw.albedo), wp.clone(raw.guides))
    strokes = lift_strokes(painting, evidence, len(frame.gbuffer.pose.objects), picture, maps)
    maps.outlines = upload(strokes.outlines, float, device)
    launch(_clear_edges, shape, device, frame.maps, painting.nearest, wp.clone(maps.albedo), maps)
    maps.rim = struct(Fringe, colour=empty(shape, wp.vec4, device), mattes=empty(shape, wp.vec4, device))
    launch(_lift_rim, shape, device, frame.maps, painting.nearest, picture, maps)
    if strokes.fringe:
        maps.strokes = strokes.fringe
    return Key(frame.gbuffer.camera, painting.is_opaque, strokes, maps)


@kernel
def _clear_edges(frame: FrameMaps, nearest: wp.array2d[int], albedo: Image, key: KeyMaps) -> None:
    """A pixel that an edge or its outline touches takes the colour of one farther into its own surface."""
    y, x = wp.tid()
    guide = key.guides[y, x]
    if nearest[y, x] == NO_EDGE:
        return
    edge = edge_at(frame.edges, nearest[y, x], x, y)
    front = key.guides[edge.front[1], edge.front[0]]
    is_inside = edge.distance < -MIXED or (edge.distance < MIXED and shows(front, guide.owner, guide.depth, 1.5))
    side = wp.where(is_inside, -1.0, 1.0)
    spill = frame.config.spill + wp.min(key.outlines[front.owner], wp.where(is_inside, wp.inf, THIN_LINE))
    missing = spill - side * edge.distance
    is_mixed = not is_inside and edge.distance < frame.config.loose * float(albedo.shape[0])
    if missing > 0.0:
        spot = to_float(wp.vec2i(x, y)) + side * (missing + 0.4) * edge.outwards
        there = to_pixel(spot, albedo.shape[1], albedo.shape[0])
        other = key.guides[there[1], there[0]]
        if shows(other, guide.owner, guide.depth, 2.0 + missing):
            key.albedo[y, x] = albedo[there[1], there[0]]
        elif other.depth < guide.depth or not is_inside:  # a narrow gap, which holds its occluders' colours
            is_mixed = True
    if missing > -1.0 or is_mixed:
        guide.confidence *= wp.lerp(frame.config.made_up, 1.0, ramp(missing, 0.0, -1.0)) * wp.where(is_mixed, -1.0, 1.0)
        key.guides[y, x] = guide


@kernel
def _lift_rim(frame: FrameMaps, nearest: wp.array2d[int], picture: Image, key: KeyMaps) -> None:
    y, x = wp.tid()
    pixel = wp.vec2i(x, y)
    key.rim.colour[y, x] = wp.vec4(0.0)
    key.rim.mattes[y, x] = wp.vec4(0.0, key.guides[y, x].distance, float(SKY), 0.0)
    if nearest[y, x] != NO_EDGE:
        edge = edge_at(frame.edges, nearest[y, x], x, y)
        owner = key.guides[edge.front[1], edge.front[0]].owner
        outside = edge.distance - wp.min(key.outlines[owner], THIN_LINE)
        matte = edge_coverage(outside)
        if outside < frame.config.rim + 1.0:
            behind = lit_colour(frame, key.albedo, behind_pixel(edge, pixel))
            unlit = wp.cw_div(wp.vec3(1.0), fringe_light(frame, edge, pixel))
            painted = times(picture[y, x], unlit)
            behind = times(behind, unlit)
            if key.outlines[owner] == 0.0:
                painted = to_light(painted)
                behind = to_light(behind)
            key.rim.colour[y, x] = painted - (1.0 - matte) * behind
        is_painted = wp.max(picture[y, x][3], picture[edge.front[1], edge.front[0]][3]) > 0.0
        key.rim.mattes[y, x] = wp.vec4(matte, edge.distance, float(owner), wp.where(is_painted, 1.0, 0.0))
