"""The noise that frames start from, whichever method draws them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from meshreel.config.resolve import Config
from meshreel.diffusion.model import Model
from meshreel.geometry.fragments import fragments_of
from meshreel.geometry.gbuffer import GBuffer, rasterise
from meshreel.geometry.kernels import Size
from meshreel.geometry.noise import screen_noise, texture_noise, white_surface_noise
from meshreel.geometry.quality import view_quality, view_scale
from meshreel.geometry.texture import TEXELS_PER_PIXEL
from meshreel.scene.shot import Shot


@dataclass(frozen=True, eq=False)
class FrameNoise:
    model: Model
    shot: Shot
    config: Config
    uvs: Tensor  # [F, 3, 2]: each face's place in the noise texture
    grid: Size  # of the latents

    def of(self, numbers: Sequence[int], gbuffers: Sequence[GBuffer]) -> Callable[[str], Tensor]:
        """As `sample` takes it."""
        return lambda draw: torch.stack([self(*frame, draw) for frame in zip(numbers, gbuffers, strict=True)])

    def __call__(self, number: int, gbuffer: GBuffer, draw: str = "") -> Tensor:  # [C, h, w], on the model's device
        key, channels = f"{self.config.seed}{draw}", self.model.latent_channels
        match self.config.preset.noise:
            case "white":
                noise = white_surface_noise(key, gbuffer, self.uvs, self.grid, channels)
            case "texture":
                noise = texture_noise(key, gbuffer, self.uvs, self._resolution, self.grid, channels)
            case "independent":
                noise = screen_noise(f"{key} frame {number}", self.grid, channels, self.uvs.device)
        return noise.to(self.model.device)

    @cached_property
    def _resolution(self) -> int:
        """The noise texture follows the shot's finest view, whichever of its frames are asked for."""
        probes = (rasterise(viewpoint, self.grid, self.uvs.device) for viewpoint in self.shot.spread(9))
        finest = max(view_scale(view_quality(probe, self.uvs, fragments_of(probe).points)) for probe in probes)
        return math.ceil(TEXELS_PER_PIXEL * (finest or self.grid[1]))
