"""Follows the distant background from one camera to another."""

import math

import numpy as np
import torch
from torch import Tensor

from meshreel.geometry.kernels import Size
from meshreel.geometry.panorama import screen_to_ray
from meshreel.scene.camera import Camera


def coordinates_at_infinity(camera: Camera, size: Size, other: Camera) -> Tensor:  # [H, W, 2]
    """Where `other` sees the direction of each of `camera`'s pixels, in 0..1. Infinite where that is behind it."""
    x, y = torch.meshgrid(*((torch.arange(side) + 0.5) / side for side in size), indexing="xy")
    homography = torch.from_numpy(np.linalg.solve(screen_to_ray(other), screen_to_ray(camera))).float()
    mapped = torch.stack([x, y, torch.ones_like(x)], dim=2) @ homography.T
    return (mapped[..., :2] / mapped[..., 2:]).masked_fill(mapped[..., 2:] <= 0, math.inf)
