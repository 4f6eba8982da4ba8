"""Gaussian noise that is a pure function of a key and a place, so that no batch, range or device can change it."""

import hashlib

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import special
from torch import Tensor

from meshreel.geometry.fragments import footprint, fragments_of
from meshreel.geometry.gbuffer import GBuffer
from meshreel.geometry.kernels import Size

# White surface noise looks up this many samples along each side of a cell, in texels of which this many span it.
SAMPLES, TEXELS_PER_CELL = 4, 2.5
# A texel's noise holds that of this many coarser levels. Each further one would add a quarter as much as the last.
ANCESTORS = 3
FINEST_LEVEL = 22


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


def texture_noise(key: str, gbuffer: GBuffer, uvs: Tensor, resolution: int, size: Size, channels: int) -> Tensor:
    """An unfiltered render of a noise texture (eq. 5.3). Off the atlas, the noise is fixed to the screen."""
    fragments = fragments_of(gbuffer, size)
    cells, points = fragments.cells, fragments.points
    placed = uvs.index_select(0, points.faces).flatten(1).any(1)
    u, v = (points[placed].interpolate(uvs) * resolution).long().unbind(1)
    noise = screen_noise(f"{key} screen", size, channels, uvs.device)
    noise.view(channels, -1)[:, cells[placed]] = gaussian(f"{key} surface", v * (resolution + 1) + u, channels)
    return noise


def white_surface_noise(key: str, gbuffer: GBuffer, uvs: Tensor, size: Size, channels: int) -> Tensor:  # [C, H, W]
    """Noise that follows the surface and is white at any scale, after Chang et al., "How I Warped Your Noise", 2024.

    The surface carries noise of unlimited detail. A cell sums the texels that fall into it, at the level where they
    are a fraction of its size. No texel serves two cells, so cells are independent, however close the view.
    """
    fine = (size[0] * SAMPLES, size[1] * SAMPLES)
    fragments = fragments_of(gbuffer, fine)
    # Of a cell in UV, if it were seen squarely.
    area = footprint(gbuffer, uvs, fragments.points)[0] * (gbuffer.size[1] / size[1]) ** 2
    samples = fragments.cells[area > 0]
    points = fragments.points[area > 0]
    area = area[area > 0]
    levels = (TEXELS_PER_CELL / area.sqrt()).log2().round().clamp(ANCESTORS, FINEST_LEVEL).long()
    u, v = (points.interpolate(uvs).cpu().double() * 2 ** levels.cpu()[:, None]).long().to(uvs.device).unbind(1)
    texels, owners, counts = _code(levels, u, v).unique(return_inverse=True, return_counts=True)
    x, y = (
        (2 * torch.zeros_like(texels).index_add_(0, owners, place) + counts) // (2 * SAMPLES * counts)
        for place in (samples % fine[0], samples // fine[0])
    )
    cells, screen = y * size[0] + x, screen_noise(f"{key} screen", size, channels, uvs.device).flatten(1)
    sums = torch.zeros_like(screen).index_add_(1, cells, _texel_noise(f"{key} surface", texels, channels))
    shares = torch.bincount(cells, minlength=size[0] * size[1])
    return torch.where(shares > 0, sums / shares.clamp(min=1).sqrt(), screen).view(channels, size[1], size[0])


def _code(levels: Tensor, u: Tensor, v: Tensor) -> Tensor:
    return levels << 52 | v << 26 | u


def _texel_noise(key: str, codes: Tensor, channels: int, ancestors: int = ANCESTORS) -> Tensor:  # [T] -> [C, T]
    """Of variance 1, and such that a texel is half the sum of its four children: a zoom only adds detail."""
    if not ancestors:
        return gaussian(key, codes, channels)
    levels, v, u = codes >> 52, codes >> 26 & (1 << 26) - 1, codes & (1 << 26) - 1
    parents, rows = _code(levels - 1, u >> 1, v >> 1).unique(return_inverse=True)
    detail = gaussian(f"{key} detail", parents, 4 * channels).unflatten(0, (channels, 4))
    children = _texel_noise(key, parents, channels, ancestors - 1)[:, None] / 2 + detail - detail.mean(1, keepdim=True)
    return children[:, 2 * (v & 1) + (u & 1), rows]
