"""Stage 1's texture, rendered."""

from collections.abc import Sequence

from meshreel.animation.stage_two import Frames, StageTwo
from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.threads import map_frames


def static_texture_frames(stage: StageTwo, numbers: Sequence[int]) -> Frames:
    size, device = stage.plan.canvas.frame_size, stage.noise.uvs.device
    return map_frames(
        lambda number: stage.compositor.composite(rasterise(stage.shot.viewpoint(number), size, device)), numbers, size
    )
