"""One view of a surface: which of its pixels are the surface's own, and the depth that the model is given."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from meshreel.geometry.bake import BakeMap, bake_map
from meshreel.geometry.depth import depth_image
from meshreel.geometry.fragments import Fragments, SurfacePoints, fragments_of, project
from meshreel.geometry.gbuffer import GBuffer
from meshreel.geometry.quality import view_quality
from meshreel.geometry.tensors import alpha_of, dilate
from meshreel.texturing.coverage import border_weights


@dataclass(frozen=True, eq=False)
class SurfaceView:
    """The whole picture is drawn under the surface's text, and only the surface's own faces take anything from it.

    A model loses what is narrower than about two latent pixels in the background. So where a part is that thin, the
    model is shown a thicker one.
    """

    gbuffer: GBuffer
    owns: Tensor  # [F]
    cell: int = 0  # a latent pixel's side, or 0 to thicken nothing

    @cached_property
    def samples(self) -> Fragments:
        """Those that show the surface."""
        every = fragments_of(self.gbuffer)
        own = self.owns[every.points.faces]
        return Fragments(every.grid, every.cells[own], every.points[own], every.depth[own], every.is_subject[own])

    @cached_property
    def own_alpha(self) -> Tensor:  # [1, H, W]
        return self.samples.resolve(torch.ones_like(self.samples.depth)[:, None])

    def share_of(self, chosen: Tensor) -> Tensor:  # [P] of bool -> [1, H, W]
        return self.samples.resolve(chosen[:, None].float())

    @cached_property
    def others(self) -> Tensor:  # [1, H, W]
        """Where the model draws something that is neither the surface nor the background."""
        alpha = alpha_of(self.gbuffer)
        return (alpha > self.own_alpha) | ((self._thickened > 0) & (alpha < 1))

    @property
    def depth(self) -> Tensor:  # [1, H, W]
        is_added = (self._thickened > 0) & (alpha_of(self.gbuffer) < 1)
        return torch.where(is_added, self._thickened, depth_image(self.gbuffer))

    def bake(self, uvs: Tensor, texels: SurfacePoints) -> tuple[BakeMap, Tensor]:
        """With the view's density at each of those texels, in pixels per unit of UV area."""
        bake = bake_map(self.gbuffer, texels, (self._thickened > 0).flatten())
        return bake, self.density(uvs, texels[bake.texels])

    def density(self, uvs: Tensor, points: SurfacePoints) -> Tensor:  # [P]
        weights: Tensor = border_weights(project(self.gbuffer, points).coordinates)
        return weights / -view_quality(self.gbuffer, uvs, points).clamp(max=-1e-30)

    @cached_property
    def _thickened(self) -> Tensor:  # [1, H, W]
        """The depth image of what is thin, dilated. 0 elsewhere."""
        alpha = alpha_of(self.gbuffer)
        if not self.cell:
            return torch.zeros_like(alpha)
        cores = 1 - dilate((alpha == 0).float(), self.cell)
        is_thin = (self.own_alpha > 0) & (dilate(cores, 3 * self.cell) == 0)
        return dilate(is_thin * depth_image(self.gbuffer) / alpha.clamp(min=1e-3), 2 * self.cell)
