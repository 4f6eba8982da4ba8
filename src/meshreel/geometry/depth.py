"""The depth image that the ControlNet reads. Both stages and the pocket model's training use this one rule."""

import torch
from torch import Tensor

from meshreel.geometry.fragments import fragments_of
from meshreel.geometry.gbuffer import SUPERSAMPLING, GBuffer
from meshreel.geometry.tensors import alpha_of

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


def depth_image(gbuffer: GBuffer) -> Tensor:  # [1, H, W] in 0..1
    """Inverse depth (plain depth for an orthographic camera): near is white and the background is black."""
    fragments = fragments_of(gbuffer)
    depth, subject = fragments.depth, fragments.is_subject
    if len(depth) == 0:
        return alpha_of(gbuffer)
    distance = _normalised(gbuffer, depth, depth)
    if (share := float(subject.float().mean())) not in (0, 1):
        own = 0.5 + 0.5 * torch.tanh(1.5 * (2 * _normalised(gbuffer, depth, depth[subject]) - 1))
        distance = distance.lerp(own, SUBJECT_SHARE * min(1, share / PRESENT, (1 - share) / PRESENT))
    return fragments.resolve((NEAR_GREY - (NEAR_GREY - FAR_GREY) * distance).clamp(DARKEST, 1)[:, None])


def _normalised(gbuffer: GBuffer, depth: Tensor, span: Tensor) -> Tensor:  # [P], [S] -> [P]
    """0 at the near end of the depths in `span`, and 1 at their far end."""
    is_flat = gbuffer.camera.is_orthographic
    nearness = torch.neg if is_flat else torch.reciprocal
    relief = LEAST_RELIEF * gbuffer.raster.pixel_height * len(span) ** 0.5 / SUPERSAMPLING
    least_range = relief if is_flat else (relief / span).mean()
    count = max(1, round(TAIL * len(span)))
    nearest = nearness(span).topk(count, sorted=False).values.mean()
    farthest = nearness(span).topk(count, largest=False, sorted=False).values.mean()
    return (nearest - nearness(depth)) / (nearest - farthest).clamp(min=least_range)
