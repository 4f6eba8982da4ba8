"""Baking some views' features and rendering them to another, as one map for each U-Net level."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from meshreel.diffusion.attention import Correspondence
from meshreel.geometry.fragments import SurfacePoints, fragments_of
from meshreel.geometry.gbuffer import GBuffer
from meshreel.geometry.kernels import Size
from meshreel.geometry.sampling import bilinear


@dataclass(frozen=True, eq=False)
class Tokens:
    """The tokens of a picture that show surface, level after level and the finest first."""

    levels: Sequence[Size]
    cells: tuple[Tensor, ...]  # for each level, flat indices into its grid
    points: SurfacePoints  # [P], of all levels


def surface_tokens(gbuffer: GBuffer, levels: Sequence[Size]) -> Tokens:
    parts = [fragments_of(gbuffer, level) for level in levels]
    return Tokens(levels, tuple(part.cells for part in parts), SurfacePoints.joined([part.points for part in parts]))


def even_weights(seen: Tensor) -> Tensor:  # [V, P]
    """The mean over the views that see each point (eq. 4.3 and 5.7)."""
    return seen / seen.sum(0).clamp(min=1)


def correspond(
    tokens: Tokens,
    coordinates: Sequence[Tensor],  # for each view, [P, 2]: where it sees each point
    view_weights: Tensor,  # [V, P]
    grids: Sequence[Sequence[Size]],  # for each view, its levels
    device: torch.device,
) -> dict[int, Correspondence]:
    """Each token mixes the views' features at its own surface point. The keys are the levels' token counts."""
    result: dict[int, Correspondence] = {}
    start = 0
    for level, (covered, size) in enumerate(zip(tokens.cells, tokens.levels, strict=True)):
        rows = slice(start, start + len(covered))
        start = rows.stop
        index, weights = [], []
        offset = 0
        for seen_at, weight, grid in zip(coordinates, view_weights, grids, strict=True):
            taps = bilinear(seen_at[rows], covered.new_tensor(grid[level]))
            index.append(taps.index + offset)
            weights.append(taps.weights * weight[rows, None])
            offset += math.prod(grid[level])
        whole = (
            part.new_zeros(math.prod(size), part.shape[1]).index_copy_(0, covered, part)
            for part in (torch.cat(index, dim=1), torch.cat(weights, dim=1))
        )
        result.setdefault(math.prod(size), Correspondence(*(part.to(device) for part in whole)))
    return result
