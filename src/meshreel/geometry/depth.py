"""The depth image that the ControlNet reads. Both stages and the pocket model's training use this one rule."""

import torch
from torch import Tensor

from meshreel.geometry.view import SUPERSAMPLING, View

# The range is set by the mean of this share of the nearest and of the farthest samples. Unlike the extremes, these
# means move smoothly when a sliver of surface comes into view.
TAIL = 0.02
FAR_GREY, NEAR_GREY = 0.25, 0.95
DARKEST = 0.15
# The range spans at least this share of the visible surface's width, or a wall facing the camera would become a ramp.
LEAST_RELIEF = 0.25


def depth_image(view: View) -> Tensor:  # [1, H, W] in 0..1
    """Inverse depth (plain depth for an orthographic camera): near is white and the background is black."""
    depth = view.fragments.depth.flatten()[view.fragments.pixels]
    if len(depth) == 0:
        return view.alpha
    relief = LEAST_RELIEF * view.pixel_extent(depth) * len(depth) ** 0.5 / SUPERSAMPLING
    if view.camera.is_orthographic:
        nearness, least_range = -depth, relief.mean()
    else:
        nearness, least_range = 1 / depth, (relief / depth / depth).mean()
    count = max(1, round(TAIL * len(depth)))
    nearest = nearness.topk(count, sorted=False).values.mean()
    farthest = nearness.topk(count, largest=False, sorted=False).values.mean()
    grey = NEAR_GREY - (NEAR_GREY - FAR_GREY) * (nearest - nearness) / torch.maximum(nearest - farthest, least_range)
    return view.resolve(grey.clamp(DARKEST, 1)[:, None])
