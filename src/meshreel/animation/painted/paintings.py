"""A key's picture with its light divided out, and what lies under each of its pixels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import warp as wp
from numpy.typing import NDArray

from meshreel.animation.painted.contours import NO_EDGE, SKY, edge_at, finite_depth, owner_of, sample_of
from meshreel.animation.painted.maps import FrameMaps, Guide, KeyMaps, LitFrame, diffuse_at, light_step
from meshreel.geometry.gbuffer import SUPERSAMPLING, pixel_size, signed_facing
from meshreel.geometry.kernels import Array, Image, empty, kernel, launch, ramp, rgba, struct, upload
from meshreel.geometry.rasteriser import Raster, barycentrics, drawn_face, face_of, interpolate
from meshreel.scene.shading import SRGB_OFFSET

# Strokes are looked for up to this share of the picture's height past a silhouette.
STROKE_REACH = 0.05
# A key's confidence falls over this share of its height towards its border.
BORDER = 0.03
# A painted shadow's edge may be this share of the picture's height from where rays put it.
SHADOW_EDGE = 0.006
# No more than this share of a pixel's light is put down to a highlight.
MOST_HIGHLIGHT = 0.85


@dataclass(frozen=True, eq=False)
class Painting:
    frame: LitFrame
    picture: Image
    nearest: Array  # every pixel's edge, within `reach`
    reach: int
    is_opaque: bool
    maps: Any  # KeyMaps, without fringes and tones


def read_painting(frame: LitFrame, pixels: NDArray[np.uint8]) -> Painting:  # [H, W, 4]
    shape, device = frame.gbuffer.shape, frame.gbuffer.device
    reach = max(6, round(STROKE_REACH * shape[0]))
    nearest = frame.edges.nearest(reach)
    full = frame.gbuffer.raster
    names = "faces", "positions", "screen", "normals", "pixel_height", "followers", "face_followers"
    kept = {name: getattr(full, name) for name in names}
    maps = struct(
        KeyMaps, raster=struct(Raster, **kept), albedo=empty(shape, wp.vec4, device), guides=empty(shape, Guide, device)
    )
    picture = empty(shape, wp.vec4, device)
    launch(_read, shape, device, frame.maps, upload(pixels, wp.uint8, device), nearest, float(reach), picture, maps)
    return Painting(frame, picture, nearest, reach, bool(pixels[..., 3].min() == 255), maps)


@wp.func
def _tolerance(raster: Raster, pixel: wp.vec2i, neighbours: wp.vec4i) -> float:
    """From the gentler slope on each axis, as the other may be an edge. On a thin object, from its face."""
    sample = sample_of(raster, pixel)
    depth = finite_depth(sample)
    size = pixel_size(raster, depth)
    left = wp.abs(finite_depth(sample_of(raster, wp.vec2i(neighbours[0], pixel[1]))) - depth)
    right = wp.abs(finite_depth(sample_of(raster, wp.vec2i(neighbours[1], pixel[1]))) - depth)
    up = wp.abs(finite_depth(sample_of(raster, wp.vec2i(pixel[0], neighbours[2]))) - depth)
    down = wp.abs(finite_depth(sample_of(raster, wp.vec2i(pixel[0], neighbours[3]))) - depth)
    slope = wp.min(left, right) + wp.min(up, down)
    if slope > 4.0 * size:
        face = drawn_face(raster, face_of(sample), SUPERSAMPLING * pixel[0], SUPERSAMPLING * pixel[1])
        weights = barycentrics(raster, face, SUPERSAMPLING * pixel[0], SUPERSAMPLING * pixel[1])
        facing = wp.abs(signed_facing(raster, face, interpolate(raster.positions, raster.faces[face], weights)))
        slope = wp.min(slope, 1.5 * size / wp.max(facing, 1e-4))
    return 2.0 * size + 1.5 * slope


@kernel
def _read(
    frame: FrameMaps,
    pixels: wp.array3d[wp.uint8],
    nearest: wp.array2d[int],
    reach: float,
    picture: Image,
    key: KeyMaps,
) -> None:
    y, x = wp.tid()
    pixel = wp.vec2i(x, y)
    right = pixels.shape[1] - 1
    bottom = pixels.shape[0] - 1
    neighbours = wp.vec4i(wp.abs(x - 1), right - wp.abs(right - x - 1), wp.abs(y - 1), bottom - wp.abs(bottom - y - 1))
    colour = wp.vec3(float(pixels[y, x, 0]), float(pixels[y, x, 1]), float(pixels[y, x, 2])) / 255.0
    colour = (colour + wp.vec3(SRGB_OFFSET)) / (1.0 + SRGB_OFFSET)
    opacity = float(pixels[y, x, 3]) / 255.0
    picture[y, x] = opacity * rgba(colour, 1.0)

    inset = float(wp.min(wp.min(x, right - x), wp.min(y, bottom - y)))
    confidence = 0.1 + 0.9 * ramp(inset, 0.0, BORDER * float(bottom))
    if frame.specular.shape[0] > 0:
        glare = float(0.0)
        for channel in range(3):
            square = colour[channel] * colour[channel]
            glare += frame.specular[y, x][channel] / square
            colour[channel] = wp.sqrt(square - wp.min(frame.specular[y, x][channel], MOST_HIGHLIGHT * square))
        confidence *= wp.max(1.0 / (1.0 + glare * glare), 0.03)
    light = diffuse_at(frame, pixel)
    width = wp.max(2, int(SHADOW_EDGE * float(bottom)))
    step = wp.vec2(light_step(frame, pixel, wp.vec2i(width, 0)), light_step(frame, pixel, wp.vec2i(0, width)))
    change = wp.length_sq(step / frame.config.sharp_light)
    key.albedo[y, x] = opacity * rgba(wp.cw_div(colour, light), 1.0)

    guide = Guide()
    guide.owner = owner_of(frame.owners, sample_of(frame.raster, pixel))
    guide.depth = finite_depth(sample_of(frame.raster, pixel))
    if guide.owner != SKY:
        guide.tolerance = _tolerance(frame.raster, pixel, neighbours)
    guide.light = light[1]
    guide.confidence = confidence * wp.max(1.0 / (1.0 + change), 0.1)
    guide.distance = reach
    if nearest[y, x] != NO_EDGE:
        guide.distance = edge_at(frame.edges, nearest[y, x], x, y).distance
    if change > 1.0 and wp.abs(guide.distance) > 2.0 * float(width):
        across = wp.normalize(step) * (1.5 * float(width))
        guide.across_shadow = wp.vec2i(int(wp.round(across[0])), int(wp.round(across[1])))
    key.guides[y, x] = guide
