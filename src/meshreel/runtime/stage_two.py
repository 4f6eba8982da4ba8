"""Hands a run's inputs to stage 2."""

from meshreel.animation.plan import Plan
from meshreel.animation.stage_two import StageTwo, prepare_stage_two
from meshreel.config.resolve import Config
from meshreel.diffusion.model import Model
from meshreel.io.inputs import Inputs
from meshreel.progress import Progress
from meshreel.texturing.look import Look


def stage_two_for(
    inputs: Inputs, made: Look | None, model: Model, config: Config, plan: Plan, progress: Progress
) -> StageTwo:
    new = [made] if made else []
    looks = [*inputs.looks, *new]
    ranked = [*inputs.ranked_looks[:1], *new, *inputs.ranked_looks[1:]]
    leading = min(ranked, key=lambda look: look.prompt != config.prompt.text, default=None)
    return prepare_stage_two(
        model, inputs.shot, config, plan, looks, leading, inputs.background, inputs.sources, progress
    )
