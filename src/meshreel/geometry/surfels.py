"""Points of a G-buffer, with all that light needs to know of them. They are in a `Tracer`'s space."""

from typing import Any

import numpy as np
import warp as wp

from meshreel.geometry.anchors import locate
from meshreel.geometry.gbuffer import SUPERSAMPLING, GBuffer, pixel_size, side_seen
from meshreel.geometry.holdouts import FIRST_CATCHER
from meshreel.geometry.kernels import Array, empty, kernel, launch, rgb, struct
from meshreel.geometry.normals import corner_normals, smooth_normal
from meshreel.geometry.occluders import Tracer
from meshreel.geometry.probes import Probes, upload_probes
from meshreel.geometry.rasteriser import Raster, barycentrics, drawn_face, face_of, interpolate

# In place of a face. A shadow catcher has the number that its sample has.
NOTHING, GROUND = -1, -2
# The depth of the background, which is finite so that depths can be subtracted.
DISTANT = 1e15


@wp.struct
class Surfel:
    position: wp.vec3  # lifted a little, so that its rays clear its own face
    normal: wp.vec3  # smooth, on the side that the camera sees
    depth: float
    face: int
    baked: float  # the light that its texture holds already


@wp.struct
class Viewer:
    raster: Raster
    normals: wp.array2d[wp.vec3]
    camera_to_world: wp.mat33
    eye: wp.vec3
    # A sample (x, y, 1) at depth d lies at ray_origin * sample + d * ray_direction * sample.
    ray_origin: wp.mat33
    ray_direction: wp.mat33
    ground: float
    baked: wp.array[wp.vec3]  # [F], at the corners; or empty


def viewer_of(gbuffer: GBuffer, tracer: Tracer) -> Any:
    camera = gbuffer.camera
    height, width = gbuffer.raster.samples.shape
    sample_to_clip = np.array([[2 / width, 0, 1 / width - 1], [0, -2 / height, 1 - 1 / height], [0, 0, 1]])
    camera_to_world = camera.world_to_camera[:3, :3].T
    clip_to_world = camera_to_world @ np.linalg.inv(camera.camera_to_clip[:3, :3])
    eye = camera.position - tracer.origin
    origin = np.outer(eye - clip_to_world @ camera.camera_to_clip[:3, 3], [0, 0, 1])
    direction = clip_to_world @ sample_to_clip
    if camera.is_orthographic:
        origin += clip_to_world[:, :2] @ sample_to_clip[:2]
        direction = np.outer(clip_to_world[:, 2], [0, 0, 1])
    return struct(
        Viewer,
        raster=gbuffer.raster,
        normals=corner_normals(gbuffer),
        camera_to_world=wp.mat33(camera_to_world),
        eye=wp.vec3(eye),
        ray_origin=wp.mat33(origin),
        ray_direction=wp.mat33(direction),
        ground=tracer.ground,
    )


def cell_surfels(viewer: Any, shape: tuple[int, int], step: int) -> Array:
    """Near the middle of each cell of `step` by `step` pixels."""
    device = viewer.normals.device
    surfels = empty(shape, Surfel, device)
    launch(_read_cells, shape, device, viewer, step, surfels)
    return surfels


def probe_surfels(viewer: Any, probes: Probes) -> Array:
    device = str(viewer.normals.device)
    surfels = empty(len(probes), Surfel, device)
    launch(_read_probes, len(probes), device, viewer, *upload_probes(probes, device), surfels)
    return surfels


@wp.func
def _surfel_on(viewer: Viewer, face: int, weights: wp.vec3) -> Surfel:
    """It is lifted onto the smooth surface that its normals describe, or facets would shadow it (Hanika 2021)."""
    raster = viewer.raster
    corners = raster.faces[face]
    position = interpolate(raster.positions, corners, weights)
    depth = -position[2]
    lift = side_seen(raster, face) * (0.05 * pixel_size(raster, depth) + 2e-5 * depth) * rgb(raster.normals[face])
    for corner in range(3):
        normal = viewer.normals[face, corner]
        below = wp.max(wp.dot(raster.positions[corners[corner]] - position, normal), 0.0)
        lift += 0.5 * weights[corner] * below * normal
    surfel = Surfel()
    surfel.position = viewer.eye + viewer.camera_to_world * (position + lift)
    surfel.normal = viewer.camera_to_world * smooth_normal(viewer.normals, face, weights)
    surfel.depth = depth
    surfel.face = face
    surfel.baked = 1.0
    return surfel


