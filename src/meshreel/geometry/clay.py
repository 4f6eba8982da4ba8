"""The untextured grey picture of a view."""

import math

import torch
from torch import Tensor

from meshreel.geometry.view import View, gather_corners, unit

CLAY = (0.8, 0.78, 0.75)
BACKGROUND = (0.17, 0.18, 0.2)
LIGHT = (-0.44, 0.58, 0.68)  # towards the light, in camera space


def shading_normals(view: View, crease: float = math.radians(35)) -> Tensor:  # [P, 3] in camera space
    """Smooth normals that face the camera, except where they stray from the face's own by more than `crease`."""
    points, flat = view.fragments.points, unit(view.normals)
    smooth = flat.new_zeros(int(view.faces.max()) + 1, 3).index_add_(
        0, view.faces.flatten(), flat.repeat_interleave(3, 0)
    )
    smooth = gather_corners(unit(smooth), view.faces)
    rounded = (smooth * flat[:, None]).sum(2, keepdim=True) > math.cos(crease)
    return unit(points.interpolate(torch.where(rounded, smooth, flat[:, None]) * view.sides[:, None, None]))


def clay_image(view: View) -> Tensor:  # [3, H, W] in 0..1
    normals = shading_normals(view)
    light = 0.3 + 0.08 * normals[:, 1:2] + 0.75 * (normals @ normals.new_tensor(LIGHT)).clamp(min=0)[:, None]
    return view.resolve(light * light.new_tensor(CLAY)) + (1 - view.alpha) * light.new_tensor(BACKGROUND)[:, None, None]
