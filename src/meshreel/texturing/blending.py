"""Bakes pictures from several views into one texture, weighted by how finely each view samples a texel."""

from collections.abc import Sequence

import torch
from torch import Tensor

from meshreel.errors import MeshreelError
from meshreel.geometry.atlas import Atlas
from meshreel.geometry.bake import BakeMap, bake_map, fill_index, find_texels, texel_positions
from meshreel.geometry.fragments import SurfacePoints, project, render_texture
from meshreel.geometry.gbuffer import GBuffer
from meshreel.geometry.quality import view_quality
from meshreel.geometry.tensors import bind_texture, resize

# A view's weight fades over this share of its side towards its border, so that a close view leaves no outline.
BORDER = 0.08
NOTHING_SEEN = "No source view sees any surface. Aim the --sources cameras at the meshes."


class Blend:
    """`base` is a texture to paint over. What `earlier` views saw of it changes only where these see it `better`."""

    def __init__(
        self,
        gbuffers: Sequence[GBuffer],
        atlas: Atlas,
        better: float,
        base: Tensor | None = None,
        earlier: Sequence[GBuffer] = (),
    ) -> None:
        self._gbuffers = gbuffers
        self.uvs = torch.tensor(atlas.uvs, device=gbuffers[0].tensor_device)
        texels = find_texels(self.uvs, atlas.size)
        measured = [self._measure(gbuffer, texels.points) for gbuffer in gbuffers]
        best = self._best_density(measured, len(texels))
        old = self._best_density([self._measure(gbuffer, texels.points) for gbuffer in earlier], len(texels))
        seen = (best > 0) | (old > 0)
        if not seen.any():
            raise MeshreelError(NOTHING_SEEN)
        self._bakes = [(bake, density / best[bake.texels]) for bake, density in measured]
        self._new_share = (2 * (best / (better * old)).nan_to_num(0) - 2).clamp(0, 1)[:, None]
        self._base = None if base is None else resize(base, atlas.size).flatten(1).T[texels.cells]
        # A texture that the user brought is right even where no view sees it.
        is_users = base is not None and not earlier
        pose = [*earlier, *gbuffers][0].pose
        assert pose
        self._fill = fill_index(texels, seen | is_users, texel_positions(texels, pose))
        known = ((old > 0) | is_users).float()[:, None].expand(-1, 3)
        self.known = self.render(self._to_texture(known))[:, :1]  # [V, 1, h, w]: where the base is to be kept
        self.magnifications = [self._magnification(density, old[bake.texels]) for bake, density in measured]

    def base(self) -> Tensor:  # [3, H, W]
        assert self._base is not None
        return self._to_texture(self._base)

    def texture(self, pictures: Tensor, exponent: float) -> Tensor:  # [V, 3, h, w] -> [3, H, W]
        """weight = (density / best density) ** exponent"""
        sums = self._new_share.new_zeros(len(self._new_share), 4)
        for (bake, relative_density), picture in zip(self._bakes, pictures.to(sums.device), strict=True):
            weights = (relative_density**exponent)[:, None]
            sums.index_add_(0, bake.texels, torch.cat([weights * bake(picture), weights], dim=1))
        colours = sums[:, :3] / sums[:, 3:].clamp(min=1e-12)
        return self._to_texture(colours if self._base is None else self._base.lerp(colours, self._new_share))

    def render(self, texture: Tensor) -> Tensor:  # [V, 3, h, w], premultiplied
        textures = bind_texture(texture, self.uvs)
        return torch.stack([render_texture(gbuffer, textures) for gbuffer in self._gbuffers])

    def _to_texture(self, colours: Tensor) -> Tensor:  # [T, C] -> [C, H, W]
        return colours.index_select(0, self._fill.flatten()).T.unflatten(1, self._fill.shape)

    def _measure(self, gbuffer: GBuffer, texels: SurfacePoints) -> tuple[BakeMap, Tensor]:
        """A view's bake, and its density at each of those texels, in pixels per unit of UV area."""
        bake = bake_map(gbuffer, texels)
        points = texels[bake.texels]
        coordinates = project(gbuffer, points).coordinates
        border = (torch.minimum(coordinates, 1 - coordinates).amin(1) / BORDER).clamp(0.05, 1)
        return bake, border / -view_quality(gbuffer, self.uvs, points).clamp(max=-1e-30)

    def _best_density(self, measured: Sequence[tuple[BakeMap, Tensor]], count: int) -> Tensor:  # [T]
        best = self.uvs.new_zeros(count)
        for bake, density in measured:
            best[bake.texels] = torch.maximum(best[bake.texels], density)
        return best

    @staticmethod
    def _magnification(density: Tensor, old: Tensor) -> float:
        """How many of a view's pixels one pixel of the earlier views spans."""
        ratios = (density / old)[old > 0]
        return float(ratios.median().sqrt()) if len(ratios) else 1.0
