"""Rectangles of texture with some faces on them, which are cut from a look's texture and packed into one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from meshreel.config import limits
from meshreel.geometry.atlas import Atlas
from meshreel.geometry.bake import find_texels
from meshreel.geometry.fragments import SurfacePoints
from meshreel.geometry.sampling import sample_at
from meshreel.geometry.tensors import fill_holes, from_bytes, resize, to_bytes
from meshreel.scene.arrays import Ints

Pixels = NDArray[np.uint8]
# A patch's border is repeated for a quarter of its side, within these limits, so that mip-maps take in no other.
LEAST_MARGIN, MOST_MARGIN = 8, 48


@dataclass(frozen=True, eq=False)
class Patch:
    faces: Ints  # [N], rising
    uvs: NDArray[np.float32]  # [N, 3, 2], all 0 for a face that has no texels
    texture: Pixels

    @staticmethod
    def cut(atlas: Atlas, texture: Pixels, faces: Ints) -> "Patch":
        """The box around these faces."""
        low, high = box_around(atlas, faces, 2)
        uvs = _moved(atlas.uvs[faces], atlas.size / (high - low), -low / (high - low))
        return Patch(faces, uvs, texture[low[1] : high[1], low[0] : high[0]])

    @property
    def size(self) -> tuple[int, int]:
        return self.texture.shape[1], self.texture.shape[0]

    def atlas(self, face_count: int) -> Atlas:
        uvs = np.zeros((face_count, 3, 2), np.float32)
        uvs[self.faces] = self.uvs
        return Atlas(uvs, self.size)

    def colours(self, points: SurfacePoints) -> Tensor:  # [P, 3], at points of its faces
        rows = torch.searchsorted(torch.from_numpy(self.faces), points.faces)
        coordinates = SurfacePoints(rows, points.weights).interpolate(torch.from_numpy(self.uvs))
        return sample_at(from_bytes(self.texture, "cpu"), coordinates[None], "bicubic")[:, 0].T.clamp(0, 1)

    def resampled(self, atlas: Atlas) -> Tensor:  # [3, H, W]
        """Into another atlas of the same faces."""
        texels = find_texels(torch.from_numpy(atlas.uvs), atlas.size)
        return fill_holes(texels.to_image(self.colours(texels.points)), texels.to_image(torch.ones(len(texels), 1)))

    def pasted(self, atlas: Atlas, texture: Pixels) -> Pixels:
        """Over its faces in a whole texture, and over the gaps that are nearer to them than to any other face."""
        low, high = box_around(atlas, self.faces, MOST_MARGIN)
        size = high - low
        uvs = _moved(atlas.uvs, atlas.size / size, -low / size)
        texels = find_texels(torch.from_numpy(uvs), (int(size[0]), int(size[1])))
        if not len(texels):
            return texture
        is_own = torch.isin(texels.points.faces, torch.from_numpy(self.faces))
        colours = torch.zeros(len(texels), 3)
        colours[is_own] = self.colours(texels.points[is_own])
        index = texels.to_image(torch.arange(len(texels))[:, None], -1)[0].numpy()
        nearest = index[tuple(ndimage.distance_transform_edt(index < 0, return_distances=False, return_indices=True))]
        texture = texture.copy()
        changed = is_own.numpy()[nearest]
        texture[low[1] : high[1], low[0] : high[0]][changed] = to_bytes(colours.T[..., None])[nearest[changed], 0]
        return texture


def box_around(atlas: Atlas, faces: Ints, margin: int) -> tuple[Ints, Ints]:  # [2] twice, in texels
    uvs = atlas.uvs[faces]
    corners = uvs[uvs.any((1, 2))].reshape(-1, 2) * atlas.size if uvs.any() else np.zeros((1, 2))
    low, high = np.floor(corners.min(0)) - margin, np.ceil(corners.max(0)) + margin
    return np.clip(low, 0, np.array(atlas.size) - 1).astype(int), np.clip(high, 1, atlas.size).astype(int)


def texel_areas(atlas: Atlas, faces: NDArray[np.integer]) -> NDArray[np.float64]:  # [N]
    a, b, c = (atlas.uvs[faces] * atlas.size).swapaxes(0, 1)
    return np.abs(np.linalg.det(np.stack([b - a, c - a], axis=1))) / 2


def pack(patches: Sequence[Patch], face_count: int) -> tuple[Atlas, Pixels]:
    """On shelves, the tallest first. Of two patches with one face, the later has it."""
    if len(patches) == 1:
        return patches[0].atlas(face_count), np.ascontiguousarray(patches[0].texture)
    sizes = np.array([patch.size for patch in patches])
    margins = np.clip(sizes.min(1) // 4, LEAST_MARGIN, MOST_MARGIN)
    outer = sizes + 2 * margins[:, None]
    width = int(max(outer[:, 0].max(), math.sqrt(1.2 * outer.prod(1).sum())))
    shelves: list[list[int]] = []
    for index in np.argsort(-outer[:, 1], kind="stable").tolist():
        fitting = (shelf for shelf in shelves if outer[shelf, 0].sum() + outer[index, 0] <= width)
        if (shelf := next(fitting, None)) is None:
            shelves.append([index])
        else:
            shelf.append(index)
    size = np.array([max(outer[shelf, 0].sum() for shelf in shelves), sum(outer[shelf[0], 1] for shelf in shelves)])
    texture, places = np.zeros((size[1], size[0], 3), np.uint8), np.zeros_like(sizes)
    top = 0
    for shelf in shelves:
        left, height = 0, outer[shelf[0], 1]
        for index in shelf:
            margin, (own_width, own_height) = margins[index], sizes[index]
            right = size[0] if index == shelf[-1] else left + outer[index, 0]
            padding = (margin, height - own_height - margin), (margin, right - left - own_width - margin), (0, 0)
            texture[top : top + height, left:right] = np.pad(patches[index].texture, padding, "edge")
            places[index] = left + margin, top + margin
            left = right
        top += height
    uvs = np.zeros((face_count, 3, 2), np.float32)
    for patch, place in zip(patches, places, strict=True):
        uvs[patch.faces] = _moved(patch.uvs, patch.size / size, place / size)
    if (excess := math.sqrt(size.prod() / limits.IMAGE_PIXELS)) > 1:
        texture = to_bytes(resize(from_bytes(texture, "cpu"), (int(size[0] / excess), int(size[1] / excess))))
    return Atlas(uvs, (texture.shape[1], texture.shape[0])), texture


def _moved(uvs: NDArray[np.float32], scale: NDArray[np.float64], shift: NDArray[np.float64]) -> NDArray[np.float32]:
    return np.where(uvs.any((1, 2), keepdims=True), uvs * scale + shift, 0).astype(np.float32)
