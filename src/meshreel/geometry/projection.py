"""Projects points of the surface into a G-buffer: where it sees them, if it does."""

import warp as wp

from meshreel.geometry.anchors import locate
from meshreel.geometry.gbuffer import pixel_size, side_seen, signed_facing
from meshreel.geometry.kernels import rgb
from meshreel.geometry.rasteriser import Raster, depth_of, drawn_face, face_of, follower_of, interpolate

# Surface steeper than this, in depth per unit across the picture, counts as this steep.
STEEPEST = 10.0
# Faces within this many pixels of each other count as one sheet.
ONE_SHEET = 0.005


@wp.struct
class Projected:
    coordinates: wp.vec2  # on the screen, in 0..1 from the top left
    position: wp.vec3  # in camera space
    facing: float  # 1 for a face that is parallel to the picture, and 0 edge-on
    pixel_size: float  # in scene units, at the point's depth
    depth_per_pixel: float  # how far the point's own surface may recede within one pixel
    face: int  # the one that is drawn there
    visible: bool


@wp.func
def project_point(raster: Raster, own_face: int, own_weights: wp.vec3) -> Projected:
    """The depth tolerance is measured in pixels and grows with the slope, so it suits a scene of any size."""
    height = raster.samples.shape[0]
    width = raster.samples.shape[1]
    face = own_face
    weights = own_weights
    is_there = bool(True)
    if follower_of(raster, face) >= 0:
        spot = locate(raster, face, weights)
        face = spot.face
        weights = spot.weights
        is_there = spot.is_there
    corners = raster.faces[face]
    screen = interpolate(raster.screen, corners, weights)
    depth = screen[2]
    u = _bounded((screen[0] / screen[3] + 0.5) / float(width))
    v = _bounded((screen[1] / screen[3] + 0.5) / float(height))
    point = Projected()
    point.coordinates = wp.vec2(u, v)
    point.position = interpolate(raster.positions, corners, weights)
    point.facing = wp.abs(signed_facing(raster, face, point.position))
    point.pixel_size = pixel_size(raster, depth)
    point.depth_per_pixel = point.pixel_size / wp.max(point.facing, 1.0 / STEEPEST)
    point.face = face
    point.visible = False
    is_in_range = is_there and depth >= raster.near and depth <= raster.far
    if u >= 0.0 and u < 1.0 and v >= 0.0 and v < 1.0 and is_in_range:
        x = wp.min(int(u * float(width)), width - 1)
        y = wp.min(int(v * float(height)), height - 1)
        sample = raster.samples[y, x]
        front = face_of(sample)
        if front >= 0:
            front = drawn_face(raster, front, x, y)
        if front == face:
            point.visible = True
        elif wp.abs(depth - depth_of(sample)) <= point.depth_per_pixel:
            point.visible = _is_same_sheet(raster, front, face, point)
    return point


@wp.func
def _bounded(coordinate: float) -> float:
    return wp.where(wp.isnan(coordinate), -1.0, wp.clamp(coordinate, -1.0, 2.0))


@wp.func
def _is_same_sheet(raster: Raster, front: int, face: int, point: Projected) -> bool:
    """The far side of a thin slab is within any depth tolerance, but is turned the other way.

    So are the doubles that make a sheet two-sided, which lie in the front face's plane, and flipped neighbours, which
    run along an edge in the same direction.
    """
    if side_seen(raster, front) * side_seen(raster, face) > 0.0:
        return True
    theirs = raster.faces[front]
    ours = raster.faces[face]
    gap = wp.dot(rgb(raster.normals[front]), point.position - raster.positions[theirs[0]])
    if wp.abs(gap) < ONE_SHEET * point.pixel_size:
        return True
    for i in range(3):
        for j in range(3):
            if theirs[i] == ours[j] and theirs[(i + 1) % 3] == ours[(j + 1) % 3]:
                return True
    return False
