"""What lies at each pixel's centre, found from the samples around it.

Depth, UVs and motion are read there. Their mean across an edge would be a value that no surface has.
"""

from dataclasses import dataclass

import numpy as np
import warp as wp

from meshreel.geometry.gbuffer import SUPERSAMPLING, GBuffer, pixel_size
from meshreel.geometry.kernels import Array, Mask, empty, kernel, launch
from meshreel.geometry.rasteriser import Raster, barycentrics, depth_of, drawn_face, face_of, follower_of, interpolate
from meshreel.scene.arrays import Floats
from meshreel.scene.camera import Camera
from meshreel.scene.frame import NO_DEPTH

SAMPLES = SUPERSAMPLING**2
# Samples lie on one surface if their depths are within this many pixels' widths.
ONE_SURFACE = 6.0


@wp.struct
class Centre:
    face: int  # negative where there is none
    weights: wp.vec3  # barycentric


@dataclass(frozen=True, eq=False)
class Centres:
    gbuffer: GBuffer
    points: Array  # [H, W] of Centre
    depth: Mask  # also of the ground, and else NO_DEPTH


def find_centres(gbuffer: GBuffer, ground_level: float | None = None) -> Centres:
    points = empty(gbuffer.shape, Centre, gbuffer.device)
    depth = empty(gbuffer.shape, float, gbuffer.device)
    ground = np.zeros((2, 3))
    if ground_level is not None and (plane := ground_to_pixels(gbuffer, gbuffer.camera, ground_level)) is not None:
        from_pixels = np.linalg.inv(plane[[0, 1, 3]])
        ground = np.array([plane[2] @ from_pixels, from_pixels[2]])
    launch(_find_centres, gbuffer.shape, gbuffer.device, gbuffer.raster, *map(wp.vec3, ground), points, depth)
    return Centres(gbuffer, points, depth)


def camera_to_pixels(camera: Camera, size: tuple[int, int]) -> Floats:  # [4, 4]
    """Gives (x * w, y * w, depth, w), where pixels' centres lie on whole x and y."""
    width, height = size
    clip_to_pixels = np.diag([width / 2, -height / 2, 1, 1])
    clip_to_pixels[:2, 3] = (width - 1) / 2, (height - 1) / 2
    return clip_to_pixels @ camera.camera_to_clip


def ground_to_pixels(gbuffer: GBuffer, camera: Camera, level: float) -> Floats | None:  # [4, 3]
    """From (x, z, 1) on the ground, counted from under the G-buffer's camera. None where that cannot see it."""
    own = gbuffer.camera
    if own.position[1] <= level or (own.is_orthographic and own.forward[1] > -1e-6):
        return None
    ground_to_world = np.array([[1, 0, own.position[0]], [0, 0, level], [0, 1, own.position[2]], [0, 0, 1]])
    return camera_to_pixels(camera, gbuffer.size) @ camera.world_to_camera @ ground_to_world


@wp.func
def _weights_at_centre(raster: Raster, face: int, x: int, y: int) -> wp.vec3:
    """One is negative where the centre lies outside the face."""
    corners = raster.faces[face]
    a = raster.screen[corners[0]]
    b = raster.screen[corners[1]]
    c = raster.screen[corners[2]]
    centre = float(SUPERSAMPLING) * wp.vec2(float(x) + 0.5, float(y) + 0.5) - wp.vec2(0.5)
    w = wp.vec3(a[3], b[3], c[3])
    areas = wp.cross(wp.vec3(a[0], b[0], c[0]) - centre[0] * w, wp.vec3(a[1], b[1], c[1]) - centre[1] * w)
    total = areas[0] + areas[1] + areas[2]
    if wp.abs(total) < 1e-36:
        return wp.vec3(1.0 / 3.0)
    return areas / total


@wp.func
def sample_place(x: int, y: int, index: int) -> wp.vec2i:
    return wp.vec2i(SUPERSAMPLING * x + index % SUPERSAMPLING, SUPERSAMPLING * y + index // SUPERSAMPLING)


@wp.func
def _sample(raster: Raster, x: int, y: int, index: int) -> wp.int64:
    place = sample_place(x, y, index)
    return raster.samples[place[1], place[0]]


@wp.func
def drawn_at(raster: Raster, place: wp.vec2i) -> int:
    """The face that gives a sample its position and its normal, or -1."""
    face = face_of(raster.samples[place[1], place[0]])
    if face < 0:
        return -1
    return drawn_face(raster, face, place[0], place[1])


@wp.func
def is_one_face(raster: Raster, x: int, y: int) -> bool:
    """Or the background alone. A remeshed object's never count as one."""
    face = face_of(_sample(raster, x, y, 0))
    others = int(0)
    for index in range(1, SAMPLES):
        others = others | (face_of(_sample(raster, x, y, index)) ^ face)
    if others != 0 or face < 0:
        return others == 0
    return follower_of(raster, face) < 0


@wp.func
def _sample_for_centre(raster: Raster, x: int, y: int) -> int:
    """The nearest surface has the centre if it has most of the samples, or if one of their faces holds it."""
    nearest = NO_DEPTH
    for index in range(SAMPLES):
        nearest = wp.min(nearest, depth_of(_sample(raster, x, y, index)))
    behind = nearest + ONE_SURFACE * pixel_size(raster, nearest)
    best = wp.vec2i(0)  # in front, and behind: the samples whose faces come nearest to holding the centre
    margins = wp.vec2(-1e30)
    in_front = int(0)
    for index in range(SAMPLES):
        layer = wp.where(depth_of(_sample(raster, x, y, index)) > behind, 1, 0)
        in_front += 1 - layer
        margin = -1e29
        face = drawn_at(raster, sample_place(x, y, index))
        if face >= 0:
            margin = wp.min(_weights_at_centre(raster, face, x, y))
        if margin > margins[layer]:
            margins[layer] = margin
            best[layer] = index
    return wp.where(2 * in_front > SAMPLES or margins[0] >= 0.0, best[0], best[1])


@kernel
def _find_centres(raster: Raster, above: wp.vec3, below: wp.vec3, points: wp.array2d[Centre], depth: Mask) -> None:
    """The ground's depth is the ratio of two functions that are linear on the screen."""
    y, x = wp.tid()
    place = sample_place(x, y, 0)
    if not is_one_face(raster, x, y):
        place = sample_place(x, y, _sample_for_centre(raster, x, y))
    centre = Centre()
    centre.face = face_of(raster.samples[place[1], place[0]])
    distance = NO_DEPTH
    if centre.face >= 0:
        drawn = drawn_face(raster, centre.face, place[0], place[1])
        weights = wp.max(_weights_at_centre(raster, drawn, x, y), wp.vec3(0.0))
        centre.weights = weights / (weights[0] + weights[1] + weights[2])
        distance = -interpolate(raster.positions, raster.faces[drawn], centre.weights)[2]
        if drawn != centre.face:
            centre.weights = barycentrics(raster, centre.face, place[0], place[1])
    else:
        pixel = wp.vec3(float(x), float(y), 1.0)
        if wp.dot(above, pixel) * wp.dot(below, pixel) > 0.0:
            distance = wp.min(wp.dot(above, pixel) / wp.dot(below, pixel), NO_DEPTH)
    points[y, x] = centre
    depth[y, x] = distance
