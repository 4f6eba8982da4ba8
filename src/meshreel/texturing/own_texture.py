"""The colours and textures that a scene's meshes came with, moved into our atlas."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage
from torch import Tensor

from meshreel.geometry.atlas import Atlas, unwrap_faces
from meshreel.geometry.bake import CHUNK, find_texels
from meshreel.geometry.fragments import SurfacePoints
from meshreel.geometry.sampling import sample_at
from meshreel.geometry.tensors import to_bytes
from meshreel.scene.arrays import Floats, Ints
from meshreel.scene.frame import decode_srgb, encode_srgb
from meshreel.scene.materials import ImageFile, Material, Texture, TextureMapping, Wrap
from meshreel.scene.scene import Pose, SceneObject
from meshreel.texturing.patches import Patch, texel_areas

Pixels = NDArray[np.uint8]
# The pictures to start from: those of the materials, or under None one for all, which lies on the meshes' own UVs.
Textures = Mapping[ImageFile | None, Pixels]
# Gives the values [P, C] at points on some faces of one object. The points count those faces from 0.
Shader = Callable[[SurfacePoints], Tensor]

# Of a mesh without a material, in linear light.
PLAIN = Material("", (0.6, 0.6, 0.6, 1.0), uses_vertex_colours=True)
# Along a side: texels of the atlas for each of a picture's, which it holds turned and shifted; and for a coloured face.
OVERSAMPLING = 2.0
FACE_TEXELS = 4.0
# This share of a material's area gets all that it needs. The rest are slivers and stretched corners.
SERVED = 0.9
# To keep the meshes' own detail: in one patch, and in all of a look's.
MOST_PATCH_TEXELS = 24e6
MOST_LOOK_TEXELS = 48e6
# The reach of a bicubic sample.
_BORDER = 2
_PADDINGS: dict[Wrap, Any] = {"repeat": "wrap", "clamp": "edge", "mirror": "symmetric", "clip": "constant"}
# Stands for the picture under None.
_FOR_ALL = Texture(ImageFile(bytes, 0))


@dataclass(frozen=True, eq=False)
class Region:
    """The faces of one object that have one material."""

    owner: SceneObject
    material: Material
    faces: Ints  # the object's own
    rows: Ints  # the same, among all the objects' faces


def regions_of(objects: Sequence[SceneObject]) -> Iterator[Region]:
    start = 0
    for o in objects:
        for slot, material in enumerate(o.materials or [PLAIN]):
            if len(faces := o.faces_of(slot)):
                yield Region(o, material, faces, start + faces)
        start += len(o.faces)


def own_texture(objects: Sequence[SceneObject], atlas: Atlas, textures: Textures) -> Tensor:  # [3, H, W]
    """Base colour plus emission."""
    return bake_regions(objects, atlas, 3, lambda region: _colour_shader(region, atlas, textures))


def own_opacity(objects: Sequence[SceneObject], atlas: Atlas) -> Tensor:  # [1, H, W]
    """Over a half wherever the cut-outs leave a surface."""

    def shader(region: Region) -> Shader:
        if not (cutout := region.material.cutout):
            return lambda points: torch.ones(len(points), 1)
        sample = _sampler(region, atlas, cutout.alpha[..., None], cutout.mapping)
        return lambda points: sample(points) / (2 * cutout.cutoff)

    return bake_regions(objects, atlas, 1, shader)


def bake_regions(
    objects: Sequence[SceneObject], atlas: Atlas, channels: int, shader_of: Callable[[Region], Shader]
) -> Tensor:  # [C, H, W], from 0 to 1
    """The gaps between charts take the nearest chart's values."""
    texels = find_texels(torch.tensor(atlas.uvs), atlas.size)
    regions = list(regions_of(objects))
    labels, places = torch.zeros(2, len(atlas.uvs), dtype=torch.int32)
    for number, region in enumerate(regions):
        labels[region.rows] = number
        places[region.rows] = torch.arange(len(region.rows), dtype=torch.int32)
    labels = labels[texels.points.faces]
    values = torch.zeros(channels, math.prod(atlas.size))
    sizes = torch.bincount(labels, minlength=len(regions)).tolist()
    for region, rows in zip(regions, labels.argsort(stable=True).split(sizes), strict=True):
        if len(rows):
            shader = shader_of(region)
            for chunk in rows.split(CHUNK):
                points = texels.points[chunk]
                points = SurfacePoints(places[points.faces].long(), points.weights)
                values[:, texels.cells[chunk]] = shader(points).clamp(0, 1).T
    is_gap = np.ones(atlas.size[::-1], bool)
    is_gap.flat[texels.cells.numpy()] = False
    down, across = ndimage.distance_transform_edt(is_gap, return_distances=False, return_indices=True)
    return values[:, torch.from_numpy(down * atlas.size[0] + across)]


