"""Which source views guide a frame (section 5.4.1 of the thesis)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from meshreel.geometry.fragments import SurfacePoints
from meshreel.geometry.gbuffer import GBuffer
from meshreel.geometry.kernels import Size
from meshreel.geometry.quality import view_quality, view_scale

ENOUGH_COVERAGE = 0.95
# A further view must add this share of the frame's surface to be worth its cost.
LEAST_GAIN = 0.01
# Of the few views that a whole layer may use, each must add this share of an equal part.
FAIR_PART = 0.3
# A cell at a grazing angle counts for at most this many well-seen ones.
HEAVIEST_CELL = 8.0


@dataclass(frozen=True, eq=False)
class Content:
    """What a view shows of the atlas, measured at the centres of a grid of cells."""

    areas: NDArray[np.float32]  # [P], the UV area of each cell
    scale: float  # pixels per unit of UV


def measure_content(gbuffer: GBuffer, uvs: Tensor, points: SurfacePoints, grid: Size) -> Content:
    quality = view_quality(gbuffer, uvs, points)
    scale = view_scale(quality)
    pixels_per_cell = gbuffer.size[0] * gbuffer.size[1] / (grid[0] * grid[1])
    areas = (-quality).clamp(max=HEAVIEST_CELL / scale**2 if scale else 0) * pixels_per_cell
    return Content(areas.cpu().numpy(), scale)


def best_sources(
    frames: Sequence[Content], sources: Sequence[Content], seen: NDArray[np.bool_], most: int
) -> tuple[int, ...]:
    """For several pictures together, whose cells `seen` [V, P] holds in turn. Each must do a fair part of the work."""
    scales = [frame.scale for frame in frames if frame.scale]
    if not scales:
        return ()
    whole = Content(np.concatenate([frame.areas for frame in frames]), float(np.median(scales)))
    return pick_sources(whole, sources, seen, most, FAIR_PART / most)


def pick_sources(
    frame: Content, sources: Sequence[Content], seen: NDArray[np.bool_], most: int, least_gain: float = LEAST_GAIN
) -> tuple[int, ...]:
    """Greedily, by (1 - IoU) + |log2 of the ratio of scales|. `seen` [V, P] says which source sees which cell."""
    picks: list[int] = []
    total, uncovered = float(frame.areas.sum()), frame.areas
    while len(picks) < most and uncovered.sum() > (1 - ENOUGH_COVERAGE) * total:
        costs = {}
        for index, (source, gain) in enumerate(zip(sources, seen @ uncovered, strict=True)):
            if gain > least_gain * total and source.scale:
                iou = gain / (max(source.areas.sum(), gain) + uncovered.sum() - gain)
                costs[index] = 1 - iou + abs(math.log2(source.scale / frame.scale))
        if not costs:
            break
        picks.append(min(costs, key=costs.__getitem__))
        uncovered = uncovered * ~seen[picks[-1]]
    return tuple(sorted(picks))
