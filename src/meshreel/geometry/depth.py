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
# Among scenery, this share of the greys goes to the subject's own range of depth.
SUBJECT_SHARE = 0.6
# The share of the samples at which a subject, or scenery, that comes into view has its full effect.
PRESENT = 0.03


def depth_image(view: View) -> Tensor:  # [1, H, W] in 0..1
    """Inverse depth (plain depth for an orthographic camera): near is white and the background is black."""
    depth = view.fragments.depth.flatten()[view.fragments.pixels]
    if len(depth) == 0:
        return view.alpha
    nearness = -depth if view.camera.is_orthographic else 1 / depth
    distance = _distance(view, depth, nearness, slice(None))
    subject = view.subject_samples()
    if (share := float(subject.float().mean())) not in (0, 1):
        own = 0.5 + 0.5 * torch.tanh(1.5 * (2 * _distance(view, depth, nearness, subject) - 1))
        distance = distance.lerp(own, SUBJECT_SHARE * min(1, share / PRESENT, (1 - share) / PRESENT))
    return view.resolve((NEAR_GREY - (NEAR_GREY - FAR_GREY) * distance).clamp(DARKEST, 1)[:, None])


def _distance(view: View, depth: Tensor, nearness: Tensor, rows: Tensor | slice) -> Tensor:  # [P]
    """0 at the near end of these rows' range, and 1 at its far end."""
    depth = depth[rows]
    relief = LEAST_RELIEF * view.pixel_extent(depth) * len(depth) ** 0.5 / SUPERSAMPLING
    least_range = (relief if view.camera.is_orthographic else relief / depth / depth).mean()
    count = max(1, round(TAIL * len(depth)))
    nearest = nearness[rows].topk(count, sorted=False).values.mean()
    farthest = nearness[rows].topk(count, largest=False, sorted=False).values.mean()
    return (nearest - nearness) / torch.maximum(nearest - farthest, least_range)
