"""Gaussian noise that is a pure function of a key and a place, so that no batch, range or device can change it."""

import hashlib

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import special
from torch import Tensor

from meshreel.geometry.raster import Size
from meshreel.geometry.view import View


def gaussian(key: str, places: Tensor, channels: int) -> Tensor:  # [P] whole numbers -> [channels, P]
    salt = np.frombuffer(hashlib.sha256(key.encode()).digest()[:8], "<u8")
    counters = (
        places.cpu().numpy().astype(np.uint64) * np.uint64(channels) + np.arange(channels, dtype=np.uint64)[:, None]
    )
    bits = _scramble(_scramble(counters) ^ salt) >> np.uint64(12)
    return torch.from_numpy(special.ndtri((bits + 0.5) / 2.0**52)).float().to(places.device)


def _scramble(x: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The output function of the SplitMix64 generator."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ (x >> np.uint64(shift))) * np.uint64(factor)
    return x ^ (x >> np.uint64(31))


def screen_noise(key: str, size: Size, channels: int, device: torch.device) -> Tensor:  # [C, H, W]
    return gaussian(key, torch.arange(size[0] * size[1]), channels).view(channels, size[1], size[0]).to(device)


def surface_noise(key: str, view: View, uvs: Tensor, resolution: int, size: Size, channels: int) -> Tensor:  # [C, H, W]
    """An unfiltered render of a noise texture (eq. 5.3). Off the atlas, the noise is fixed to the screen."""
    cells, points = view.cells(size)
    placed = uvs.index_select(0, points.faces).flatten(1).any(1)
    u, v = (points[placed].interpolate(uvs) * resolution).long().unbind(1)
    noise = screen_noise(f"{key} screen", size, channels, uvs.device)
    noise.view(channels, -1)[:, cells[placed]] = gaussian(f"{key} surface", v * (resolution + 1) + u, channels)
    return noise
