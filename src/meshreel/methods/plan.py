"""What geometry says about a frame, whichever method draws it. It needs no network, and no other frame."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from meshreel.diffusion.model import Model
from meshreel.geometry.noise import surface_noise, white_surface_noise
from meshreel.geometry.quality import view_quality, view_scale
from meshreel.geometry.raster import Size
from meshreel.geometry.texture import TEXELS_PER_PIXEL
from meshreel.geometry.view import View, see
from meshreel.presets import Preset
from meshreel.scene.shot import Shot

# A model draws well between these shares of its native area.
GOOD_AREAS = (0.75, 1.35)
# How far past the silhouette, as a share of the picture's side, a frame may show what the model drew.
HALO = 1 / 16


class Plan:
    """Frames have `size`. The model draws them at `canvas`, of which they are the part `drawn`."""

    def __init__(self, model: Model, shot: Shot, uvs: Tensor, seed: int, preset: Preset) -> None:
        """`uvs` [F, 3, 2] place each face in the noise texture."""
        self.shot, self.seed, self.preset, self.device = shot, seed, preset, model.geometry_device
        self._model, self._uvs, factor = model, uvs, model.vae_factor
        self.size = self.drawn = width, height = shot.size_for(model.native_size, factor)
        share = width * height / model.native_size**2
        if not preset.published and (width % factor or height % factor or not GOOD_AREAS[0] <= share <= GOOD_AREAS[1]):
            self.drawn = shot.size_near(model.native_size, factor, width / height)
        # The model draws whole latent pixels, so the picture may reach a little further right and down.
        self.canvas = (self.drawn[0] + -self.drawn[0] % factor, self.drawn[1] + -self.drawn[1] % factor)
        self.levels = model.level_sizes(self.canvas)

    def view(self, number: int) -> View:
        """On the canvas."""
        viewpoint = self.shot.viewpoint(number)
        camera = viewpoint.camera.with_aspect(self.size[0] / self.size[1]).extended(self.drawn, self.canvas)
        return see(replace(viewpoint, camera=camera), self.canvas, self.device, camera.aspect)

    def full_view(self, view: View | None, number: int) -> View:
        """A frame at its own size, which its `view` on the canvas may have already."""
        return view if view and view.size == self.size else see(self.shot.viewpoint(number), self.size, self.device)

    def noises(self, views: Sequence[View]) -> Callable[[str], Tensor]:
        return lambda draw: torch.stack([self.noise(view, draw) for view in views])

    def noise(self, view: View, draw: str = "") -> Tensor:  # [C, h, w], on the model's device
        key, channels = f"{self.seed}{draw}", self._model.latent_channels
        if self.preset.published:
            noise = surface_noise(key, view, self._uvs, self._noise_resolution, self.levels[0], channels)
        else:
            noise = white_surface_noise(key, view, self._uvs, self.levels[0], channels)
        return noise.to(self._model.device)

    @cached_property
    def _noise_resolution(self) -> int:
        """The thesis's noise texture follows the shot's finest view, whichever of its frames are asked for."""
        probes = (see(viewpoint, self.levels[0], self.device) for viewpoint in self.shot.spread(9))
        finest = max(view_scale(view_quality(view, self._uvs, view.fragments.points)) for view in probes)
        return math.ceil(TEXELS_PER_PIXEL * (finest or self.levels[0][1]))


def halo_radius(size: Size) -> int:
    return max(2, round(HALO * math.sqrt(size[0] * size[1])))
