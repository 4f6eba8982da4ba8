"""What lies at each pixel's centre: one more sample of a G-buffer's own triangles, amid those that it has.

Depth, UVs and motion are read there. Their mean across an edge would be a value that no surface has.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import warp as wp

from meshreel.geometry.anchors import anchor_samples
from meshreel.geometry.cutouts import bind_cutouts
from meshreel.geometry.gbuffer import GBuffer
from meshreel.geometry.holdouts import hold_out
from meshreel.geometry.kernels import Array, Mask, empty, kernel, launch, struct
from meshreel.geometry.rasteriser import Raster, barycentrics, depth_of, draw, face_of
from meshreel.scene.arrays import Floats
from meshreel.scene.camera import Camera
from meshreel.scene.frame import NO_DEPTH


@dataclass(frozen=True, eq=False)
class Centres:
    gbuffer: GBuffer
    raster: Any  # a Raster with one sample to a pixel
    weights: Array  # [H, W] of vec3: barycentric, wherever there is a face
    depth: Mask  # also of the ground, and else NO_DEPTH


def find_centres(gbuffer: GBuffer, ground_level: float | None = None) -> Centres:
    objects = gbuffer.pose.objects if gbuffer.pose else ()
    raster = struct(Raster, **{name: getattr(gbuffer.raster, name) for name in Raster.vars})  # type: ignore[attr-defined]
    draw(raster, camera_to_pixels(gbuffer.camera, gbuffer.size), gbuffer.shape, bind_cutouts(objects, gbuffer.device))
    hold_out(raster, objects, raster.samples)
    anchor_samples(raster)
    ground = np.zeros((2, 3))
    if ground_level is not None and (plane := ground_to_pixels(gbuffer, gbuffer.camera, ground_level)) is not None:
        from_pixels = np.linalg.inv(plane[[0, 1, 3]])
        ground = np.array([plane[2] @ from_pixels, from_pixels[2]])
    depth = empty(gbuffer.shape, float, gbuffer.device)
    weights = empty(gbuffer.shape, wp.vec3, gbuffer.device)
    launch(_read, gbuffer.shape, gbuffer.device, raster, *map(wp.vec3, ground), weights, depth)
    return Centres(gbuffer, raster, weights, depth)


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


@kernel
def _read(raster: Raster, above: wp.vec3, below: wp.vec3, weights: wp.array2d[wp.vec3], depth: Mask) -> None:
    """The ground's depth is the ratio of two functions that are linear on the screen."""
    y, x = wp.tid()
    pixel = wp.vec3(float(x), float(y), 1.0)
    distance = NO_DEPTH
    sample = raster.samples[y, x]
    if face_of(sample) >= 0:
        distance = depth_of(sample)
        weights[y, x] = barycentrics(raster, face_of(sample), x, y)
    elif wp.dot(above, pixel) * wp.dot(below, pixel) > 0.0:
        distance = wp.min(wp.dot(above, pixel) / wp.dot(below, pixel), NO_DEPTH)
    depth[y, x] = distance
