"""A blur that takes in nothing from outside a mask."""

import torch
from torch import Tensor

from meshreel.geometry.tensors import resize


def blur_within(premultiplied: Tensor, weights: Tensor, pixels: float) -> Tensor:  # [C, H, W], [1, H, W]
    size = weights.shape[2], weights.shape[1]
    width, height = (max(1, round(side / max(pixels, 1))) for side in size)
    small = resize(torch.cat([premultiplied, weights]), (width, height))
    return resize(small[:-1] / small[-1:].clamp(min=1e-3), size)
