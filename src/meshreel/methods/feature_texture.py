"""Stage 2: texture-driven noise, cross-image attention and feature-texture injection (sections 5.3 and 5.4)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from meshreel.diffusion.attention import Injector
from meshreel.diffusion.ddim import Estimate, Step, sample
from meshreel.diffusion.model import Model
from meshreel.geometry.view import View
from meshreel.methods.appearance import Guide
from meshreel.methods.dressing import Dressing
from meshreel.methods.features import SourceFeatures
from meshreel.methods.plan import Plan
from meshreel.methods.prompting import Prompter
from meshreel.methods.sources import Sources


class FeatureTexture:
    """Denoises any frames of a plan, in any order and any batches, with the same result."""

    def __init__(
        self, model: Model, plan: Plan, dressing: Dressing, guide: Guide, steps: Sequence[Step], alpha: float
    ) -> None:
        self._model, self._plan, self._dressing, self._steps, self._alpha = model, plan, dressing, steps, alpha
        self._prompter, self._sources = Prompter(model, guide), Sources(model, dressing)
        self._features = SourceFeatures(model, dressing.appearance, self._sources.views, guide.guidance)

    def __call__(self, views: Sequence[View]) -> Tensor:  # [B, 3, H, W]
        model, conditioning = self._model, self._prompter(views)
        guidances = [self._sources.guide(view) for view in views]
        picks, correspondences = [g.picks for g in guidances], [g.correspondences for g in guidances]

        def estimate(latents: Tensor, step: Step) -> Estimate:
            sources = {view: self._features(view, step) for view in sorted(set().union(*picks))}
            return model.predict(latents, step, conditioning, Injector(sources, picks, correspondences, self._alpha))

        static = model.encode(torch.stack([self._dressing.static(view) for view in views]).to(model.device))
        noise = torch.stack([self._plan.noise(view) for view in views])
        start = Estimate(static, noise).at(self._steps[0].alpha)  # eq. 5.3
        return model.decode(sample(start, self._steps, estimate))
