"""Hands a run's inputs to stage 2."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from meshreel.animation.plan import Plan, plan_shot
from meshreel.animation.stage_two import Stage, prepare_stage_two
from meshreel.config.resolve import Config
from meshreel.diffusion.model import Model
from meshreel.io.images import filling
from meshreel.io.inputs import Inputs
from meshreel.progress import Progress
from meshreel.runtime.light import lighting_for
from meshreel.runtime.looks import checked_coverage
from meshreel.scene.layers import Layer
from meshreel.scene.matching import match_objects
from meshreel.texturing.illustrator import Illustrator
from meshreel.texturing.look import Look
from meshreel.texturing.report import Report

# A set gets keyframes if its look has seen less of the shot than this.
COVERED = 0.8


def plan_for(inputs: Inputs, config: Config, progress: Progress) -> Plan:
    return plan_shot(
        inputs.shot,
        config,
        sorted({*inputs.numbers, *inputs.extra_frames}),
        progress,
        looks=inputs.looks,
        covers=partial(_covers, inputs, checked_coverage(inputs)),
        has_plate=inputs.plate is not None,
        shares_texels=inputs.sources is None,
    )


def stage_two_for(
    inputs: Inputs, made: Look | None, model: Model | Illustrator, config: Config, plan: Plan, progress: Progress
) -> Stage:
    new, plate = [made] if made else [], inputs.plate
    ranked = [*inputs.ranked_looks[:1], *new, *inputs.ranked_looks[1:]]
    stage = prepare_stage_two(
        model,
        inputs.shot,
        config,
        plan,
        looks=[*inputs.looks, *new],
        leading=min(ranked, key=lambda look: look.prompt != config.prompt.text, default=None),
        background=filling(inputs.background, plan.canvas.frame_size) if inputs.background else None,
        cameras=inputs.sources,
        progress=progress,
        lighting_for=lambda backdrop, device: lighting_for(inputs, ranked, backdrop.ground_level, device),
        shows_backdrop=not (plate and plate.is_opaque),
    )
    return replace(stage, open_plate=partial(plate.reader, plan.canvas.frame_size)) if plate else stage


def _covers(inputs: Inputs, reports: Mapping[Look, Report], layer: Layer) -> bool:
    """Whether the saved looks that hold the set painted it alone, and for such a shot. A new look will."""
    for look, report in reports.items():
        matches = match_objects(inputs.shot.scene.objects, look.objects)
        held = {matches[index] for index in layer.objects}
        own = np.array([index in held for index in range(len(look.objects))])
        was_alone = any(not view.pose.shown[~own].any() for view in look.sources)
        if own.any() and not (was_alone and report.seen > COVERED):
            return False
    return True
