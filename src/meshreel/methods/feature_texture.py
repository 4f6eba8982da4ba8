"""Stage 2: texture-driven noise, cross-image attention and feature-texture injection (sections 5.3 and 5.4)."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from meshreel.diffusion.attention import Injector
from meshreel.diffusion.ddim import Estimate, Step, from_clean, sample
from meshreel.diffusion.model import Model
from meshreel.geometry.images import dilate
from meshreel.geometry.view import View
from meshreel.methods.composing import Composer
from meshreel.methods.plan import Plan, halo_radius
from meshreel.methods.prompting import Prompter
from meshreel.methods.sources import Sources


@dataclass(frozen=True, eq=False)
class FeatureTexture:
    """Denoises any frames of a plan, in any order and any batches, with the same result."""

    model: Model
    plan: Plan
    composer: Composer
    prompter: Prompter
    sources: Sources
    steps: Sequence[Step]
    alpha: float

    def __call__(self, views: Sequence[View]) -> Tensor:  # [B, 3, H, W]
        model, conditioning = self.model, self.prompter(views)
        guidances = [self.sources.guide(view) for view in views]
        picks, correspondences = [g.picks for g in guidances], [g.correspondences for g in guidances]
        static = model.encode(torch.stack([self.composer.static(view) for view in views]).to(model.device))
        near = torch.stack([F.max_pool2d(dilate(v.alpha, halo_radius(v.size)), model.vae_factor) for v in views])
        free = (near.to(model.device) > 0) | self.plan.preset.published

        def estimate(latents: Tensor, step: Step) -> Estimate:
            sources = {view: self.sources.features(view, step) for view in sorted(set().union(*picks))}
            own = model.predict(latents, step, conditioning, Injector(sources, picks, correspondences, self.alpha))
            # The surroundings are held, so that what the model draws past the silhouette blends into them.
            return from_clean(latents, torch.where(free, own.clean, static), step.alpha)

        return model.decode(sample(self.plan.noises(views), self.steps, estimate, static))  # from eq. 5.3
