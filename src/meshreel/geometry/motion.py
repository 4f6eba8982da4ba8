"""Motion vectors: where the point at each pixel's centre is at another time."""

import numpy as np
import warp as wp

from meshreel.geometry.centres import Centres, camera_to_pixels
from meshreel.geometry.kernels import Array, Mask, empty, kernel, launch, rgba, struct, upload
from meshreel.geometry.rasteriser import Raster, barycentrics, face_of, interpolate
from meshreel.scene.arrays import Floats
from meshreel.scene.camera import Camera
from meshreel.scene.frame import NO_DEPTH

# A point that passes behind the camera is followed until its w has fallen to this share.
LEAST_W = 0.01


@wp.struct
class _Move:
    positions: wp.array[wp.vec3]  # [V], in the other camera's space
    now: wp.mat44  # from camera space to pixels
    then: wp.mat44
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
        positions=upload(camera.to_camera_space(vertices).astype(np.float32), wp.vec3, gbuffer.device),
        now=wp.mat44(camera_to_pixels(gbuffer.camera, gbuffer.size)),
        then=wp.mat44(camera_to_pixels(camera, gbuffer.size)),
        ground=wp.mat33((ground - np.eye(3)).round(12)),
        distance=wp.mat33((distance - np.eye(3)).round(12)),
    )
    vectors = empty((2, *gbuffer.shape), float, gbuffer.device)
    launch(_follow, gbuffer.shape, gbuffer.device, centres.raster, centres.depth, move, vectors)
    return vectors


@kernel
def _follow(raster: Raster, depth: Mask, move: _Move, vectors: wp.array3d[float]) -> None:
    y, x = wp.tid()
    face = face_of(raster.samples[y, x])
    pixel = wp.vec3(float(x), float(y), 1.0)
    change = wp.where(depth[y, x] < NO_DEPTH, move.ground, move.distance) * pixel
    if face >= 0:
        weights = barycentrics(raster, face, x, y)
        corners = raster.faces[face]
        now = move.now * rgba(interpolate(raster.positions, corners, weights), 1.0)
        then = move.then * rgba(interpolate(move.positions, corners, weights), 1.0)
        pixel = wp.vec3(now[0], now[1], now[3]) / now[3]
        change = wp.vec3(then[0] - now[0], then[1] - now[1], then[3] - now[3]) / now[3]
    w = wp.max(1.0 + change[2], LEAST_W)
    for axis in range(2):
        vectors[axis, y, x] = (change[axis] - pixel[axis] * change[2]) / w