def with_own_detail(patch: Patch, pose: Pose, textures: Textures, patch_count: int) -> Patch:
    """Laid out again, as finely as the meshes' own pictures and vertex colours need, if it is not already."""
    corners = pose.vertices[pose.all_faces]
    areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1) / 2
    had, needed = np.zeros((2, len(areas)))
    is_own = np.isin(np.arange(len(areas)), patch.faces) & (areas > 0)
    had[is_own] = np.sqrt(texel_areas(patch.atlas(len(areas)), np.flatnonzero(is_own)) / areas[is_own])
    for region in regions_of(pose.objects):
        if is_own[region.rows].any():
            own = is_own[region.rows]
            region = replace(region, faces=region.faces[own], rows=region.rows[own])
            densities = _densities(region, corners[region.rows], areas[region.rows], textures)
            needed[region.rows] = np.quantile(densities, SERVED, weights=areas[region.rows], method="inverted_cdf")
    if areas[needed > had].sum() <= (1 - SERVED) / 100 * areas[is_own].sum():
        return patch
    room = min(MOST_PATCH_TEXELS, MOST_LOOK_TEXELS / patch_count)
    if (spare := room - areas @ had**2) <= 0:
        return patch
    # What does not fit is taken from the extra detail alone, so that a wide tiled floor blurs nothing else.
    extra = np.maximum(needed**2 - had**2, 0)
    atlas = unwrap_faces(pose, np.sqrt(had**2 + extra * min(1, spare / (areas @ extra))), room)
    return Patch(patch.faces, atlas.uvs[patch.faces], to_bytes(own_texture(pose.objects, atlas, textures)))


def _densities(region: Region, corners: Floats, areas: Floats, textures: Textures) -> Floats:  # [N, 3, 3], [N] -> [N]
    """Texels per unit of length, in the direction in which each face needs most."""
    material = _started(region, textures)
    densities = FACE_TEXELS / np.sqrt(areas) * _has_vertex_colours(region.owner, material)
    to_edges = np.linalg.pinv(corners[:, 1:] - corners[:, :1])
    for texture in material.textures:
        texels = region.owner.mapped_uvs(texture.mapping, region.faces) * _pixels(texture, textures).shape[1::-1]
        stretch = np.linalg.norm(to_edges @ (texels[:, 1:] - texels[:, :1]), 2, axis=(1, 2))
        densities = np.maximum(densities, OVERSAMPLING * stretch)
    return densities


def _started(region: Region, textures: Textures) -> Material:
    """Its material, or one with the picture that stands for all."""
    if None in textures and region.owner.uvs is not None:
        return Material("", texture=_FOR_ALL)
    return replace(region.material, texture=None, emission_texture=None) if None in textures else region.material


def _pixels(texture: Texture, textures: Textures) -> Pixels:
    return textures[None if texture is _FOR_ALL else texture.file]


def _has_vertex_colours(o: SceneObject, material: Material) -> bool:
    return material.uses_vertex_colours and o.vertex_colours is not None


def _colour_shader(region: Region, atlas: Atlas, textures: Textures) -> Shader:
    material = _started(region, textures)
    samplers: dict[Texture | None, Shader] = {
        texture: _sampler(region, atlas, _pixels(texture, textures), texture.mapping, is_nearest=texture.is_nearest)
        for texture in material.textures
    }
    stated = region.owner.vertex_colours if material.uses_vertex_colours else None
    vertex_colours = None if stated is None else torch.from_numpy(stated[region.faces])

    def term(points: SurfacePoints, factor: Sequence[float], texture: Texture | None) -> Tensor:
        colour = torch.tensor(factor[:3], dtype=torch.float32).nan_to_num().expand(len(points), 3)
        return (
            colour * torch.from_numpy(decode_srgb(samplers[texture](points).numpy())) if texture in samplers else colour
        )

    def shader(points: SurfacePoints) -> Tensor:
        base = term(points, material.colour, material.texture)
        if vertex_colours is not None:
            base = base * points.interpolate(vertex_colours)
        light = base + term(points, material.emission, material.emission_texture)
        return torch.from_numpy(encode_srgb(light.numpy()))

    return shader


def _sampler(
    region: Region, atlas: Atlas, pixels: Pixels, mapping: TextureMapping, *, is_nearest: bool = False
) -> Shader:
    """A picture's values from 0 to 1. One that is finer than the atlas is reduced first, or it would alias."""
    uvs = region.owner.mapped_uvs(mapping, region.faces)
    size = np.array(pixels.shape[1::-1])
    in_picture = texel_areas(Atlas(uvs, (size[0], size[1])), np.arange(len(uvs))).sum()
    zoom = math.sqrt(texel_areas(atlas, region.rows).sum() / in_picture) if in_picture else math.inf
    if zoom < 0.7:
        size = np.ceil(size * zoom / 0.7).astype(int)
        smaller = Image.fromarray(pixels.squeeze(2) if pixels.shape[2] == 1 else pixels).resize(tuple(size))
        pixels = np.atleast_3d(np.asarray(smaller))
    for axis, wrap in zip((1, 0), mapping.wrap, strict=True):
        padding = [(_BORDER * (axis == each),) * 2 for each in range(3)]
        pixels = np.pad(pixels, padding, _PADDINGS[wrap])
    image = torch.from_numpy(pixels).permute(2, 0, 1) / 255
    # Bicubic samples make up for the blur of reading the atlas. On a picture that is much enlarged, they would ring.
    mode = "bicubic" if zoom < 2 * OVERSAMPLING else "bilinear"
    corners = torch.from_numpy(uvs)

    def sample(points: SurfacePoints) -> Tensor:
        u, v = points.interpolate(corners).unbind(1)
        texels = torch.stack([_wrapped(u, mapping.wrap[0]), _wrapped(v, mapping.wrap[1])], 1) * torch.tensor(size)
        coordinates = (texels + _BORDER) / torch.tensor(size + 2 * _BORDER)
        return sample_at(image, coordinates[None], "nearest" if is_nearest else mode)[:, 0].T.clamp(0, 1)

    return sample


def _wrapped(coordinates: Tensor, wrap: str) -> Tensor:
    if wrap == "mirror":
        return 1 - (coordinates % 2 - 1).abs()
    return coordinates % 1 if wrap == "repeat" else coordinates
