"""Each frame from noise and depth alone."""

import itertools
from collections.abc import Sequence

from torch import Tensor

from meshreel.animation.stage_two import Frames, StageTwo
from meshreel.diffusion.sampling import sample
from meshreel.geometry.gbuffer import GBuffer


def per_frame_frames(stage: StageTwo, numbers: Sequence[int]) -> Frames:
    def draw(batch: Sequence[int], gbuffers: Sequence[GBuffer]) -> Tensor:
        model, conditioning = stage.model, stage.conditioner(gbuffers)
        noise = stage.noise.of(batch, gbuffers)
        return model.decode(
            sample(noise, stage.steps, lambda latents, step: model.predict(latents, step, conditioning))
        )

    return itertools.starmap(stage.whole_frame, stage.pictures(draw, numbers))
