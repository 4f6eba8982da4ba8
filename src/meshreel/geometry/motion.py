"""Motion vectors: where the point at each pixel's centre is at another time."""

import numpy as np
import warp as wp

from meshreel.geometry.centres import Centres, camera_to_pixels
from meshreel.geometry.kernels import Array, Mask, empty, kernel, launch, rgba, struct, upload
from meshreel.geometry.rasteriser import Raster, face_of, interpolate
from meshreel.scene.arrays import Floats
from meshreel.scene.camera import Camera
from meshreel.scene.frame import NO_DEPTH

# A point that passes behind the camera is followed until its w has fallen to this share.
LEAST_W = 0.01


@wp.struct
class _Move:
    places: wp.array[wp.vec3]  # [V]: (x * w, y * w, w) in pixels
    changes: wp.array[wp.vec3]  # [V]: of those
    # Homographies of pixels, less the identity, which leaves small motion its precision.
    ground: wp.mat33
    distance: wp.mat33


def motion_vectors(
    centres: Centres,
    vertices: Floats,  # [V, 3]: the G-buffer's at the other time
    camera: Camera,  # at that time, in the G-buffer's aspect
    ground: Floats,  # [3, 3]: from pixels now to pixels then
    distance: Floats,  # [3, 3]: likewise
) -> Array:  # [2, H, W]: pixels to the right, and down
    gbuffer = centres.gbuffer
    move = struct(
        _Move,
        places=empty(len(vertices), wp.vec3, gbuffer.device),
        changes=empty(len(vertices), wp.vec3, gbuffer.device),
        ground=wp.mat33((ground - np.eye(3)).round(12)),
        distance=wp.mat33((distance - np.eye(3)).round(12)),
    )
    moved = upload(camera.to_camera_space(vertices).astype(np.float32), wp.vec3, gbuffer.device)
    now, then = (wp.mat44(camera_to_pixels(each, gbuffer.size)) for each in (gbuffer.camera, camera))
    launch(_move_vertices, len(vertices), gbuffer.device, gbuffer.raster.positions, moved, now, then, move)
    vectors = empty((2, *gbuffer.shape), float, gbuffer.device)
    launch(_follow, gbuffer.shape, gbuffer.device, centres.raster, centres.weights, centres.depth, move, vectors)
    return vectors


@wp.func
def _in_pixels(projection: wp.mat44, position: wp.vec3) -> wp.vec3:
    place = projection * rgba(position, 1.0)
    return wp.vec3(place[0], place[1], place[3])


@kernel
def _move_vertices(
    positions: wp.array[wp.vec3], moved: wp.array[wp.vec3], now: wp.mat44, then: wp.mat44, move: _Move
) -> None:
    vertex = wp.tid()
    move.places[vertex] = _in_pixels(now, positions[vertex])
    move.changes[vertex] = _in_pixels(then, moved[vertex]) - move.places[vertex]


@kernel
def _follow(raster: Raster, points: wp.array2d[wp.vec3], depth: Mask, move: _Move, vectors: wp.array3d[float]) -> None:
    y, x = wp.tid()
    face = face_of(raster.samples[y, x])
    place = wp.vec3(float(x), float(y), 1.0)
    change = wp.vec3()
    if face >= 0:
        corners = raster.faces[face]
        place = interpolate(move.places, corners, points[y, x])
        change = interpolate(move.changes, corners, points[y, x])
    elif depth[y, x] < NO_DEPTH:
        change = move.ground * place
    else:
        change = move.distance * place
    growth = change[2] / place[2]
    scale = 1.0 / (place[2] * wp.max(1.0 + growth, LEAST_W))
    for axis in range(2):
        vectors[axis, y, x] = (change[axis] - place[axis] * growth) * scale
