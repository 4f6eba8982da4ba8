"""Stage 2: texture-driven noise, cross-image attention and feature-texture injection (sections 5.3 and 5.4)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from meshreel.diffusion.attention import Injector
from meshreel.diffusion.ddim import Estimate, Step, sample
from meshreel.diffusion.model import Model
from meshreel.methods.appearance import Appearance, Guide
from meshreel.methods.features import SourceFeatures
from meshreel.methods.plan import FramePlan, Plan


@dataclass(frozen=True, eq=False)
class Frame:
    number: int
    image: Tensor  # [4, H, W] in 0..1: colour and opacity
    plan: FramePlan


class FeatureTexture:
    """Denoises any frames of a plan, in any order and any batches, with the same result."""

    def __init__(
        self, model: Model, plan: Plan, appearance: Appearance, guide: Guide, steps: Sequence[Step], alpha: float
    ) -> None:
        self._model, self._plan, self._guide, self._steps, self._alpha = model, plan, guide, steps, alpha
        self._text = model.embed(guide.prompt, guide.negative, guide.guidance)
        self._features = SourceFeatures(model, appearance, plan.sources, guide.guidance)

    def frames(self, numbers: Sequence[int], batch_size: int) -> Iterator[Frame]:
        width, height = self._plan.size
        for start in range(0, len(numbers), batch_size):
            batch = numbers[start : start + batch_size]
            plans = [self._plan.frame(number) for number in batch]
            for number, plan, image in zip(batch, plans, self.denoise(plans)[..., :height, :width], strict=True):
                yield Frame(number, torch.cat([image, torch.ones_like(image[:1])]), plan)

    def denoise(self, plans: Sequence[FramePlan]) -> Tensor:  # [B, 3, H, W]
        model, guide = self._model, self._guide
        depths = torch.stack([plan.depth for plan in plans])
        conditioning = model.condition(self._text, depths, guide.guidance, guide.depth_strength)
        picks, correspondences = [plan.picks for plan in plans], [plan.correspondences for plan in plans]

        def estimate(latents: Tensor, step: Step) -> Estimate:
            sources = {view: self._features(view, step) for view in sorted(set().union(*picks))}
            return model.predict(latents, step, conditioning, Injector(sources, picks, correspondences, self._alpha))

        static = model.encode(torch.stack([plan.static for plan in plans]))
        start = Estimate(static, torch.stack([plan.noise for plan in plans])).at(self._steps[0].alpha)  # eq. 5.3
        return model.decode(sample(start, self._steps, estimate))
