"""From the texture to pictures: mip-mapped, antialiased and unlit (section 5.5 of the thesis)."""

import itertools
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from meshreel.geometry.quality import footprint
from meshreel.geometry.raster import Size, SurfacePoints
from meshreel.geometry.sampling import SparseMap, as_rows, bilinear
from meshreel.geometry.view import SUPERSAMPLING, View

# Along each axis, in the finest view of a texture.
TEXELS_PER_PIXEL = 1.4
# A slanted sample's footprint is long and thin. The filter covers its area, or this share of its length if more.
LEAST_LENGTH_COVERED = 0.5


@dataclass(frozen=True, eq=False)
class RenderMap:
    view: View
    texels: SparseMap

    def __call__(self, mipmaps: Tensor, background: Tensor) -> Tensor:  # [N, C], [C, H, W] -> [C, H, W]
        return self.view.resolve(self.texels(mipmaps)) + (1 - self.view.alpha) * background


def mip_sizes(size: Size) -> list[Size]:
    return [(-(-size[0] >> level), -(-size[1] >> level)) for level in range((max(size) - 1).bit_length() + 1)]


def build_mipmaps(texture: Tensor) -> Tensor:  # [C, H, W] -> [N, C], level after level
    levels = [texture]
    for width, height in mip_sizes((texture.shape[2], texture.shape[1]))[1:]:
        levels.append(F.interpolate(levels[-1][None], (height, width), mode="bilinear")[0])
    return torch.cat([as_rows(level) for level in levels])


def render_map(view: View, uvs: Tensor, texture_size: Size) -> RenderMap:  # [F, 3, 2]
    return RenderMap(view, texel_taps(view, uvs, texture_size, view.fragments.points, SUPERSAMPLING**2))


def texel_taps(view: View, uvs: Tensor, texture_size: Size, points: SurfacePoints, per_pixel: int) -> SparseMap:
    """From the mipmaps to points of a view, of which a pixel has `per_pixel`."""
    sizes = mip_sizes(texture_size)
    head_on, facing = footprint(view, uvs, points)
    stretch = facing.clamp(min=1e-6).reciprocal()
    area = head_on * torch.maximum(stretch, (LEAST_LENGTH_COVERED * stretch).square())
    level = (0.5 * torch.log2(area * (texture_size[0] * texture_size[1] / per_pixel))).clamp(0, len(sizes) - 1)
    starts = points.faces.new_tensor([0, *itertools.accumulate(width * height for width, height in sizes)]).int()
    places, index, weights = points.interpolate(uvs), [], []
    for whole, share in ((level.floor().long(), 1 - level.frac()), (level.ceil().long(), level.frac())):
        taps = bilinear(places, starts.new_tensor(sizes).index_select(0, whole))
        index.append(taps.index + starts.index_select(0, whole)[:, None])
        weights.append(taps.weights * share[:, None])
    return SparseMap(torch.cat(index, dim=1), torch.cat(weights, dim=1))
