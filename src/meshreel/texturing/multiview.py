"""The views of a ring are denoised together, and synchronised through the texture at a few steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from meshreel.config.presets import overhang_radius
from meshreel.diffusion.attention import Injector, Recorder
from meshreel.diffusion.model import Conditioning, Model
from meshreel.diffusion.sampling import Estimate, Step, from_clean, joined, sample
from meshreel.geometry.gbuffer import GBuffer
from meshreel.geometry.noise import white_surface_noise
from meshreel.geometry.tensors import alpha_of, fill_holes, soft_dilate
from meshreel.texturing.blending import Blend
from meshreel.texturing.look import Trajectory
from meshreel.texturing.painting import NEARLY_ALL, Painter, source_margin
from meshreel.texturing.surface_view import SurfaceView


@dataclass(frozen=True, eq=False)
class Ring:
    """From noise, or over a `base` texture in the last share `repaint` of the steps."""

    painter: Painter
    views: Sequence[SurfaceView]
    blend: Blend
    conditioning: Conditioning
    base: Tensor | None = None

    @property
    def _model(self) -> Model:
        return self.painter.denoiser

    def paint(self) -> tuple[Tensor, Tensor, Trajectory]:
        """The texture, and the first view's background."""
        steps, config = self.painter.steps, self.painter.texturing
        repaint = 1 if self.base is None else self.painter.config.repaint
        exponents = {round(share * len(steps) - 0.5): exponent for share, exponent in config.synchronisations}
        history: list[Estimate] = []

        def estimate(latents: Tensor, step: Step) -> Estimate:
            if step.number < round((1 - repaint) * len(steps)):
                clean, held = self._held
                if held.float().mean() < NEARLY_ALL:
                    clean = torch.where(held, clean, self._predict(latents, step))
            else:
                clean = self._predict(latents, step)
                if step.number in exponents and step is not steps[-1] and len(self.views) > 1:
                    clean = self._synchronise(clean, exponents[step.number])
            history.append(from_clean(latents, clean, step.alpha))
            self.painter.progress("Look", step.number + 1, len(steps))
            return history[-1]

        pictures = self._model.decode(sample(self._noise, steps, estimate)).to(self._alphas.device)
        texture = self.base if self.base is not None and not repaint else None
        texture = self.blend.texture(pictures, config.final_exponent) if texture is None else texture
        return texture, backdrop_of(pictures[0], self.views[0].gbuffer), Trajectory.of(steps, history)

    @cached_property
    def _held(self) -> tuple[Tensor, Tensor]:
        """The base as latents, and where [V, 1, h, w] they are to be kept."""
        assert self.base is not None
        model = self._model
        pictures = self.blend.render(self.base) + 0.5 * (1 - self._alphas)
        kept = F.avg_pool2d(torch.stack([view.own_alpha for view in self.views]), model.vae_factor) > 0.75
        return model.encode(pictures.to(model.device)), kept.to(model.device)

    def _noise(self, draw: str) -> Tensor:
        """It is fixed to the surface, so the views start out on much the same pattern."""
        model, key = self._model, f"{self.painter.config.seed} source{draw}"
        shape = model.level_sizes(self.painter.size)[0], model.latent_channels
        noise = [white_surface_noise(key, view.gbuffer, self.blend.uvs, *shape) for view in self.views]
        return torch.stack(noise).to(model.device)

    def _predict(self, latents: Tensor, step: Step) -> Tensor:
        """The clean latents. All views also attend to the first, which gives them one style."""
        model, recorder = self._model, Recorder()
        first = model.predict(latents[:1], step, self.conditioning[:1], recorder)

        def follow(rows: slice) -> Estimate:
            injector = Injector({0: recorder.features[0]}, [(0,)] * len(latents[rows]))
            return model.predict(latents[rows], step, self.conditioning[rows], injector)

        return joined([first, *self.painter.batches.map(follow, len(latents), 1)]).clean

    def _synchronise(self, clean: Tensor, exponent: float) -> Tensor:
        """Decode, bake, render over one background and encode. Each view keeps its margin, and other surfaces."""
        pictures = self._model.decode(clean, tiny=True).to(self._alphas.device)
        margins = torch.stack([source_margin(view.gbuffer) for view in self.views])
        behind = backdrop_of(pictures[0], self.views[0].gbuffer).lerp(pictures, margins)
        renders = self.blend.render(self.blend.texture(pictures, exponent)) + (1 - self._alphas) * behind
        renders = torch.where(torch.stack([view.others for view in self.views]), pictures, renders)
        return self._model.encode(renders.to(self._model.device), tiny=True)

    @cached_property
    def _alphas(self) -> Tensor:
        return torch.stack([alpha_of(view.gbuffer) for view in self.views])


def backdrop_of(picture: Tensor, gbuffer: GBuffer) -> Tensor:
    """Inpainted from well clear of the subject, whose fur may reach far. Where it fills the picture, from the rest."""
    near = soft_dilate(alpha_of(gbuffer), overhang_radius(gbuffer.size))
    return fill_holes(picture, (1 - near).square() + 1e-3 * (1 - source_margin(gbuffer)))
