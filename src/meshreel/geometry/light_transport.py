"""Light at one surfel: what reaches it, by rays, and what it reflects.

Rays take fixed directions and no random ones, so light is a function of the geometry and does not flicker.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import warp as wp
from numpy.typing import NDArray

from meshreel.geometry.gbuffer import pixel_size
from meshreel.geometry.kernels import Array, empty, kernel, launch, rgb, rgba
from meshreel.geometry.occluders import Hierarchies, Occluders, is_blocked
from meshreel.geometry.surfels import Surfel, Viewer, towards_eye
from meshreel.scene.arrays import Floats
from meshreel.scene.lights import Light

KINDS = ("sun", "point", "area")
SUN, AREA = KINDS.index("sun"), KINDS.index("area")
# Points on a light, and directions of ambient occlusion.
LIGHT_SAMPLES, SKY_SAMPLES = 16, 32
GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
FAR = 1e12
PIXEL_BLUR = 1.4  # the radius of the disc that a probe stands for


def sphere_points(count: int) -> Floats:  # [count, 3]
    """A Fibonacci lattice, from the top down."""
    heights = 1 - (2 * np.arange(count) + 1) / count
    angles = GOLDEN_ANGLE * np.arange(count)
    return np.stack([np.sqrt(1 - heights**2) * np.sin(angles), heights, np.sqrt(1 - heights**2) * np.cos(angles)], 1)


_ORDER = np.arange(LIGHT_SAMPLES)
_RIM = np.stack([np.cos(GOLDEN_ANGLE * _ORDER), np.sin(GOLDEN_ANGLE * _ORDER)], axis=1)
_DISC = wp.constant(wp.types.matrix((LIGHT_SAMPLES, 2), float)(np.sqrt((_ORDER[:, None] + 0.5) / LIGHT_SAMPLES) * _RIM))
# Each direction has a length of its own, so that occlusion fades with distance.
_LENGTHS = 0.3 + 0.7 * (np.arange(SKY_SAMPLES) * 0.41421356 % 1)
_SKY = wp.constant(wp.types.matrix((SKY_SAMPLES, 4), float)(np.c_[sphere_points(SKY_SAMPLES), _LENGTHS]))


@wp.struct
class Emitter:
    colour: wp.vec3
    position: wp.vec3
    direction: wp.vec3
    radius: float
    cone: wp.vec2  # the cosines between which it fades out
    kind: int
    casts_shadows: int


def emitters_of(lights: Sequence[Light], origin: Floats, device: str) -> Array:
    rows: Any = np.zeros(len(lights), Emitter.numpy_dtype())  # type: ignore[attr-defined]
    for row, light in zip(rows, lights, strict=True):
        row["colour"] = light.colour
        row["position"] = light.position - origin
        row["direction"] = light.direction
        row["radius"] = math.tan(min(light.radius, 1)) if light.kind == "sun" else light.radius
        row["cone"] = np.cos(light.cone) if light.cone else (-2, -3)
        row["kind"] = KINDS.index(light.kind)
        row["casts_shadows"] = light.casts_shadows
    return wp.array(rows, Emitter, device=device) if lights else empty(0, Emitter, device)


@wp.func
def incident(emitter: Emitter, position: wp.vec3) -> wp.vec4:
    """The direction towards a light, and the share of its colour that arrives if nothing is in the way."""
    if emitter.kind == SUN:
        return rgba(-emitter.direction, 1.0)
    towards = emitter.position - position
    share = 1.0 / (wp.length_sq(towards) + emitter.radius * emitter.radius + 1e-12)
    towards = wp.normalize(towards)
    on_axis = -wp.dot(towards, emitter.direction)
    if emitter.kind == AREA:
        share *= wp.max(on_axis, 0.0)
    return rgba(towards, share * wp.smoothstep(emitter.cone[1], emitter.cone[0] + 1e-6, on_axis))


@wp.func
def sees_light(occluders: Occluders, emitter: Emitter, position: wp.vec3, sample: int) -> bool:
    """One point of its disc."""
    axis = emitter.direction
    if emitter.kind != SUN and emitter.kind != AREA:
        axis = wp.normalize(position - emitter.position)
    across = wp.normalize(wp.cross(axis, wp.vec3(0.8, 0.06, 0.6)))
    offset = emitter.radius * (_DISC[sample, 0] * across + _DISC[sample, 1] * wp.cross(axis, across))
    if emitter.kind == SUN:
        return not is_blocked(occluders, position, offset - axis, FAR)
    return not is_blocked(occluders, position, emitter.position + offset - position, 0.995)


@wp.func
def openness(occluders: Occluders, surfel: Surfel, reach: float, first: int, stride: int) -> wp.vec4:
    """The bent normal, and the share of cosine-weighted rays that go free. It takes every `stride`th direction."""
    total = wp.vec4(0.0)
    for index in range(first, SKY_SAMPLES, stride):
        direction = wp.normalize(1.02 * surfel.normal + wp.vec3(_SKY[index, 0], _SKY[index, 1], _SKY[index, 2]))
        if not is_blocked(occluders, surfel.position, direction, reach * _SKY[index, 3]):
            total += rgba(direction, 1.0)
    return total * (float(stride) / float(SKY_SAMPLES))


@wp.func
def diffuse_lobe(normal: wp.vec3, towards_light: wp.vec3, hardness: float) -> float:
    return wp.clamp(hardness * wp.dot(normal, towards_light), 0.0, 1.0)


@wp.func
def specular_lobe(normal: wp.vec3, towards_light: wp.vec3, towards_viewer: wp.vec3, roughness: float) -> float:
    """GGX with Kelemen's visibility term, and a rise at grazing angles between a metal's and a dielectric's."""
    half = wp.normalize(towards_light + towards_viewer)
    cosine = wp.dot(normal, half)
    width = roughness * roughness
    spread = width / (cosine * cosine * (width * width - 1.0) + 1.0)
    glancing = 1.0 - wp.dot(half, towards_light)
    fresnel = 1.0 + 10.0 * glancing * glancing * glancing * glancing * glancing
    visibility = 0.25 / wp.max((1.0 - glancing) * (1.0 - glancing), 0.25)
    return spread * spread * fresnel * visibility * wp.max(wp.dot(normal, towards_light), 0.0)


