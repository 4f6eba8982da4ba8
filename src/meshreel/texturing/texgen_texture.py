"""TexGen's texture while it is painted, and which view may write where (section 5.2.1 of the thesis)."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from meshreel.errors import MeshreelError
from meshreel.geometry.atlas import Atlas
from meshreel.geometry.bake import BakeMap, bake_map, fill_index, find_texels, texel_positions
from meshreel.geometry.fragments import fragments_of, project, render_texture
from meshreel.geometry.gbuffer import GBuffer
from meshreel.geometry.kernels import Size
from meshreel.geometry.quality import view_quality
from meshreel.geometry.tensors import alpha_of, bind_texture, fill_holes
from meshreel.texturing.blending import NOTHING_SEEN
from meshreel.texturing.painting import source_margin


class TexGenTexture:
    def __init__(self, gbuffers: Sequence[GBuffer], atlas: Atlas, better: float) -> None:
        device = gbuffers[0].tensor_device
        self._gbuffers = gbuffers
        self._uvs = torch.tensor(atlas.uvs, device=device)
        texels = find_texels(self._uvs, atlas.size)
        best = torch.full((len(texels),), -math.inf, device=device)
        self._writes: list[BakeMap] = []  # W: what each view sees clearly better than every earlier one
        for gbuffer in gbuffers:
            bake = bake_map(gbuffer, texels.points)
            quality = view_quality(gbuffer, self._uvs, texels.points[bake.texels])
            self._writes.append(bake[better * quality > best[bake.texels]])
            best[bake.texels] = torch.maximum(best[bake.texels], quality)
        if not best.isfinite().any():
            raise MeshreelError(NOTHING_SEEN)
        assert gbuffers[0].pose
        self._fill = fill_index(texels, best.isfinite(), texel_positions(texels, gbuffers[0].pose))
        self._margins = [source_margin(gbuffer) for gbuffer in gbuffers]
        self._colours = torch.full((len(best), 3), 0.5, device=device)
        self._pictures: dict[int, Tensor] = {}
        self._bound: Any = None
        self.backdrop = torch.full((3, *gbuffers[0].shape), 0.5, device=device)

    @property
    def texture(self) -> Tensor:  # [3, H, W]
        return self._colours.index_select(0, self._fill.flatten()).T.unflatten(1, self._fill.shape)

    def write(self, view: int, picture: Tensor) -> None:  # [3, H, W]
        picture = picture.to(self._colours.device)
        colours = self._writes[view](picture)
        if not self._pictures and len(colours):  # surface still to be painted starts in the subject's mean colour
            self._colours[:] = colours.mean(0)
        self._colours[self._writes[view].texels] = colours
        self._pictures[view] = picture
        self._bound = None
        if view == 0:
            self.backdrop = fill_holes(picture, 1 - self._margins[0])

    def render(self, view: int) -> Tensor:  # [3, H, W]
        """Over the first view's background, so that all views share it, but with this view's own margin."""
        if self._bound is None:
            self._bound = bind_texture(self.texture, self._uvs)
        gbuffer = self._gbuffers[view]
        behind = self.backdrop.lerp(self._pictures.get(view, self.backdrop), self._margins[view])
        return render_texture(gbuffer, self._bound) + (1 - alpha_of(gbuffer)) * behind


def unseen_cells(gbuffer: GBuffer, earlier: Sequence[GBuffer], grid: Size, better: float) -> Tensor:  # [1, h, w]
    """M: surface that no earlier view saw well. Forcing texels seen at a slant on a view spreads their smear."""
    fragments = fragments_of(gbuffer, grid)
    facing = project(gbuffer, fragments.points).facing
    unseen = torch.ones_like(facing, dtype=torch.bool)
    for other in earlier:
        projection = project(other, fragments.points)
        unseen &= ~(projection.visible & (better * projection.facing >= facing))
    return fragments.to_image(unseen[:, None])
