"""Texture shading: trilinear, antialiased and unlit (section 5.5 of the thesis)."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import warp as wp
from numpy.typing import NDArray

from meshreel.geometry.filters import pixel_centre
from meshreel.geometry.gbuffer import SAMPLE_SHARE, SUPERSAMPLING, GBuffer, pixel_size, signed_facing
from meshreel.geometry.kernels import Array, Image, Size, empty, kernel, launch, rgb, rgba, struct, upload
from meshreel.geometry.rasteriser import (
    Raster,
    anchor_weights,
    depth_of,
    drawn_face,
    face_of,
    interpolate,
    weights_at,
)
from meshreel.scene.arrays import Ints

# Along each axis, in the finest view of a texture.
TEXELS_PER_PIXEL = 1.4
# A slanted sample's footprint is long and thin. The filter covers its area, or this share of its length if more.
LEAST_LENGTH_COVERED = 0.5
# Samples of a pixel that differ in depth by less than this many times its width lie on one surface.
ONE_SURFACE = 4.0
UNTEXTURED = 0.5


@wp.struct
class Textures:
    """Mip-mapped textures, bound to the faces of a mesh."""

    texels: wp.array[wp.vec3]
    levels: wp.array2d[wp.vec3i]  # [textures, levels]: the first texel, the width and the height
    uvs: wp.array2d[wp.vec2]  # [F, 3]
    face_textures: wp.array[int]  # [F], or -1


def bind_textures(images: Sequence[Array], uvs: Array, face_textures: Array | None = None) -> Any:
    """`images` are [H, W] of vec3. Without `face_textures`, every face has the first."""
    device = uvs.device
    chains = [mip_levels((image.shape[1], image.shape[0])) for image in images]
    levels = np.zeros((len(images), max(map(len, chains)), 3), np.int32)
    count = 0
    for texture, chain in enumerate(chains):
        levels[texture] = np.pad(chain + np.array([count, 0, 0]), ((0, levels.shape[1] - len(chain)), (0, 0)), "edge")
        count = int(levels[texture, -1, 0]) + 1
    texels = empty(count, wp.vec3, device)
    for image, chain, rows in zip(images, chains, levels.tolist(), strict=True):
        wp.copy(texels, image.contiguous().flatten(), rows[0][0])
        for finer, coarser in itertools.pairwise(rows[: len(chain)]):
            launch(_minify, (coarser[2], coarser[1]), device, texels, wp.vec3i(*finer), wp.vec3i(*coarser))
    if face_textures is None:
        face_textures = wp.zeros(len(uvs), wp.int32, device=device)
    return struct(
        Textures, texels=texels, levels=upload(levels, wp.vec3i, device), uvs=uvs, face_textures=face_textures
    )


def bind_pixels(
    pictures: Sequence[NDArray[np.uint8]], uvs: NDArray[np.float32], device: str, face_textures: Ints | None = None
) -> Any:
    images = [upload(pixels / np.float32(255), wp.vec3, device) for pixels in pictures]
    owners = None if face_textures is None else upload(face_textures.astype(np.int32), wp.int32, device)
    return bind_textures(images, upload(uvs, wp.vec2, device), owners)


def textures_of_faces(textures: Any, uvs: NDArray[np.float32], face_textures: Ints) -> Any:
    """The same texels, bound to another mesh."""
    device = textures.texels.device
    owners = upload(face_textures.astype(np.int32), wp.int32, device)
    return struct(
        Textures, texels=textures.texels, levels=textures.levels, uvs=upload(uvs, wp.vec2, device), face_textures=owners
    )


def mip_levels(size: Size) -> NDArray[np.int32]:  # [levels, 3]
    """The first texel, the width and the height of each, down to a single texel."""
    sizes = -(-np.array(size) >> np.arange((max(size) - 1).bit_length() + 1)[:, None])
    return np.column_stack([sizes.prod(1).cumsum() - sizes.prod(1), sizes]).astype(np.int32)


def shade(gbuffer: GBuffer, textures: Any, *, per_surface: bool = False) -> Image:
    """Premultiplied RGBA. A magnified texture may be sampled `per_surface` in a pixel, and not per sample."""
    image = empty(gbuffer.shape, wp.vec4, gbuffer.device)
    launch(_shade, gbuffer.shape, gbuffer.device, gbuffer.raster, textures, per_surface, image)
    return image


@wp.func
def sample_level(texels: wp.array[Any], level: wp.vec3i, uv: wp.vec2) -> Any:
    width = level[1]
    x = wp.clamp(uv[0] * float(width) - 0.5, 0.0, float(width - 1))
    y = wp.clamp(uv[1] * float(level[2]) - 0.5, 0.0, float(level[2] - 1))
    left = int(x)
    top = int(y)
    # None is negative, but only with the maxima does the compiler know that no index counts from the end.
    first = wp.max(level[0] + top * width + left, 0)
    right = wp.where(left + 1 < width, 1, 0)
    down = wp.where(top + 1 < level[2], wp.max(width, 0), 0)
    upper = wp.lerp(texels[first], texels[first + right], x - float(left))
    lower = wp.lerp(texels[first + down], texels[first + down + right], x - float(left))
    return wp.lerp(upper, lower, y - float(top))


@kernel
def _minify(texels: wp.array[wp.vec3], finer: wp.vec3i, coarser: wp.vec3i) -> None:
    y, x = wp.tid()
    texels[coarser[0] + y * coarser[1] + x] = sample_level(texels, finer, pixel_centre(x, y, coarser[1], coarser[2]))


@wp.func
def uv_footprint(raster: Raster, uvs: wp.array2d[wp.vec2], face: int, size: float) -> float:
    """The UV area under a pixel of this size, if the face were parallel to the picture."""
    return _uv_footprint(uvs, face, raster.normals[face][3], size)


@wp.func
def _uv_footprint(uvs: wp.array2d[wp.vec2], face: int, doubled_area: float, size: float) -> float:
    first = uvs[face, 1] - uvs[face, 0]
    second = uvs[face, 2] - uvs[face, 0]
    uv_area = wp.abs(first[0] * second[1] - first[1] * second[0])
    return uv_area * (size * size / wp.max(doubled_area, 1e-30))


@wp.func
def _shade_sample(raster: Raster, textures: Textures, face: int, x: int, y: int, pixel_share: float) -> wp.vec3:
    texture = textures.face_textures[face]
    if texture < 0:
        return wp.vec3(UNTEXTURED)
    drawn = drawn_face(raster, face, x, y)
    weights = weights_at(raster, drawn, float(x), float(y))
    position = interpolate(raster.positions, raster.faces[drawn], weights)
    face_area = raster.normals[face][3]
    if drawn != face:
        weights = anchor_weights(raster.anchors[y, x])
        face_area = raster.anchors[y, x].area
    uvs = textures.uvs
    uv = weights[0] * uvs[face, 0] + weights[1] * uvs[face, 1] + weights[2] * uvs[face, 2]
    stretch = 1.0 / wp.max(wp.abs(signed_facing(raster, drawn, position)), 1e-6)
    area = _uv_footprint(uvs, face, face_area, pixel_size(raster, position[2])) * pixel_share
    return _filtered(textures, texture, textures.levels[texture, 0], uv, area, stretch)


@wp.func(inline=True)
def _filtered(textures: Textures, texture: int, finest: wp.vec3i, uv: wp.vec2, area: float, stretch: float) -> wp.vec3:
    """Over a footprint of this UV `area`, drawn out to `stretch` times its length."""
    covered = area * wp.max(stretch, LEAST_LENGTH_COVERED * LEAST_LENGTH_COVERED * stretch * stretch)
    texel_count = covered * float(finest[1]) * float(finest[2])
    if not texel_count > 1.0:
        return sample_level(textures.texels, finest, uv)
    last = textures.levels.shape[1] - 1
    level = wp.min(0.5 * wp.log2(texel_count), float(last))
    finer = sample_level(textures.texels, textures.levels[texture, int(level)], uv)
    coarser = sample_level(textures.texels, textures.levels[texture, wp.min(int(level) + 1, last)], uv)
    return wp.lerp(finer, coarser, level - float(int(level)))


@wp.func
def shade_pixel(raster: Raster, textures: Textures, per_surface: bool, x: int, y: int) -> wp.vec4:
    total = wp.vec4(0.0)
    first = wp.vec4(0.0)
    first_depth = float(0.0)
    index = int(0)
    while index < SUPERSAMPLING * SUPERSAMPLING:  # a `for` would be unrolled, with a copy of the filter in each turn
        column = SUPERSAMPLING * x + index % SUPERSAMPLING
        row = SUPERSAMPLING * y + index // SUPERSAMPLING
        sample = raster.samples[row, column]
        face = face_of(sample)
        if face >= 0:
            depth = depth_of(sample)
            colour = first
            has_first = first[3] > 0.0
            if not (
                per_surface and has_first and wp.abs(depth - first_depth) < ONE_SURFACE * pixel_size(raster, depth)
            ):
                pixel_share = wp.where(per_surface, 1.0, SAMPLE_SHARE)
                colour = rgba(_shade_sample(raster, textures, face, column, row, pixel_share), 1.0)
            if not has_first:
                first = colour
                first_depth = depth
            total += colour
        index += 1
    return total * SAMPLE_SHARE


@wp.struct
class Span:
    """A face along one row of samples, where all that shading needs is a ratio of linear functions."""

    face: int
    column: int
    start: wp.vec3  # at that column: u and v times the third, which is the sum of the unnormalised weights
    slope: wp.vec3
    texture: int
    finest: wp.vec3i
    area: float  # the UV area under a pixel, and the stretch, both at a w of 1
    stretch: float
    spread: float  # likewise, of depth over a pixel's samples, in pixels


@wp.func
def _homogeneous(uv: wp.vec2) -> wp.vec3:
    return wp.vec3(uv[0], uv[1], 1.0)


@wp.func(inline=True)
def span_of(raster: Raster, textures: Textures, face: int, x: int, y: int) -> Span:
    corners = raster.faces[face]
    a = raster.screen[corners[0]]
    b = raster.screen[corners[1]]
    c = raster.screen[corners[2]]
    w = wp.vec3(a[3], b[3], c[3])
    down = wp.vec3(a[1], b[1], c[1]) - float(SUPERSAMPLING * y) * w
    uvs = textures.uvs
    mix = wp.matrix_from_cols(_homogeneous(uvs[face, 0]), _homogeneous(uvs[face, 1]), _homogeneous(uvs[face, 2]))
    span = Span()
    span.face = face
    span.column = SUPERSAMPLING * x
    span.start = mix * wp.cross(wp.vec3(a[0], b[0], c[0]) - float(span.column) * w, down)
    span.slope = mix * wp.cross(down, w)
    span.texture = textures.face_textures[face]
    span.finest = textures.levels[wp.max(span.texture, 0), 0]
    span.area = _uv_footprint(uvs, face, raster.normals[face][3], raster.pixel_height)
    slant = wp.dot(rgb(raster.normals[face]), raster.positions[corners[0]])
    span.stretch = 1.0 / wp.max(wp.abs(wp.where(raster.is_orthographic, raster.normals[face][2], slant)), 1e-30)
    span.spread = 0.5 * (wp.abs(raster.normals[face][0]) + wp.abs(raster.normals[face][1])) * span.stretch
    return span


@wp.func(inline=True)
def shade_span(raster: Raster, textures: Textures, span: Span, x: int, y: int) -> wp.vec4:
    """What `shade_pixel` gives per surface, for a pixel that the face fills. 0 where it takes several samples."""
    if span.texture < 0:
        return rgba(wp.vec3(UNTEXTURED), 1.0)
    mixed = span.start + float(SUPERSAMPLING * x - span.column) * span.slope
    uv = wp.vec2(mixed[0], mixed[1]) * (1.0 / mixed[2])
    w = wp.where(raster.is_orthographic, 1.0, depth_of(raster.samples[SUPERSAMPLING * y, SUPERSAMPLING * x]))
    if span.spread * w > 0.9 * ONE_SURFACE:
        return wp.vec4(0.0)
    return rgba(
        _filtered(textures, span.texture, span.finest, uv, span.area * w * w, wp.min(span.stretch * w, 1e6)), 1.0
    )


@kernel
def _shade(raster: Raster, textures: Textures, per_surface: bool, image: Image) -> None:
    y, x = wp.tid()
    image[y, x] = shade_pixel(raster, textures, per_surface, x, y)
