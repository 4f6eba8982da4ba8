"""Small operations on pictures [C, H, W] in 0..1."""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from meshreel.geometry.raster import Size


def to_bytes(image: Tensor) -> NDArray[np.uint8]:  # [C, H, W] -> [H, W, C]
    return torch.stack(image.clamp(0, 1).mul_(255).round_().byte().unbind(), dim=2).cpu().numpy()


def from_bytes(pixels: NDArray[np.uint8], device: torch.device) -> Tensor:  # [H, W, C] -> [C, H, W]
    return torch.tensor(pixels, device=device).permute(2, 0, 1) / 255


def resize(image: Tensor, size: Size) -> Tensor:
    return F.interpolate(image[None], (size[1], size[0]), mode="bilinear", antialias=True)[0]


def surroundings(alpha: Tensor, radius: int) -> Tensor:  # [1, H, W]
    """1 on the subject, fading to 0 about two `radius` pixels from it."""
    height, width = alpha.shape[1:]
    coarse = F.max_pool2d(F.max_pool2d(alpha, radius, ceil_mode=True), 3, stride=1, padding=1)
    return F.interpolate((coarse > 0).float()[None], scale_factor=radius, mode="bilinear")[0, :, :height, :width]


def fill_holes(image: Tensor, known: Tensor) -> Tensor:  # [C, H, W], [1, H, W] in 0..1
    """Continue a picture smoothly into where it is not known, from ever coarser averages of where it is."""
    height, width = image.shape[1:]
    if height * width == 1:
        return image
    half, weight = ((width + 1) // 2, (height + 1) // 2), known + 1e-6
    share = resize(weight, half)
    coarse = fill_holes(resize(image * weight, half) / share, (2 * share).clamp(max=1))
    return resize(coarse, (width, height)).lerp(image, known)


def dilate(mask: Tensor, radius: int) -> Tensor:  # [1, H, W]
    rows = F.max_pool2d(mask, (1, 2 * radius + 1), stride=1, padding=(0, radius))
    return F.max_pool2d(rows, (2 * radius + 1, 1), stride=1, padding=(radius, 0))


def box_blur(image: Tensor, radius: int) -> Tensor:
    """In a time that does not depend on the radius. Beyond the border counts as 0."""
    for axis, padding in ((2, (radius + 1, radius)), (1, (0, 0, radius + 1, radius))):
        sums, length = F.pad(image, padding).cumsum(axis), image.shape[axis]
        image = (sums.narrow(axis, 2 * radius + 1, length) - sums.narrow(axis, 0, length)) / (2 * radius + 1)
    return image
