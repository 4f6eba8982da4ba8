"""Distant surroundings, fixed to the world."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from meshreel.geometry.rays import directions
from meshreel.geometry.sampling import sample_at
from meshreel.geometry.view import View

# A strip goes round the horizon this many times. One that went round once would be far too coarse for a long lens.
REPEATS = 3


class Panorama:
    """The strip's middle row lies at `pitch`, in radians. Its rows spread out from there to reach the poles."""

    def __init__(self, strip: Tensor, pitch: float) -> None:  # [3, h, w]
        # The outer rows are stretched without end, so they fade to their mean.
        outer = ((torch.linspace(-1, 1, strip.shape[1], device=strip.device).abs() - 0.8) / 0.2).clamp(0, 1)
        strip = strip.lerp(strip.mean(2, keepdim=True), outer[:, None])
        self._wrapped, self._pitch = torch.cat([strip[..., -1:], strip, strip[..., :1]], dim=2), pitch

    def __call__(self, view: View) -> Tensor:  # [3, H, W]
        height, width = self._wrapped.shape[1], self._wrapped.shape[2] - 2
        # A frame that is much larger than the strip shows no more of it.
        shrink = max(1, view.size[1] // (2 * height))
        size = (max(1, view.size[0] // shrink), view.size[1] // shrink)
        x, y, z = directions(view.camera, size, self._wrapped.device).unbind(2)
        across = (torch.atan2(x, -z) * (REPEATS / math.tau)) % 1
        up = torch.tanh((torch.atan2(y, x.hypot(z)) - self._pitch) / (math.pi / REPEATS * height / width))
        image = sample_at(self._wrapped, torch.stack([(across * width + 1) / (width + 2), 0.5 - 0.5 * up], dim=2))
        return image if shrink == 1 else F.interpolate(image[None], view.size[::-1], mode="bilinear")[0]
