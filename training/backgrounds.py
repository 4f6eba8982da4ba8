"""What a background word means: a plain backdrop behind a lone subject, or a terrain and a sky around a ground."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from training.materials import Colour, Surface, cells, mix, noise, ramp


@dataclass(frozen=True)
class Landscape:
    terrain: Callable[[Tensor], Surface]  # points [P, 3]
    zenith: Colour
    haze: Colour  # at the horizon
    ridge: Colour
    ridge_height: float  # in picture heights
    ridge_frequency: float  # peaks per picture height
    clouds: float = 0.0
    stars: float = 0.0


@dataclass(frozen=True)
class Background:
    word: str
    top: Colour
    bottom: Colour
    landscape: Landscape | None = None  # without one, the ground is a floor of the prompt's material


def _snow(p: Tensor) -> Surface:
    drifts = noise(p * 0.55, 3)
    return Surface(mix((0.76, 0.82, 0.93), (0.92, 0.93, 0.95), ramp(drifts, -0.8, 0.4)), gloss=0, height=0.2 * drifts)


def _undergrowth(p: Tensor) -> Surface:
    soil = mix((0.33, 0.25, 0.15), (0.22, 0.42, 0.16), ramp(noise(p * 0.5, 2), -0.45, 0))
    distance, _, shade = cells(p * 2)
    return Surface(mix(soil, (0.55, 0.45, 0.18), ramp(distance, 0.36, 0.26) * ramp(shade, 0.5, 0.6)), gloss=0)


def _sand(p: Tensor) -> Surface:
    ripples = torch.sin(7 * p[:, 1:2] + 2 * p[:, :1] + 5 * noise(p * 0.6))
    return Surface(torch.tensor([0.96, 0.76, 0.48]) * (1 + 0.06 * ripples + 0.08 * noise(p * 0.3)), gloss=0)


def _cobbles(p: Tensor) -> Surface:
    _, gap, shade = cells(p * 1.1)
    return Surface(torch.tensor([0.23, 0.27, 0.42]) * (0.85 + 0.3 * shade) * (0.6 + 0.4 * ramp(gap, 0, 0.16)), gloss=0)


def _grass(p: Tensor) -> Surface:
    meadow = mix((0.3, 0.56, 0.2), (0.52, 0.7, 0.27), ramp(noise(p * 0.45, 2), -0.6, 0.6))
    return Surface(meadow * (1 + 0.13 * noise(p * 3)), gloss=0)


_SNOW = Landscape(_snow, (0.55, 0.7, 0.92), (0.86, 0.9, 0.97), (0.52, 0.61, 0.78), 0.15, 5, clouds=0.6)
_FOREST = Landscape(_undergrowth, (0.4, 0.58, 0.6), (0.5, 0.64, 0.52), (0.07, 0.2, 0.13), 0.24, 17)
_DESERT = Landscape(_sand, (0.5, 0.68, 0.88), (0.96, 0.87, 0.72), (0.76, 0.5, 0.3), 0.09, 3)
_NIGHT = Landscape(_cobbles, (0.03, 0.04, 0.12), (0.15, 0.19, 0.37), (0.03, 0.04, 0.09), 0.1, 4, stars=0.9)
_MEADOW = Landscape(_grass, (0.3, 0.54, 0.92), (0.74, 0.85, 0.96), (0.27, 0.46, 0.36), 0.07, 3, clouds=0.95)

BACKGROUNDS = (
    Background("studio", (0.38, 0.4, 0.45), (0.5, 0.52, 0.56)),
    Background("snow", (0.76, 0.83, 0.93), (0.9, 0.93, 0.98), _SNOW),
    Background("forest", (0.1, 0.22, 0.16), (0.2, 0.35, 0.2), _FOREST),
    Background("desert", (0.92, 0.83, 0.68), (0.86, 0.72, 0.5), _DESERT),
    Background("night", (0.04, 0.05, 0.13), (0.09, 0.12, 0.25), _NIGHT),
    Background("sky", (0.42, 0.64, 0.92), (0.6, 0.77, 0.95), _MEADOW),
)
STUDIO = 0


def backdrop(background: Background, height: int) -> Tensor:  # [3, H, 1]
    return mix(background.top, background.bottom, torch.linspace(0, 1, height)[:, None]).T[..., None]


def sky(landscape: Landscape, across: Tensor, above: Tensor) -> Tensor:  # [W], [H] -> [3, H, W]
    """With two ridges before it. Both axes are in picture heights, and `above` counts from the horizon."""
    x, y = (axis.reshape(-1, 1) for axis in torch.meshgrid(across, above, indexing="xy"))
    points = torch.cat([x, y, x * 0 + across[0]], dim=1)
    colour = mix(landscape.haze, landscape.zenith, ramp(y, -0.15, 0.5))
    if landscape.clouds:
        cover = ramp(noise(points * torch.tensor([3.5, 10, 1]), 3), 0.15, 0.65)
        colour = mix(colour, (0.98, 0.98, 1), landscape.clouds * cover * ramp(y, 0.02, 0.15))
    if landscape.stars:
        colour = mix(colour, (0.95, 0.95, 0.85), landscape.stars * ramp(cells(points * 11)[0], 0.15, 0.06))
    for height, haze in ((1.0, 0.5), (0.5, 0.15)):
        peaks = noise(across[:, None] * torch.tensor([landscape.ridge_frequency, 0, 0]) + 9 * height, 3)
        crest = (height * landscape.ridge_height * (0.8 + 0.5 * peaks)).repeat(len(above), 1)
        colour = mix(colour, mix(landscape.ridge, landscape.haze, torch.tensor(haze)), ramp(y - crest, 0.005, -0.005))
    return colour.T.reshape(3, len(above), len(across))
