"""What geometry says about a frame, whichever method draws it. It needs no network, and no other frame."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from meshreel.diffusion.devices import geometry_device
from meshreel.diffusion.model import Model
from meshreel.geometry.noise import surface_noise
from meshreel.geometry.quality import view_quality, view_scale
from meshreel.geometry.texture import TEXELS_PER_PIXEL
from meshreel.geometry.view import View, see
from meshreel.scene.shot import Shot


@dataclass(frozen=True, eq=False)
class Frame:
    number: int
    image: Tensor  # [4, H, W] in 0..1: colour and opacity


class Plan:
    def __init__(self, model: Model, shot: Shot, uvs: Tensor, seed: int) -> None:
        """`uvs` [F, 3, 2] place each face in the noise texture."""
        self.shot, self.seed, self.device = shot, seed, geometry_device(model.device)
        self._model, self._uvs = model, uvs
        self.size = shot.size_for(model.native_size, model.vae_factor)
        # The model draws whole latent pixels, so the picture reaches a little further right and down.
        self.padded = (self.size[0] + -self.size[0] % model.vae_factor, self.size[1] + -self.size[1] % model.vae_factor)
        self.levels = model.level_sizes(self.padded)
        # The noise texture follows the shot's finest view, whichever of its frames are asked for.
        probes = (see(viewpoint, self.levels[0], self.device) for viewpoint in shot.spread(9))
        finest = max(view_scale(view_quality(view, uvs, view.fragments.points)) for view in probes)
        self._noise_resolution = math.ceil(TEXELS_PER_PIXEL * (finest or self.levels[0][1]))

    def view(self, number: int) -> View:
        viewpoint = self.shot.viewpoint(number)
        camera = viewpoint.camera.extended(self.size, self.padded)
        return see(replace(viewpoint, camera=camera), self.padded, self.device)

    def noise(self, view: View) -> Tensor:  # [C, h, w], on the model's device
        channels = self._model.latent_channels
        noise = surface_noise(str(self.seed), view, self._uvs, self._noise_resolution, self.levels[0], channels)
        return noise.to(self._model.device)

    def finish(self, number: int, image: Tensor) -> Frame:  # [3, H, W] at the padded size
        image = image[:, : self.size[1], : self.size[0]]
        return Frame(number, torch.cat([image, torch.ones_like(image[:1])]))
