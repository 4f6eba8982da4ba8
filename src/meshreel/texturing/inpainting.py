"""Paints views one after another. Each holds what is known, adds detail where it sees better, and paints the rest."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from meshreel.config.prompt import Prompt
from meshreel.diffusion.attention import Injector, plain
from meshreel.diffusion.sampling import Estimate, Step, from_clean, sample
from meshreel.geometry.tensors import alpha_of, fill_holes, resize
from meshreel.texturing.blurring import blur_within
from meshreel.texturing.conditioning import Conditioner
from meshreel.texturing.growing_texture import GrowingTexture
from meshreel.texturing.look import Trajectory
from meshreel.texturing.multiview import backdrop_of
from meshreel.texturing.painting import NEARLY_ALL, Painter
from meshreel.texturing.source_views import SourceView
from meshreel.texturing.surface_view import SurfaceView

# Surface that a view sees this many times better, in area, is only a blur in it, which a model would keep unless it
# started from this level of noise. The level rises to that from the preset's `refine`, at a gain of 2.
BLURRED_GAIN, BLURRED_LEVEL = 8, 0.7


@dataclass(eq=False)
class Inpainter(ABC):
    painter: Painter
    prompt: Prompt  # with one text
    texture: GrowingTexture
    side: str = ""
    backdrop: Tensor | None = None
    count: int = 0  # of the surface's views so far
    repaint: float = 1.0  # the level of noise for what no view has seen

    least_new = 0.003  # a view that would replace less than this share of what it shows is not painted

    def paint(self, view: SurfaceView) -> Trajectory | None:
        """None for a view that would add nothing."""
        gains = self.texture.gains(view)
        is_new = self._is_new(gains)
        if self.count and not is_new.sum() > self.least_new * len(is_new):
            return None
        base = self._base(view)
        picture, trajectory = self._draw(view, base, gains)
        if self.repaint:
            self.texture.bake(view, picture)
        if self.backdrop is None:
            self.backdrop = backdrop_of(picture, view.gbuffer)
        self.count += 1
        return trajectory

    def _is_new(self, gains: Tensor) -> Tensor:
        return self.texture.replaced(gains) > 0.25

    @abstractmethod
    def _draw(self, view: SurfaceView, base: Tensor, gains: Tensor) -> tuple[Tensor, Trajectory]:
        """Over `base`. Each of the view's own samples [P] has a gain."""

    def _base(self, view: SurfaceView) -> Tensor:  # [3, H, W]
        """What is known, over the backdrop. Other surfaces start in this one's colours, so that none leaks in."""
        render, coverage = self.texture.render(view)
        spread = fill_holes(render / coverage.clamp(min=1e-3), coverage) if coverage.any() else 0.5
        alpha = torch.where(view.others, 1, alpha_of(view.gbuffer))
        behind = 0.5 if self.backdrop is None else resize(self.backdrop, view.gbuffer.size)
        return render + (alpha - coverage) * spread + (1 - alpha) * behind


@dataclass(eq=False, kw_only=True)
class LatentInpainter(Inpainter):
    """Differential diffusion (Levin and Fried 2023): each latent pixel is free from its own level of noise on."""

    first: SourceView | None = None  # all attend to the surface's first view, which gives them one style

    def __post_init__(self) -> None:
        self._conditioner = Conditioner(self.painter.denoiser, self.prompt, sides=[self.side])

    def _draw(self, view: SurfaceView, base: Tensor, gains: Tensor) -> tuple[Tensor, Trajectory]:
        model, steps = self.painter.denoiser, self.painter.steps
        refine = min(self.repaint, self.painter.texturing.refine)
        blurred = (gains / 2).log().div(math.log(BLURRED_GAIN / 2)).clamp(0, 1)
        levels = self._is_new(gains) * (refine + blurred * max(0, min(self.repaint, BLURRED_LEVEL) - refine))
        levels = torch.where(gains.isinf(), self.repaint, levels)
        elsewhere = max(refine, float(levels.cpu().quantile(0.9))) if len(levels) else self.repaint
        levels = view.samples.resolve(levels[:, None])  # premultiplied by the surface's alpha
        own = F.avg_pool2d(view.own_alpha, model.vae_factor).to(model.device)
        cell_levels = F.avg_pool2d(levels, model.vae_factor).to(model.device) / own.clamp(min=1e-6)
        first_steps = _nearest_steps(steps, torch.where(own > 0, cell_levels, elsewhere))
        last_skipped = _nearest_steps(steps, own.new_tensor(refine))
        known = model.encode(base[None].to(model.device))
        conditioning = self._conditioner.for_depths(view.depth[None], [self.side])
        history: list[Estimate] = []

        def estimate(latents: Tensor, step: Step) -> Estimate:
            clean, is_held = known, step.number < first_steps
            if step.number >= last_skipped or (own * is_held).sum() < NEARLY_ALL * own.sum():
                attend = Injector({0: self.first.features(step)}, [(0,)]) if self.first else plain
                clean = torch.where(is_held, known, model.predict(latents, step, conditioning, attend).clean)
            history.append(from_clean(latents, clean, step.alpha))
            return history[-1]

        noise = self.painter.screen_noise(range(self.count, self.count + 1))
        picture = model.decode(sample(noise, steps, estimate))[0].to(base.device)
        trajectory = Trajectory.of(steps, history)
        self.first = self.first or SourceView(model, view.gbuffer, trajectory, self.prompt, self.side)
        if (refined := gains[self._is_new(gains) & gains.isfinite()]).numel():
            # A high-pass filter takes out any change that the earlier views could have resolved.
            change = (picture - base) * view.share_of(gains.isfinite()).floor()
            picture = picture - blur_within(change, view.own_alpha.floor(), 2 * float(refined.median().sqrt()))
        return picture, trajectory


def _nearest_steps(steps: Sequence[Step], levels: Tensor) -> Tensor:
    """A level near 0 is past the last step."""
    known = levels.new_tensor([step.level for step in steps])
    return torch.where(levels > 0.1, (levels[..., None] - known).abs().argmin(-1), len(steps))
