"""Pictures of the geometry alone: clay, and the passes that a compositor uses. None needs a model or torch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import warp as wp
from numpy.typing import NDArray

from meshreel.config.options import Sun
from meshreel.geometry.atlas import unwrap
from meshreel.geometry.exposure import choose_shading
from meshreel.geometry.filters import store
from meshreel.geometry.gbuffer import SAMPLE_SHARE, SUPERSAMPLING, GBuffer, rasterise
from meshreel.geometry.kernels import CPU, Image, Size, empty, full, kernel, launch, rgb, rgba, upload
from meshreel.geometry.lighting import Illuminator
from meshreel.geometry.normals import corner_normals, smooth_normal
from meshreel.geometry.occluders import Tracer
from meshreel.geometry.rasteriser import Raster, barycentrics, depth_of, face_of
from meshreel.geometry.threads import map_frames
from meshreel.scene.shading import SRGB_POWER, vector
from meshreel.scene.shot import Shot

CLAY = wp.constant(wp.vec3(0.8, 0.78, 0.75))
BACKGROUND = wp.constant(wp.vec3(0.17, 0.18, 0.2))
LIGHT = wp.constant(wp.vec3(-0.44, 0.58, 0.68))  # towards the light, in camera space

# Gives [H, W, 3], in uint8 for a picture and in uint16 for data.
Pass: TypeAlias = Callable[[GBuffer], NDArray[Any]]


def pass_frames(
    shot: Shot, numbers: Sequence[int], size: Size, name: str, light: str | Sun = "auto"
) -> Iterator[NDArray[Any]]:
    draw = pass_drawer(shot, name, light)
    return map_frames(lambda number: draw(rasterise(shot.viewpoint(number), size)), numbers, size)


def pass_drawer(shot: Shot, name: str, light: str | Sun = "auto") -> Pass:
    return _lit_clay(shot, light) if name == "clay" else _PASSES[name](shot)


def clay_pass(gbuffer: GBuffer) -> NDArray[np.uint8]:
    pixels = full((*gbuffer.shape, 3), 0, wp.uint8, gbuffer.device)
    launch(_shade_clay, gbuffer.shape, gbuffer.device, gbuffer.raster, corner_normals(gbuffer), pixels)
    return pixels.numpy()


def _lit_clay(shot: Shot, light: str | Sun) -> Pass:
    """Without lights, it has one on the camera that casts no shadows."""
    shading = choose_shading(shot, light)
    if shading is None:
        return clay_pass
    behind = vector(np.divide(BACKGROUND, CLAY) ** SRGB_POWER)
    illuminator = Illuminator(shot, replace(shading, distance=behind), Tracer(shot, CPU))

    def draw(gbuffer: GBuffer) -> NDArray[np.uint8]:
        pixels = full((*gbuffer.shape, 3), 0, wp.uint8, gbuffer.device)
        launch(_light_clay, gbuffer.shape, gbuffer.device, illuminator.shade(gbuffer, antialiased=True).diffuse, pixels)
        return pixels.numpy()

    return draw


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
    "depth": _depth_pass,
    "normal": lambda _: _normal_pass,
    "uv": _uv_pass,
    "mask": lambda _: _mask_pass,
}


@wp.func
def _normal_at(raster: Raster, normals: wp.array2d[wp.vec3], face: int, x: int, y: int) -> wp.vec3:
    return smooth_normal(normals, face, barycentrics(raster, face, x, y))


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
def _light_clay(light: Image, pixels: wp.array3d[wp.uint8]) -> None:
    y, x = wp.tid()
    store(pixels, x, y, rgba(wp.cw_mul(CLAY, rgb(light[y, x])), 1.0))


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
