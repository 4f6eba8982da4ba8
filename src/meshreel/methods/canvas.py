"""The texture that stage 1 paints, and which view may write where (section 5.2.1 of the thesis)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from meshreel.errors import MeshreelError
from meshreel.geometry.atlas import Atlas
from meshreel.geometry.bake import BakeMap, bake_map, fill_index, find_texels
from meshreel.geometry.images import fill_holes, surroundings
from meshreel.geometry.quality import view_quality
from meshreel.geometry.raster import Size
from meshreel.geometry.texture import RenderMap, build_mipmaps, render_map
from meshreel.geometry.view import View, gather_corners
from meshreel.geometry.visibility import sight
from meshreel.scene.scene import Viewpoint

# A view overwrites a texel only if it sees it this many times better, in area, than every earlier view.
BETTER = 1.5
# How far past the silhouette, as a share of the picture's side, a view keeps what the model drew there.
HALO = 1 / 32


@dataclass(frozen=True, eq=False)
class SourceMaps:
    render: RenderMap
    write: BakeMap  # W: what this view sees clearly better than every earlier view
    fresh: Tensor  # M, [1, h, w]: surface that no earlier view saw well
    halo: Tensor  # [1, H, W]


class Canvas:
    """The texture while it is painted, with the fixed maps between it and the source views."""

    def __init__(self, sources: Sequence[Viewpoint], views: Sequence[View], atlas: Atlas, latent_size: Size) -> None:
        device = views[0].corners.device
        uvs = torch.from_numpy(atlas.uvs).to(device)
        texels = find_texels(uvs, atlas.size)
        best = torch.full((len(texels.points),), -math.inf, device=device)
        self.maps: list[SourceMaps] = []
        for index, view in enumerate(views):
            bake = bake_map(view, texels.points)
            quality = view_quality(view, uvs, texels.points[bake.texels])
            better = BETTER * quality > best[bake.texels]
            best[bake.texels] = torch.maximum(best[bake.texels], quality)
            fresh = _fresh_cells(view, views[:index], latent_size)
            halo = surroundings(view.alpha, max(1, round(HALO * view.size[1])))
            self.maps.append(SourceMaps(render_map(view, uvs, atlas.size), bake[better], fresh, halo))
        if not best.isfinite().any():
            raise MeshreelError("No source view sees any surface. Aim the --sources cameras at the meshes.")
        pose = sources[0].pose
        centred = torch.from_numpy(pose.vertices - pose.vertices.mean(0)).float().to(device)
        self._fill = fill_index(
            texels, best.isfinite(), texels.points.interpolate(gather_corners(centred, views[0].faces))
        )
        self._colours = torch.full((len(best), 3), 0.5, device=device)
        self._pictures: dict[int, Tensor] = {}
        self._mipmaps: Tensor | None = None
        self.backdrop = torch.full((3, *views[0].alpha.shape[1:]), 0.5, device=device)

    @property
    def texture(self) -> Tensor:  # [3, H, W]
        return self._colours.index_select(0, self._fill.flatten()).T.unflatten(1, self._fill.shape)

    def write(self, index: int, picture: Tensor) -> None:  # [3, H, W]
        maps, picture = self.maps[index], picture.to(self._colours.device)
        colours = maps.write(picture)
        if not self._pictures and len(colours):  # surface still to be painted starts in the subject's mean colour
            self._colours[:] = colours.mean(0)
        self._colours[maps.write.texels] = colours
        self._pictures[index], self._mipmaps = picture, None
        if index == 0:
            self.backdrop = fill_holes(picture, 1 - maps.halo)

    def render(self, index: int) -> Tensor:  # [3, H, W]
        """Over the first view's background, so that all views agree on it, but with this view's own halo."""
        if self._mipmaps is None:
            self._mipmaps = build_mipmaps(self.texture)
        maps = self.maps[index]
        return maps.render(self._mipmaps, self.backdrop.lerp(self._pictures.get(index, self.backdrop), maps.halo))


def _fresh_cells(view: View, earlier: Sequence[View], size: Size) -> Tensor:  # [1, h, w]
    """A glimpse at a slant does not count as seeing: forcing its smeared texels on this view would spread them."""
    cells, points = view.cells(size)
    facing = sight(view, points).facing
    fresh = torch.zeros(size[0] * size[1], dtype=torch.bool, device=cells.device).index_fill_(0, cells, True)
    for other in earlier:
        sighting = sight(other, points)
        fresh[cells[sighting.visible & (BETTER * sighting.facing >= facing)]] = False
    return fresh.view(1, size[1], size[0])
