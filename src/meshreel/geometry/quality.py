"""How well a view sees the surface."""

import torch
from torch import Tensor

from meshreel.geometry.raster import SurfacePoints
from meshreel.geometry.view import View

_TINY = 1e-30


def footprint(view: View, uvs: Tensor, points: SurfacePoints) -> tuple[Tensor, Tensor]:  # [F, 3, 2] -> [P] twice
    """The UV area under one pixel if each point's face were parallel to the picture, and how much it faces it."""
    positions, corners = points.interpolate(view.corners), uvs.index_select(0, points.faces)
    first, second = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]
    uv_areas = (first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]).abs()
    areas = view.normals.index_select(0, points.faces).norm(dim=1).clamp(min=_TINY)
    return uv_areas * (view.pixel_extent(positions[:, 2]).square() / areas), view.facing(points.faces, positions)


def view_quality(view: View, uvs: Tensor, points: SurfacePoints) -> Tensor:  # [P], never positive
    """Minus the determinant of d(uv)/d(xy) (eq. 5.1), in closed form."""
    head_on, facing = footprint(view, uvs, points)
    return -head_on / facing.clamp(min=1e-6)


def view_scale(quality: Tensor) -> float:  # [P]
    """Pixels per unit of UV. It takes a percentile, since quality diverges at grazing angles. 0 for an empty view."""
    quality = quality[quality < 0]
    return float(torch.rsqrt(-quality.kthvalue(1 + len(quality) * 3 // 4).values)) if len(quality) else 0.0
