"""Pictures of the geometry alone: clay, and the passes that a compositor uses. None needs a model or torch."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import warp as wp
from numpy.typing import NDArray

from meshreel.geometry.atlas import unwrap
from meshreel.geometry.filters import store
from meshreel.geometry.gbuffer import SAMPLE_SHARE, SUPERSAMPLING, GBuffer, rasterise, side_seen
from meshreel.geometry.kernels import CPU, Array, Image, Size, empty, full, kernel, launch, rgb, rgba, upload
from meshreel.geometry.rasteriser import Raster, barycentrics, depth_of, face_of
from meshreel.geometry.threads import map_frames
from meshreel.scene.shot import Shot

CLAY = wp.constant(wp.vec3(0.8, 0.78, 0.75))
BACKGROUND = wp.constant(wp.vec3(0.17, 0.18, 0.2))
LIGHT = wp.constant(wp.vec3(-0.44, 0.58, 0.68))  # towards the light, in camera space
CREASE = math.radians(35)

# Gives [H, W, 3], in uint8 for a picture and in uint16 for data.
Pass: TypeAlias = Callable[[GBuffer], NDArray[Any]]


def pass_frames(shot: Shot, numbers: Sequence[int], size: Size, name: str) -> Iterator[NDArray[Any]]:
    draw = _PASSES[name](shot)
    return map_frames(lambda number: draw(rasterise(shot.viewpoint(number), size)), numbers, size)


def corner_normals(gbuffer: GBuffer, crease: float = CREASE) -> Array:  # [F, 3] of vec3, in camera space
    """Smooth normals that face the camera, except where they stray from the face's own by more than `crease`."""
    raster, device = gbuffer.raster, gbuffer.device
    sums = wp.zeros(len(raster.positions), wp.vec3, device=device)
    normals = empty((len(raster.faces), 3), wp.vec3, device)
    launch(_sum_normals, len(raster.faces), device, raster, sums)
    launch(_pick_normals, len(raster.faces), device, raster, sums, math.cos(crease), normals)
    return normals


def clay_pass(gbuffer: GBuffer) -> NDArray[np.uint8]:
    pixels = full((*gbuffer.shape, 3), 0, wp.uint8, gbuffer.device)
    launch(_shade_clay, gbuffer.shape, gbuffer.device, gbuffer.raster, corner_normals(gbuffer), pixels)
    return pixels.numpy()


def depth_range(shot: Shot) -> tuple[float, float]:
    """The depths that the depth pass shows as white and as black. They hold for the whole shot."""
    ends = []
    for viewpoint in shot.spread(33):
        camera, pose = viewpoint.camera, viewpoint.pose
        depths = -camera.to_camera_space(pose.object_corners)[:, 2]
        ends += np.clip(depths, camera.near, camera.far).tolist()
    near, far = min(ends, default=0), max(ends, default=1)
    return max(0.0, near - 0.05 * (far - near)), far + 0.05 * (far - near or far)


def _data_pass(function: Any, gbuffer: GBuffer, *arguments: Any) -> NDArray[np.uint16]:
    image = empty(gbuffer.shape, wp.vec4, gbuffer.device)
    launch(function, gbuffer.shape, gbuffer.device, gbuffer.raster, *arguments, image)
    return (image.numpy()[..., :3].clip(0, 1) * 65535).round().astype(np.uint16)


def _depth_pass(shot: Shot) -> Pass:
    white, black = depth_range(shot)
    return lambda gbuffer: _data_pass(_shade_depth, gbuffer, white, black)


def _normal_pass(gbuffer: GBuffer) -> NDArray[np.uint16]:
    return _data_pass(_shade_normal, gbuffer, corner_normals(gbuffer))


def _uv_pass(shot: Shot) -> Pass:
    """The file's own UVs, and our atlas for objects without any."""
    objects = shot.scene.objects
    uvs = np.zeros((len(shot.scene.faces), 3, 2), np.float32)
    if any(o.uvs is None for o in objects):
        uvs = unwrap([viewpoint.pose for viewpoint in shot.spread(9)], 1e30, 1024**2).uvs.copy()
    for rows, o in zip(np.split(uvs, np.cumsum([len(o.faces) for o in objects])), objects, strict=False):
        rows[:] = rows if o.uvs is None else o.uvs
    corners = upload(uvs, wp.vec2, CPU)
    return lambda gbuffer: _data_pass(_shade_uv, gbuffer, corners)


