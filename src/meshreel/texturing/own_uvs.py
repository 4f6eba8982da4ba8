"""Moves a look from its atlas into the meshes' own UVs, where those give each point a place to itself."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from meshreel.geometry.atlas import Atlas
from meshreel.geometry.fragments import fragments_of
from meshreel.geometry.gbuffer import rasterise_mesh, upload_faces
from meshreel.geometry.kernels import CPU
from meshreel.scene.arrays import Ints
from meshreel.scene.camera import Camera, orthographic
from meshreel.scene.scene import SceneObject
from meshreel.texturing.own_texture import Region, regions_of
from meshreel.texturing.patches import texel_areas

SHORTEST_SIDE = 64
LONGEST_SIDE = 4096
# Of all the sets of one look. Those that no longer fit stay in its atlas.
MOST_TEXELS = 16 * LONGEST_SIDE**2
# Overlaps are looked for in a picture of this side. They, and faces without an area, may have this share of a set.
PROBE_SIDE = 512
TOLERANCE = 0.002


@dataclass(frozen=True, eq=False)
class TextureSet:
    """Faces that share one picture, as those of a material do."""

    name: str
    rows: Ints  # among all the objects' faces, rising
    layout: Atlas  # their own UVs, in that order


def texture_sets(objects: Sequence[SceneObject], atlas: Atlas) -> Iterator[TextureSet]:
    """One for each material, or for each object's part of it where objects overlap. `atlas` has all their faces."""
    materials: dict[str, list[Region]] = defaultdict(list)
    for region in regions_of(objects):
        if region.owner.uvs is not None and atlas.uvs[region.rows].any():
            materials[region.material.name].append(region)
    texels = 0
    for name, regions in materials.items():
        for found in _sets_of(name, regions, atlas):
            texels += math.prod(found.layout.size)
            if texels <= MOST_TEXELS:
                yield found


def _sets_of(material: str, regions: list[Region], atlas: Atlas) -> Iterator[TextureSet]:
    if whole := _fitted(material or regions[0].owner.name, regions, atlas):
        yield whole
        return
    copies: dict[bytes, list[Region]] = defaultdict(list)
    for region in regions:
        copies[atlas.uvs[region.rows].tobytes()].append(region)
    for own in copies.values() if len(copies) > 1 else ():
        if found := _fitted(f"{own[0].owner.name} {material}".strip(), own, atlas):
            yield found


def _fitted(name: str, regions: list[Region], atlas: Atlas) -> TextureSet | None:
    """None if their UVs overlap, have no area, or reach beyond one tile."""
    rows = np.concatenate([region.rows for region in regions])
    uvs = np.concatenate([region.owner.uvs[region.faces] for region in regions if region.owner.uvs is not None])
    uvs = uvs - np.floor(uvs.mean((0, 1)))
    if np.abs(uvs - 0.5).max() > 0.5 + TOLERANCE:
        return None
    # Copies that share their texels may share these too.
    _, distinct = np.unique(np.hstack([uvs, atlas.uvs[rows]]), axis=0, return_index=True)
    areas = texel_areas(Atlas(uvs, (1, 1)), distinct)
    had = texel_areas(atlas, rows[distinct])
    if had[areas < 1e-12].sum() >= TOLERANCE * had.sum() or _overlap(uvs[distinct]) > TOLERANCE:
        return None
    side = int(np.clip(2 ** np.ceil(np.log2(had.sum() / areas.sum()) / 2), SHORTEST_SIDE, LONGEST_SIDE))
    return TextureSet(name, rows, Atlas(uvs, (side, side)))


def _overlap(uvs: NDArray[np.float32]) -> float:  # [N, 3, 2]
    """The share of covered texels at which the first face there is not also the last."""
    faces = upload_faces(np.arange(3 * len(uvs)), CPU)
    camera = Camera(np.eye(4), orthographic(1, 1), near=0)
    order = np.linspace(1, 2, len(uvs)).repeat(3)
    nearest = []
    for depths in (order, order[::-1]):
        vertices = np.c_[uvs.reshape(-1, 2) * [2, -2] + [-1, 1], -depths].astype(np.float64)
        gbuffer = rasterise_mesh(vertices, faces, camera, (PROBE_SIDE, PROBE_SIDE), aspect=1, supersampling=1)
        nearest.append(fragments_of(gbuffer).points)
    first, last = nearest
    is_inside = first.weights.amin(1) > 1e-3  # a texel on an edge lies in both of its faces
    return float(((first.faces != last.faces) & is_inside).sum()) / max(1, len(first))
