"""Pictures of the geometry alone: clay, and the passes as pictures. None needs a model or torch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import warp as wp
from numpy.typing import NDArray

from meshreel.config.kinds import Sun
from meshreel.geometry.centres import find_centres
from meshreel.geometry.channels import Channels, SurfacePasses, normal_at
from meshreel.geometry.exposure import choose_shading
from meshreel.geometry.gbuffer import SAMPLE_SHARE, SUPERSAMPLING, GBuffer, rasterise
from meshreel.geometry.kernels import CPU, Image, Size, kernel, launch, rgb, rgba
from meshreel.geometry.lighting import Illuminator, Lighting
from meshreel.geometry.normals import corner_normals
from meshreel.geometry.occluders import Tracer
from meshreel.geometry.rasteriser import Raster, face_of
from meshreel.geometry.target import Target, new_target, read_target, store
from meshreel.geometry.threads import map_frames
from meshreel.scene.frame import NO_DEPTH, Pixels, quantised
from meshreel.scene.shading import SRGB_POWER, vector
from meshreel.scene.shot import Shot

CLAY = wp.constant(wp.vec3(0.8, 0.78, 0.75))
BACKGROUND = wp.constant(wp.vec3(0.17, 0.18, 0.2))
LIGHT = wp.constant(wp.vec3(-0.44, 0.58, 0.68))  # towards the light, in camera space

# Gives [H, W, 3], in uint8 for a picture and in uint16 for data.
type Pass = Callable[[GBuffer], Pixels]


def pass_frames(
    shot: Shot, numbers: Sequence[int], size: Size, name: str, light: str | Sun = "auto"
) -> Iterator[Pixels]:
    draw = pass_drawer(shot, name, light)
    return map_frames(lambda number: draw(rasterise(shot.viewpoint(number), size)), numbers, size)


def pass_drawer(shot: Shot, name: str, light: str | Sun = "auto") -> Pass:
    if name == "clay":
        lighter = clay_lighter(shot, light)
        return lambda gbuffer: clay_pass(gbuffer, lighter(gbuffer))
    passes = SurfacePasses(shot, passes_for([name]), CPU)
    picture = pass_picture(shot, name)
    return lambda gbuffer: picture(passes(find_centres(gbuffer)))


def clay_lighter(shot: Shot, light: str | Sun, *, with_shadow: bool = False) -> Callable[[GBuffer], Lighting | None]:
    shading = choose_shading(shot, light)
    if shading is None:
        return lambda gbuffer: None
    behind = vector(np.divide(BACKGROUND, CLAY) ** SRGB_POWER)
    illuminator = Illuminator(shot, replace(shading, distance=behind), Tracer(shot, CPU))
    return partial(illuminator.shade, antialiased=True, with_shadow=with_shadow)


def clay_pass(gbuffer: GBuffer, lighting: Lighting | None = None, *, is_float: bool = False) -> NDArray[Any]:
    """Without `lighting`, it has a light on the camera that casts no shadows."""
    pixels = new_target((*gbuffer.shape, 3), gbuffer.device, is_float=is_float)
    if lighting:
        launch(_light_clay, gbuffer.shape, gbuffer.device, lighting.diffuse, pixels)
    else:
        launch(_shade_clay, gbuffer.shape, gbuffer.device, gbuffer.raster, corner_normals(gbuffer), pixels)
    return read_target(pixels)


@lru_cache(2)
def depth_range(shot: Shot) -> tuple[float, float]:
    """The depths that the depth pass shows as white and as black. They hold for the whole shot."""
    ends = []
    for viewpoint in shot.spread(33):
        camera, pose = viewpoint.camera, viewpoint.pose
        depths = -camera.to_camera_space(pose.object_corners)[:, 2]
        ends += np.clip(depths, camera.near, camera.far).tolist()
    near, far = min(ends, default=0), max(ends, default=1)
    return max(0.0, near - 0.05 * (far - near)), far + 0.05 * (far - near or far)


def pass_notes(shot: Shot, name: str) -> dict[str, object]:
    """For the record of a pass as a picture."""
    depths = dict(zip(("white_depth", "black_depth"), depth_range(shot), strict=True)) if name == "depth" else {}
    return {"pass": name, **depths}


def passes_for(pictures: Sequence[str]) -> frozenset[str]:
    """Those whose channels these pictures are made of."""
    return frozenset(("mask", *pictures)) | ({"depth"} if "uv" in pictures else set())


def pass_picture(shot: Shot, name: str) -> Callable[[Channels], Pixels]:
    """It shows the scene's own surfaces, without a generated ground. Its shadow alone has that."""
    if name == "depth":
        return partial(_depth_picture, *depth_range(shot))
    return _PICTURES[name]


def _grey(values: NDArray[Any], bits: int) -> Pixels:
    return quantised(values, bits)[..., None].repeat(3, axis=2)


def _depth_picture(white: float, black: float, passes: Channels) -> Pixels:
    return _grey(np.where(passes["mask.Y"] > 0, (black - passes["Z"]) / (black - white), 0), 16)


def _normal_picture(passes: Channels) -> Pixels:
    return np.dstack([quantised(0.5 + 0.5 * passes["mask.Y"] * passes[f"N.{axis}"], 16) for axis in "XYZ"])


def _uv_picture(passes: Channels) -> Pixels:
    is_surface = (passes["mask.Y"] > 0) & (passes["Z"] < NO_DEPTH)
    wrapped = (uv - np.floor(uv) for uv in (passes["uv.U"], passes["uv.V"]))
    return np.dstack([quantised(plane, 16) for plane in (*wrapped, is_surface.astype(np.float32))])


_PICTURES: dict[str, Callable[[Channels], Pixels]] = {
    "normal": _normal_picture,
    "uv": _uv_picture,
    "mask": lambda passes: _grey(passes["mask.Y"], 8),
    "shadow": lambda passes: _grey(passes["shadow.Y"], 16),
}


@kernel
def _shade_clay(raster: Raster, normals: wp.array2d[wp.vec3], pixels: Target) -> None:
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
                normal = normal_at(raster, normals, column, row)
                colour = CLAY * (0.3 + 0.08 * normal[1] + 0.75 * wp.max(wp.dot(normal, LIGHT), 0.0))
        total += colour
    store(pixels, x, y, rgba(total * SAMPLE_SHARE, 1.0))


@kernel
def _light_clay(light: Image, pixels: Target) -> None:
    y, x = wp.tid()
    store(pixels, x, y, rgba(wp.cw_mul(CLAY, rgb(light[y, x])), 1.0))