def _mask_pass(gbuffer: GBuffer) -> NDArray[np.uint8]:
    return (gbuffer.alpha.numpy() * 255).round().astype(np.uint8)[..., None].repeat(3, axis=2)


_PASSES: dict[str, Callable[[Shot], Pass]] = {
    "clay": lambda _: clay_pass,
    "depth": _depth_pass,
    "normal": lambda _: _normal_pass,
    "uv": _uv_pass,
    "mask": lambda _: _mask_pass,
}


@kernel
def _sum_normals(raster: Raster, sums: wp.array[wp.vec3]) -> None:
    face = wp.tid()
    for corner in range(3):
        wp.atomic_add(sums, raster.faces[face][corner], rgb(raster.normals[face]))


@kernel
def _pick_normals(raster: Raster, sums: wp.array[wp.vec3], least_cosine: float, normals: wp.array2d[wp.vec3]) -> None:
    face = wp.tid()
    flat = rgb(raster.normals[face])
    side = side_seen(raster, face)
    for corner in range(3):
        smooth = wp.normalize(sums[raster.faces[face][corner]])
        normals[face, corner] = side * wp.where(wp.dot(smooth, flat) > least_cosine, smooth, flat)


@wp.func
def _normal_at(raster: Raster, normals: wp.array2d[wp.vec3], face: int, x: int, y: int) -> wp.vec3:
    weights = barycentrics(raster, face, x, y)
    return wp.normalize(weights[0] * normals[face, 0] + weights[1] * normals[face, 1] + weights[2] * normals[face, 2])


@kernel
def _shade_clay(raster: Raster, normals: wp.array2d[wp.vec3], pixels: wp.array3d[wp.uint8]) -> None:
    """A run of samples on one face is shaded once."""
    y, x = wp.tid()
    total = wp.vec3(0.0)
    colour = BACKGROUND
    shaded = int(-1)
    for index in range(SUPERSAMPLING * SUPERSAMPLING):
        column = SUPERSAMPLING * x + index % SUPERSAMPLING
        row = SUPERSAMPLING * y + index // SUPERSAMPLING
        face = face_of(raster.samples[row, column])
        if face != shaded:
            shaded = face
            colour = BACKGROUND
            if face >= 0:
                normal = _normal_at(raster, normals, face, column, row)
                colour = CLAY * (0.3 + 0.08 * normal[1] + 0.75 * wp.max(wp.dot(normal, LIGHT), 0.0))
        total += colour
    store(pixels, x, y, rgba(total * SAMPLE_SHARE, 1.0))


@kernel
def _shade_normal(raster: Raster, normals: wp.array2d[wp.vec3], image: Image) -> None:
    y, x = wp.tid()
    total = wp.vec3(0.0)
    for row in range(SUPERSAMPLING * y, SUPERSAMPLING * (y + 1)):
        for column in range(SUPERSAMPLING * x, SUPERSAMPLING * (x + 1)):
            face = face_of(raster.samples[row, column])
            if face >= 0:
                total += _normal_at(raster, normals, face, column, row)
    image[y, x] = rgba(wp.vec3(0.5) + 0.5 * SAMPLE_SHARE * total, 1.0)


@kernel
def _shade_depth(raster: Raster, white: float, black: float, image: Image) -> None:
    """From one sample, as are UVs: an average across an edge would be a value that no surface has."""
    y, x = wp.tid()
    depth = depth_of(raster.samples[SUPERSAMPLING * y, SUPERSAMPLING * x])
    image[y, x] = wp.vec4((black - depth) / (black - white))


@kernel
def _shade_uv(raster: Raster, uvs: wp.array2d[wp.vec2], image: Image) -> None:
    y, x = wp.tid()
    face = face_of(raster.samples[SUPERSAMPLING * y, SUPERSAMPLING * x])
    image[y, x] = wp.vec4(0.0)
    if face >= 0:
        weights = barycentrics(raster, face, SUPERSAMPLING * x, SUPERSAMPLING * y)
        uv = weights[0] * uvs[face, 0] + weights[1] * uvs[face, 1] + weights[2] * uvs[face, 2]
        image[y, x] = wp.vec4(uv[0] - wp.floor(uv[0]), -uv[1] - wp.floor(-uv[1]), 1.0, 1.0)
