"""Stage 1's texture, rendered."""

from collections.abc import Sequence

from meshreel.animation.stage_two import Frames, Stage
from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.threads import map_frames


def static_texture_frames(stage: Stage, numbers: Sequence[int]) -> Frames:
    size, device = stage.plan.canvas.frame_size, stage.device
    return map_frames(
        lambda number: stage.compositor.composite(rasterise(stage.shot.viewpoint(number), size, device)), numbers, size
    )
