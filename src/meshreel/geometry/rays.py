"""Directions in the world, which is all that places something far away."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from meshreel.geometry.raster import Size
from meshreel.geometry.view import to_clip
from meshreel.scene.camera import Camera, perspective
from meshreel.scene.framing import FIELD_OF_VIEW


def pixel_centres(size: Size, device: torch.device) -> Tensor:  # [H, W, 2] as (x, y) in 0..1 from the top left
    x, y = ((torch.arange(side, device=device) + 0.5) / side for side in size)
    return torch.stack(torch.meshgrid(x, y, indexing="xy"), dim=2)


def directions(camera: Camera, size: Size, device: torch.device) -> Tensor:  # [H, W, 3], of any length
    """Through each pixel's centre."""
    places, clip = pixel_centres(size, device), _with_lens(camera).camera_to_clip
    x, y = (2 * places[..., 0] - 1 + clip[0, 2]) / clip[0, 0], (1 - 2 * places[..., 1] + clip[1, 2]) / clip[1, 1]
    return torch.stack([x, y, -torch.ones_like(x)], dim=2) @ x.new_tensor(camera.world_to_camera[:3, :3])


def direction_places(camera: Camera, rays: Tensor) -> Tensor:  # [..., 3] -> [..., 2], infinite behind the camera
    x, y, _, w = to_clip(_with_lens(camera), rays @ rays.new_tensor(camera.world_to_camera[:3, :3]).T).unbind(-1)
    return torch.stack([0.5 + 0.5 * x / w, 0.5 - 0.5 * y / w], dim=-1).masked_fill((w <= 0)[..., None], math.inf)


def _with_lens(camera: Camera) -> Camera:
    """Parallel rays would all meet one point of the distance, so an orthographic camera gets an ordinary lens."""
    return (
        replace(camera, camera_to_clip=perspective(FIELD_OF_VIEW, camera.aspect)) if camera.is_orthographic else camera
    )