@dataclass(frozen=True, eq=False)
class LightProbes:
    """Measures light at P surfels of one view."""

    viewer: Any
    surfels: Array
    hierarchies: Hierarchies
    origin: Floats

    def openness(self, reach: float) -> NDArray[np.float32]:  # [P, 4]
        result = empty(len(self.surfels), wp.vec4, self._device)
        launch(_probe_openness, len(result), self._device, self.hierarchies.occluders, self.surfels, reach, result)
        return result.numpy()

    def arriving(self, lights: Sequence[Light], rays: int = 1) -> NDArray[np.float32]:  # [lights, P, 2]
        """The share of each light's colour that arrives, and n.l."""
        result = empty((len(lights), len(self.surfels)), wp.vec2, self._device)
        emitters = emitters_of(lights, self.origin, self._device)
        inputs = self.viewer, self.hierarchies.occluders, emitters, self.surfels, rays
        launch(_probe_arriving, result.shape[::-1], self._device, *inputs, result)
        return result.numpy()

    def specular(self, lights: Sequence[Light], roughness: float) -> NDArray[np.float32]:  # [lights, P]
        result = empty((len(lights), len(self.surfels)), float, self._device)
        inputs = self.viewer, emitters_of(lights, self.origin, self._device), self.surfels, roughness
        launch(_probe_specular, result.shape, self._device, *inputs, result)
        return result.numpy()

    @property
    def _device(self) -> str:
        return str(self.surfels.device)


@kernel
def _probe_openness(occluders: Occluders, surfels: wp.array[Surfel], reach: float, result: wp.array[wp.vec4]) -> None:
    index = wp.tid()
    result[index] = openness(occluders, surfels[index], reach, 0, 1)


@wp.func
def _within_pixel(viewer: Viewer, surfel: Surfel, sample: int) -> wp.vec3:
    """A picture's own blur would otherwise be put down to the size of its light."""
    size = PIXEL_BLUR * pixel_size(viewer.raster, surfel.depth)
    offset = viewer.camera_to_world * wp.vec3(size * _DISC[sample, 0], size * _DISC[sample, 1], 0.0)
    eye = towards_eye(viewer, surfel)
    offset -= eye * (wp.dot(offset, surfel.normal) / wp.max(wp.dot(eye, surfel.normal), 0.2))
    return surfel.position + offset + 0.1 * size * surfel.normal


@kernel
def _probe_arriving(
    viewer: Viewer,
    occluders: Occluders,
    emitters: wp.array[Emitter],
    surfels: wp.array[Surfel],
    rays: int,
    result: wp.array2d[wp.vec2],
) -> None:
    index, light = wp.tid()  # one point's rays follow each other, and find their nodes in the cache
    emitter = emitters[light]
    surfel = surfels[index]
    arriving = incident(emitter, surfel.position)
    cosine = diffuse_lobe(surfel.normal, rgb(arriving), 1.0)
    seen = float(rays)
    if cosine * arriving[3] > 0.0 and emitter.casts_shadows != 0:
        for ray in range(rays):
            sample = (index + ray * LIGHT_SAMPLES // rays) % LIGHT_SAMPLES
            position = _within_pixel(viewer, surfel, (7 * sample + 3) % LIGHT_SAMPLES)
            if not sees_light(occluders, emitter, position, sample):
                seen -= 1.0
    result[light, index] = wp.vec2(arriving[3] * seen / float(rays), cosine)


@kernel
def _probe_specular(
    viewer: Viewer, emitters: wp.array[Emitter], surfels: wp.array[Surfel], roughness: float, result: wp.array2d[float]
) -> None:
    light, index = wp.tid()
    surfel = surfels[index]
    arriving = incident(emitters[light], surfel.position)
    result[light, index] = specular_lobe(surfel.normal, rgb(arriving), towards_eye(viewer, surfel), roughness)
