"""A surface's texture while views are baked into it one by one, with the resolution that each texel has so far."""

import math
from typing import Any

import torch
from torch import Tensor

from meshreel.geometry.atlas import Atlas
from meshreel.geometry.bake import find_texels, nearest_seen, texel_positions
from meshreel.geometry.fragments import project
from meshreel.geometry.gbuffer import GBuffer
from meshreel.geometry.sampling import SparseMap, bilinear
from meshreel.geometry.tensors import fill_holes
from meshreel.scene.scene import Pose
from meshreel.texturing.surface_view import SurfaceView

# Texels are culled in runs of at most this many, along a row of one face.
RUN = 64
# Unseen surface is filled in space at about this many texels, and smoothly between them.
MOST_FILLED = 50_000


class GrowingTexture:
    """A texel's density is in pixels of its finest view, at most 1, and 0 while no view has seen it."""

    def __init__(self, atlas: Atlas, better: float, device: Any, base: Tensor | None = None) -> None:
        self._uvs = torch.tensor(atlas.uvs, device=device)
        self._texels = find_texels(self._uvs, atlas.size)
        self._better = better
        self._shape = atlas.size[::-1]
        self._colours = self._uvs.new_full((3, *self._shape), 0.5) if base is None else base.to(device).contiguous()
        self._densities = self._uvs.new_zeros(math.prod(self._shape))
        cells, faces = self._texels.cells, self._texels.points.faces
        self._is_coloured = torch.zeros_like(self._densities, dtype=torch.bool).index_fill_(0, cells, base is not None)
        starts = torch.ones_like(cells, dtype=torch.bool)
        starts[1:] = (faces[1:] != faces[:-1]) | (cells[1:] != cells[:-1] + 1) | (cells[1:] % RUN == 0)
        firsts = starts.nonzero().squeeze(1)
        self._run_lengths = firsts.diff(append=firsts.new_tensor([len(cells)]))
        self._run_ends = self._texels.points[torch.cat([firsts, firsts + self._run_lengths - 1])]

    def keep(self, known: Tensor) -> None:  # [H, W]
        """These texels of the base never change, and all others count as unpainted."""
        cells = self._texels.cells
        self._densities[cells[known.to(cells.device).flatten()[cells]]] = math.inf
        self._is_coloured = self._densities > 0

    def count(self, view: SurfaceView) -> None:
        """A view that the base already holds."""
        rows = self._in_view(view.gbuffer)
        rows = rows[project(view.gbuffer, self._texels.points[rows]).visible]
        cells = self._texels.cells[rows]
        densities = self._per_texel(view.density(self._uvs, self._texels.points[rows]))
        self._densities[cells] = torch.maximum(self._densities[cells], densities)

    def gains(self, view: SurfaceView) -> Tensor:  # [P]
        """How many times better, in area, the view sees each of its own samples than any view before."""
        old = self._densities[self._taps(view).index].amax(1)
        return (self._per_texel(view.density(self._uvs, view.samples.points)) / old).nan_to_num(0, math.inf)

    def replaced(self, gains: Tensor) -> Tensor:
        """The share of a texel that a view replaces: half where it is just `better`, and all if it is the first."""
        return (gains.log() / math.log(self._better) - 0.5).clamp(0, 1)

    def render(self, view: SurfaceView) -> tuple[Tensor, Tensor]:  # [3, h, w], [1, h, w]
        """Premultiplied by the share of each pixel that has a colour. Mip-maps would cost more than the view does."""
        taps = self._taps(view)
        weights = taps.weights * self._is_coloured[taps.index]
        totals = weights.sum(1, keepdim=True)
        colours = (self._colours.view(3, -1)[:, taps.index] * weights).sum(2).T / totals.clamp(min=1e-12)
        return view.samples.resolve(colours), view.samples.resolve((totals > 0).float())

    def bake(self, view: SurfaceView, picture: Tensor) -> None:  # [3, h, w]
        rows = self._in_view(view.gbuffer)
        bake, densities = view.bake(self._uvs, self._texels.points[rows])
        cells = self._texels.cells[rows[bake.texels]]
        densities = self._per_texel(densities)
        shares = self.replaced((densities / self._densities[cells]).nan_to_num(0, math.inf))
        self._densities[cells] = torch.where(shares > 0, densities, self._densities[cells])
        self._is_coloured[cells] = True
        colours = self._colours.view(3, -1)
        colours[:, cells] = colours[:, cells].lerp(bake(picture).T, shares)
        # Baking and rendering both blur. One step of back-projection (Irani and Peleg 1991) gives most of that back.
        render, coverage = self.render(view)
        error = (picture - render) * (coverage == 1)
        colours[:, cells] = (colours[:, cells] + shares * bake(error).T).clamp(0, 1)

    def finished(self, pose: Pose) -> Tensor:  # [3, H, W]
        """Without a base, unseen surface takes the nearest seen surface in `pose`."""
        cells, is_coloured = self._texels.cells, self._is_coloured.clone()
        seen = is_coloured[cells]
        if seen.any() and not seen.all():
            stride = math.ceil(math.sqrt(int((~seen).sum()) / MOST_FILLED))
            picked = seen | ((cells % self._shape[1] % stride == 0) & (cells // self._shape[1] % stride == 0))
            donors = nearest_seen(seen[picked], texel_positions(self._texels, pose)[picked])
            colours = self._colours.view(3, -1)
            colours[:, cells[picked]] = colours[:, cells[picked][donors]]
            is_coloured[cells[picked]] = True
        return fill_holes(self._colours, is_coloured.view(1, *self._shape).float()) if seen.any() else self._colours

    def _taps(self, view: SurfaceView) -> SparseMap:
        return bilinear(view.samples.points.interpolate(self._uvs), view.samples.cells.new_tensor(self._shape[::-1]))

    def _per_texel(self, densities: Tensor) -> Tensor:
        return (densities / math.prod(self._shape)).clamp(max=1)

    def _in_view(self, gbuffer: GBuffer) -> Tensor:  # [N] rows of the texels
        """Those of the runs that may cross the picture."""
        ends = project(gbuffer, self._run_ends)
        coordinates, in_front = ends.coordinates.unflatten(0, (2, -1)), ends.depth.unflatten(0, (2, -1)) > 0
        is_beside = ((coordinates < 0).all(0) | (coordinates > 1).all(0)).any(1)
        crosses = in_front.any(0) & ~(in_front.all(0) & is_beside)
        return crosses.repeat_interleave(self._run_lengths).nonzero().squeeze(1)