@wp.func
def _baked_at(viewer: Viewer, face: int, weights: wp.vec3) -> float:
    if viewer.baked.shape[0] == 0:
        return 1.0
    return wp.dot(viewer.baked[face], weights)


@wp.func
def ground_depth(viewer: Viewer, x: int, y: int) -> float:
    """At a sample that shows no face."""
    sample = wp.vec3(float(x), float(y), 1.0)
    height = wp.dot(viewer.ray_origin[1], sample) - viewer.ground
    fall = -wp.dot(viewer.ray_direction[1], sample)
    if height > 0.0 and fall > 0.0:
        return wp.min(height / fall, DISTANT)
    return DISTANT


@wp.func
def surfel_at(viewer: Viewer, column: int, row: int) -> Surfel:
    x = wp.min(column, viewer.raster.samples.shape[1] - 1)
    y = wp.min(row, viewer.raster.samples.shape[0] - 1)
    face = face_of(viewer.raster.samples[y, x])
    surfel = Surfel()
    if face != NOTHING:
        drawn = FIRST_CATCHER - face
        if face >= 0:
            drawn = drawn_face(viewer.raster, face, x, y)
        surfel = _surfel_on(viewer, drawn, barycentrics(viewer.raster, drawn, x, y))
        surfel.face = face
        if face >= 0 and viewer.baked.shape[0] > 0:
            surfel.baked = _baked_at(viewer, face, barycentrics(viewer.raster, face, x, y))
        return surfel
    surfel.depth = ground_depth(viewer, x, y)
    surfel.face = NOTHING
    if surfel.depth < DISTANT:
        sample = wp.vec3(float(x), float(y), 1.0)
        position = viewer.ray_origin * sample + surfel.depth * (viewer.ray_direction * sample)
        surfel.position = wp.vec3(position[0], viewer.ground + 1e-4 * surfel.depth, position[2])
        surfel.normal = wp.vec3(0.0, 1.0, 0.0)
        surfel.face = GROUND
    return surfel


@wp.func
def towards_eye(viewer: Viewer, surfel: Surfel) -> wp.vec3:
    if viewer.raster.is_orthographic:
        return viewer.camera_to_world * wp.vec3(0.0, 0.0, 1.0)
    return wp.normalize(viewer.eye - surfel.position)


@wp.func
def is_one_surface(first: Surfel, second: Surfel) -> bool:
    """Whether two nearby surfels may share their light: they face alike, and lie nearly in one plane."""
    if first.face == second.face:
        return True
    between = second.position - first.position
    apart = wp.dot(between, first.normal + second.normal)
    return wp.dot(first.normal, second.normal) > 0.6 and apart * apart <= 0.4 * wp.length_sq(between)


@kernel
def _read_cells(viewer: Viewer, step: int, surfels: wp.array2d[Surfel]) -> None:
    y, x = wp.tid()
    surfels[y, x] = surfel_at(viewer, SUPERSAMPLING * step * x + step - 1, SUPERSAMPLING * step * y + step - 1)


@kernel
def _read_probes(viewer: Viewer, faces: wp.array[int], weights: wp.array[wp.vec3], surfels: wp.array[Surfel]) -> None:
    index = wp.tid()
    spot = locate(viewer.raster, faces[index], weights[index])
    surfel = _surfel_on(viewer, spot.face, spot.weights)
    surfel.face = faces[index]
    surfel.baked = _baked_at(viewer, faces[index], weights[index])
    surfels[index] = surfel
