"""Stage 1's texture, rendered."""

from collections.abc import Sequence

from meshreel.animation.stage_two import Frames, Stage


def static_texture_frames(stage: Stage, numbers: Sequence[int]) -> Frames:
    return stage.finisher.textured_frames(stage.compositor, numbers)
