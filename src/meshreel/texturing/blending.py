"""Bakes pictures from several views into one texture, weighted by how finely each view samples a texel."""

from collections.abc import Sequence

import torch
from torch import Tensor

from meshreel.errors import MeshreelError
from meshreel.geometry.atlas import Atlas
from meshreel.geometry.bake import fill_index, find_texels, texel_positions
from meshreel.geometry.fragments import render_texture
from meshreel.geometry.tensors import bind_texture
from meshreel.scene.scene import Pose
from meshreel.texturing.surface_view import SurfaceView

NOTHING_SEEN = "No source view sees any surface. Aim the --sources cameras at the meshes."


class Blend:
    """What no view sees keeps the `base`, or else takes the nearest seen surface in `pose`."""

    def __init__(self, views: Sequence[SurfaceView], atlas: Atlas, pose: Pose, base: Tensor | None = None) -> None:
        self._views = views
        self.uvs = torch.tensor(atlas.uvs, device=views[0].gbuffer.tensor_device)
        texels = find_texels(self.uvs, atlas.size)
        measured = [view.bake(self.uvs, texels.points) for view in views]
        best = self.uvs.new_zeros(len(texels))
        for bake, density in measured:
            best[bake.texels] = torch.maximum(best[bake.texels], density)
        self._seen = best > 0
        self._bakes = [(bake, density / best[bake.texels]) for bake, density in measured]
        self._base = None if base is None else base.flatten(1).T[texels.cells]
        if not len(texels):
            raise MeshreelError(NOTHING_SEEN)
        is_coloured = self._seen | (base is not None or not self._seen.any())
        self._fill = fill_index(texels, is_coloured, texel_positions(texels, pose))

    def texture(self, pictures: Tensor, exponent: float) -> Tensor:  # [V, 3, h, w] -> [3, H, W]
        """weight = (density / best density) ** exponent"""
        pictures = pictures.to(self.uvs.device)
        sums = self.uvs.new_zeros(len(self._seen), 4)
        for (bake, relative_density), picture in zip(self._bakes, pictures, strict=True):
            weights = (relative_density**exponent)[:, None]
            sums.index_add_(0, bake.texels, torch.cat([weights * bake(picture), weights], dim=1))
        unseen = self._mean_colour(pictures) if self._base is None else self._base
        colours = torch.where(self._seen[:, None], sums[:, :3] / sums[:, 3:].clamp(min=1e-12), unseen)
        return colours.index_select(0, self._fill.flatten()).T.unflatten(1, self._fill.shape)

    def render(self, texture: Tensor) -> Tensor:  # [V, 3, h, w], premultiplied
        textures = bind_texture(texture, self.uvs)
        return torch.stack([render_texture(view.gbuffer, textures) for view in self._views])

    def _mean_colour(self, pictures: Tensor) -> Tensor:  # [3]
        """For a surface that covers no pixel wholly."""
        weights = torch.stack([view.own_alpha for view in self._views]) + 1e-9
        return (pictures * weights).sum((0, 2, 3)) / weights.sum()
