"""From pictures to the texture (section 5.5 of the thesis)."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage, spatial
from torch import Tensor

from meshreel.geometry.raster import Fragments, Size, SurfacePoints, rasterise
from meshreel.geometry.sampling import SparseMap, as_rows, bilinear
from meshreel.geometry.view import SUPERSAMPLING, View
from meshreel.geometry.visibility import sight

# Texels handled at once.
CHUNK = 1 << 20
# Holes are filled from at most this many of the seen texels.
MOST_DONORS = 300_000


@dataclass(frozen=True, eq=False)
class BakeMap:
    """Reads a view's picture at the texels that it sees."""

    texels: Tensor  # [P] rows of the atlas's texels
    pixels: SparseMap

    def __call__(self, image: Tensor) -> Tensor:  # [C, H, W] -> [P, C]
        return self.pixels(as_rows(image))

    def __getitem__(self, rows: Tensor) -> "BakeMap":
        return BakeMap(self.texels[rows], self.pixels[rows])


def find_texels(uvs: Tensor, size: Size) -> Fragments:  # [F, 3, 2]
    """The surface point at each texel centre."""
    u, v = uvs.unbind(2)
    return rasterise(torch.stack([2 * u - 1, 1 - 2 * v, torch.ones_like(u), torch.ones_like(u)], dim=2), size)


def bake_map(view: View, texels: SurfacePoints) -> BakeMap:
    """Only pixels that wholly show a texel's own surface are read, so neither background nor occluders bleed in."""
    depth = view.fragments.depth[None]
    nearest, farthest = (sign * F.max_pool2d(sign * depth, SUPERSAMPLING).flatten() for sign in (-1, 1))
    parts = []
    for start in range(0, max(len(texels), 1), CHUNK):
        sighting = sight(view, texels[start : start + CHUNK])
        rows = sighting.visible.nonzero().squeeze(1)
        taps = bilinear(sighting.places[rows], rows.new_tensor(view.size))
        own, reach = sighting.depth[rows, None], 2 * sighting.depth_per_pixel[rows, None]
        weights = taps.weights * ((nearest[taps.index] >= own - reach) & (farthest[taps.index] <= own + reach))
        total = weights.sum(1, keepdim=True)
        keep = total[:, 0] > 0.05
        parts.append((rows[keep] + start, taps.index[keep], (weights / total)[keep]))
    rows, index, weights = (torch.cat(column) for column in zip(*parts, strict=True))
    return BakeMap(rows, SparseMap(index, weights))


def fill_index(texels: Fragments, seen: Tensor, positions: Tensor) -> Tensor:  # [T], [T, 3] -> [H, W]
    """For each pixel of the texture, the seen texel that gives it its colour.

    Unseen surface takes the nearest seen surface in space, and the gaps between charts take the nearest chart.
    """
    points, known = positions.cpu().numpy(), seen.cpu().numpy()
    donors, source = np.flatnonzero(known), np.arange(len(known))
    donors = donors[:: len(donors) // MOST_DONORS + 1]
    source[~known] = donors[
        spatial.KDTree(points[donors], compact_nodes=False).query(points[~known], eps=0.3, workers=-1)[1]
    ]
    mask = texels.mask.cpu().numpy()
    index = np.zeros(mask.shape, np.int64)
    index[mask] = source
    rows, columns = ndimage.distance_transform_edt(~mask, return_distances=False, return_indices=True)
    return torch.from_numpy(index[rows, columns]).to(seen.device)
