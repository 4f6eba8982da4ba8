"""Baking some views' features and rendering them to another, as one map for each U-Net level."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from meshreel.diffusion.attention import Correspondence
from meshreel.geometry.raster import Size, SurfacePoints
from meshreel.geometry.sampling import bilinear
from meshreel.geometry.view import View


@dataclass(frozen=True, eq=False)
class Tokens:
    """The tokens of a picture that show surface, level after level and the finest first."""

    levels: Sequence[Size]
    cells: tuple[Tensor, ...]  # for each level, flat indices into its grid
    points: SurfacePoints  # [P], of all levels


def surface_tokens(view: View, levels: Sequence[Size]) -> Tokens:
    cells, parts = zip(*(view.cells(level) for level in levels), strict=True)
    return Tokens(
        levels, cells, SurfacePoints(torch.cat([p.faces for p in parts]), torch.cat([p.weights for p in parts]))
    )


def even_shares(seen: Tensor) -> Tensor:  # [V, P]
    """The mean over the views that see each point (eq. 4.3 and 5.7)."""
    return seen / seen.sum(0).clamp(min=1)


def correspond(
    tokens: Tokens,
    places: Sequence[Tensor],  # for each view, [P, 2]: where it sees each point
    shares: Tensor,  # [V, P]
    grids: Sequence[Sequence[Size]],  # for each view, its levels
    device: torch.device,
) -> dict[int, Correspondence]:
    """Each token mixes the views' features at its own surface point. The keys are the levels' token counts."""
    result: dict[int, Correspondence] = {}
    start = 0
    for level, (covered, size) in enumerate(zip(tokens.cells, tokens.levels, strict=True)):
        rows, start, offset = slice(start, start + len(covered)), start + len(covered), 0
        index, weights = [], []
        for place, share, grid in zip(places, shares, grids, strict=True):
            taps = bilinear(place[rows], covered.new_tensor(grid[level]))
            index.append(taps.index + offset)
            weights.append(taps.weights * share[rows, None])
            offset += math.prod(grid[level])
        whole = (
            part.new_zeros(math.prod(size), part.shape[1]).index_copy_(0, covered, part)
            for part in (torch.cat(index, dim=1), torch.cat(weights, dim=1))
        )
        result.setdefault(math.prod(size), Correspondence(*(part.to(device) for part in whole)))
    return result
