"""How well a view sees the surface."""

import torch
from torch import Tensor

from meshreel.geometry.fragments import SurfacePoints, footprint
from meshreel.geometry.gbuffer import GBuffer


def view_quality(gbuffer: GBuffer, uvs: Tensor, points: SurfacePoints) -> Tensor:  # [P], never positive
    """Minus the determinant of d(uv)/d(xy) (eq. 5.1), in closed form."""
    head_on, facing = footprint(gbuffer, uvs, points)
    return -head_on / facing.clamp(min=1e-6)


def view_scale(quality: Tensor) -> float:  # [P]
    """Pixels per unit of UV. It takes a percentile, since quality diverges at grazing angles. 0 for an empty view."""
    quality = quality[quality < 0]
    return float(torch.rsqrt(-quality.kthvalue(1 + len(quality) * 3 // 4).values)) if len(quality) else 0.0
