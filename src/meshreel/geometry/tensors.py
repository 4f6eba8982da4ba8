"""Pictures as torch tensors [C, H, W] in 0..1, and the bridge between tensors and the kernels' arrays."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import warp as wp
from numpy.typing import NDArray
from torch import Tensor

from meshreel.geometry import filters
from meshreel.geometry.gbuffer import GBuffer
from meshreel.geometry.kernels import Array, Image, Size, kernel_device
from meshreel.geometry.texture import bind_textures


def as_tensor(array: Array, device: Any) -> Tensor:
    """On the same device, the two share their memory."""
    return wp.to_torch(array, requires_grad=False).to(device)


def as_array(tensor: Tensor, dtype: Any, device: str | None = None) -> Array:
    """On `device`, or else where kernels run beside the tensor."""
    there = tensor.to(device or kernel_device(str(tensor.device)))
    return wp.from_torch(there.contiguous(), dtype, requires_grad=False)


def image_tensor(image: Image, device: Any) -> Tensor:  # [3, H, W]
    return as_tensor(image, device).permute(2, 0, 1)[:3]


def as_image(picture: Tensor, device: str | None = None) -> Image:  # [3, H, W]
    return as_array(F.pad(picture.permute(1, 2, 0), (0, 1)), wp.vec4, device)


def alpha_of(gbuffer: GBuffer) -> Tensor:  # [1, H, W]
    return as_tensor(gbuffer.alpha, gbuffer.tensor_device)[None]


def bind_texture(texture: Tensor, uvs: Tensor) -> Any:  # [3, H, W], [F, 3, 2]
    return bind_textures([as_array(texture.permute(1, 2, 0), wp.vec3)], as_array(uvs, wp.vec2))


def to_bytes(image: Tensor) -> NDArray[np.uint8]:  # [C, H, W] -> [H, W, C]
    return torch.stack(image.clamp(0, 1).mul_(255).round_().byte().unbind(), dim=2).cpu().numpy()


def from_bytes(pixels: NDArray[np.uint8], device: Any) -> Tensor:  # [H, W, C] -> [C, H, W]
    return torch.tensor(pixels, device=device).permute(2, 0, 1) / 255


def resize(image: Tensor, size: Size) -> Tensor:
    return F.interpolate(image[None], (size[1], size[0]), mode="bilinear", antialias=True)[0]


def fill_holes(image: Tensor, known: Tensor) -> Tensor:  # [3, H, W], [1, H, W] in 0..1
    return image_tensor(filters.fill_holes(as_image(image), as_array(known[0], wp.float32)), image.device)


def dilate(mask: Tensor, radius: int) -> Tensor:  # [1, H, W]
    rows = F.max_pool2d(mask, (1, 2 * radius + 1), stride=1, padding=(0, radius))
    return F.max_pool2d(rows, (2 * radius + 1, 1), stride=1, padding=(radius, 0))


def soft_dilate(alpha: Tensor, radius: int) -> Tensor:  # [1, H, W]
    """1 where there is any alpha, fading to 0 about two `radius` pixels from there."""
    height, width = alpha.shape[1:]
    coarse = F.max_pool2d(F.max_pool2d(alpha, radius, ceil_mode=True), 3, stride=1, padding=1)
    return F.interpolate((coarse > 0).float()[None], scale_factor=radius, mode="bilinear")[0, :, :height, :width]
